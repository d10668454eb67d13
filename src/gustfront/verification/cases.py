"""Scoring a batch of cases from one event: the task that threads and workers carry out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from operator import call

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, frame_at
from gustfront.core.forecasts import Lead
from gustfront.core.grid import Grid
from gustfront.core.observations import keep_decoded, quantity_of, times_of
from gustfront.core.readings import STATION
from gustfront.core.times import match_times
from gustfront.core.workers import run_tasks
from gustfront.verification.examples import BestAndWorstCases, Snapshot, small_copies
from gustfront.verification.leads import LeadScorer
from gustfront.verification.matching.points import StationReadings
from gustfront.verification.metrics.blocks import in_blocks
from gustfront.verification.metrics.contingency import mean_csi
from gustfront.verification.metrics.dust import weather_at
from gustfront.verification.metrics.fields import ObservedField, Sums
from gustfront.verification.metrics.sums import Comparison, add_into
from gustfront.verification.plan import Case, Job

_CACHE_PIXELS = 2**24


@dataclass(frozen=True)
class CaseResult:
    sums: Sums
    """`(model, lead, ...)`."""
    coverage: float
    """The share of the grid that was observed at the start."""
    intensity: int
    """How many thresholds were reached, at the start, by 1% of the observed pixels."""


@dataclass(frozen=True)
class BatchResult:
    cases: list[CaseResult] = field(default_factory=list)
    diagnostics: Sums = field(default_factory=dict)
    """The sums that get no interval, such as ranks, spectra and error maps."""
    extremes: BestAndWorstCases = field(default_factory=BestAndWorstCases)


@dataclass(frozen=True)
class Batch:
    job: Job
    event: str
    cases: Sequence[Case]
    frames: slice
    """Those of the event that the cases read."""
    step: np.timedelta64
    threaded: bool
    """Whether there are cores to spare, so that several leads are scored at once."""

    def __call__(self, event: xr.Dataset) -> BatchResult:
        return _Scoring(self, event).run()


@dataclass(frozen=True)
class _ScoredLead:
    lead: int
    comparison: Comparison
    diagnostics: Sums
    maps: list[Field]
    """The observed one, and then each model's."""


class _Scoring:
    def __init__(self, batch: Batch, event: xr.Dataset) -> None:
        self.batch, self.job, self.grid = batch, batch.job, Grid.of(event)
        job, step = batch.job, batch.step
        self.room = max(_CACHE_PIXELS // math.prod(self.grid.shape), 1)
        # Cases that follow each other share most of their frames.
        held = min(int(job.lead_times[-1] / step) + 9, 4 * self.room)
        self.observations = keep_decoded(event.isel(time=batch.frames), held)
        self.variable = self.observations.variables[quantity_of(event).name]
        self.points = StationReadings(self.observations, step) if job.at_stations else None
        times, offsets = times_of(self.observations), np.append(np.timedelta64(0), job.lead_times)
        self.indices = [match_times(times, c.time + offsets, step).tolist() for c in batch.cases]
        """For each case, the frames at its start and at its leads. -1 is one that is absent."""
        self.last_use = {i: number for number, own in enumerate(self.indices) for i in own}
        self.truths: dict[int, tuple[Field, ObservedField]] = {}
        self.scorer = LeadScorer(job, self.grid.matches(job.grid))
        self.result = BatchResult()
        self.errors = None
        """The count, and then each model's error and absolute error."""
        if self.scorer.on_main_grid and "maps" in job.settings.families:
            layers = 1 + 2 * len(batch.cases[0].sources)
            self.errors = np.zeros((layers, *self.grid.shape), np.float32)

    def run(self) -> BatchResult:
        for number in range(len(self.batch.cases)):
            self.result.cases.append(self._score_case(number))
            self.truths = {i: kept for i, kept in self.truths.items() if self.last_use[i] > number}
        if self.errors is not None:
            blocks = [in_blocks(layer, self.job.map_block, np.add) for layer in self.errors]
            self.result.diagnostics["maps"] = np.array(blocks, np.float64)
        return self.result

    def _truth(self, index: int, number: int) -> tuple[Field, ObservedField]:
        """A frame, and the same prepared. They are kept if a case after `number` needs them."""
        if (truth := self.truths.pop(index, None)) is None:
            frame = self.points.observed(index) if self.points else frame_at(self.variable, index)
            truth = frame, ObservedField(frame, self.job.settings)
        if self.last_use[index] > number and len(self.truths) < self.room:
            self.truths[index] = truth
        return truth

    def _score_case(self, number: int) -> CaseResult:
        job, case, (start, *valid) = self.job, self.batch.cases[number], self.indices[number]
        described = valid if job.of_totals else [start, *valid]  # no total need end at the start
        first = self._truth(next(index for index in described if index >= 0), number)[1]
        is_dust = job.settings.quantity.hazard == "dust" and not self.points
        weather = weather_at(self.observations, start) if is_dust else {}
        score = partial(self._score_lead, number, weather)
        tasks = ((partial(score, lead), answers) for lead, answers in self._answers(case, valid))
        by_lead: dict[int, list[Sums]] = {}
        snapshot, middle = None, job.lead_times[(len(valid) - 1) // 2]
        for scored in run_tasks(tasks) if self.batch.threaded else starmap(call, tasks):
            by_lead[scored.lead] = scored.comparison.sums
            self._add_diagnostics(scored)
            if snapshot is None or snapshot.lead < middle <= job.lead_times[scored.lead]:
                snapshot = self._snapshot(case, scored) or snapshot
        sums = _stack(by_lead, len(valid))
        if snapshot:
            self.result.extremes.consider(snapshot, sums)
        pixels = self.observations.sizes[STATION] if self.points else math.prod(self.grid.shape)
        intensity = np.count_nonzero(first.reached >= max(0.01 * first.count, 1))
        return CaseResult(sums, first.count / pixels, int(intensity))

    def _answers(self, case: Case, valid: Sequence[int]) -> Iterator[tuple[int, list[Lead]]]:
        """The models' forecasts for each lead that was observed."""
        asked = self.observations, case.time, self.job.lead_times, self.job.settings.thresholds
        streams = [source(*asked) for source in case.sources]
        if self.points:
            streams = [map(self.points.forecast, stream) for stream in streams]
        if self.batch.threaded:  # a model may write its next lead into the same array
            streams = [(answer.map(np.copy) for answer in stream) for stream in streams]
        for lead, (index, *answers) in enumerate(zip(valid, *streams, strict=True)):
            if index >= 0:
                yield lead, answers

    def _score_lead(
        self, number: int, weather: Mapping[str, Field], lead: int, answers: list[Lead]
    ) -> _ScoredLead:
        frame, truth = self._truth(self.indices[number][1 + lead], number)
        scored = self.scorer.score(lead, answers, truth, weather)
        return _ScoredLead(lead, *scored, [frame, *(answer.field for answer in answers)])

    def _add_diagnostics(self, scored: _ScoredLead) -> None:
        add_into(self.result.diagnostics, scored.diagnostics)
        if self.errors is not None:
            common = scored.comparison.common
            count, *totals = self.errors[:, *common.truth.region]
            count += common.mask
            for model, error in enumerate(scored.comparison.errors):
                totals[2 * model] += error
                totals[2 * model + 1] += np.abs(error, out=error)

    def _snapshot(self, case: Case, scored: _ScoredLead) -> Snapshot | None:
        """None if no maps are wanted, or if this lead has no CSI."""
        comparison = scored.comparison
        if "maps" not in self.job.settings.families or not comparison.common.truth.reached[0]:
            return None
        skills = [float(mean_csi(sums["counts"])) for sums in comparison.sums]
        about = self.batch.event, case.time, self.job.lead_times[scored.lead], skills
        return Snapshot(*about, *small_copies(self.grid, scored.maps))


def _stack(by_lead: dict[int, list[Sums]], leads: int) -> Sums:
    """A lead with no observation adds nothing."""
    example = next(iter(by_lead.values()))
    stacked = {k: np.zeros((len(example), leads, *np.shape(v))) for k, v in example[0].items()}
    for lead, models in by_lead.items():
        for model, sums in enumerate(models):
            for key, value in sums.items():
                stacked[key][model, lead] = value
    return stacked
