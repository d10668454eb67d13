"""From planned cases to `Scores`: the part that `verify` and `score` share."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, starmap
from operator import call
from typing import cast, get_args

import numpy as np
import xarray as xr

from gustfront.core.arrays import THREADS
from gustfront.core.cf.variables import NEAREST_WEATHER
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.grid import Grid
from gustfront.core.observations import has_nominal_time, marks_of, times_of
from gustfront.core.progress import track
from gustfront.core.quantities import Quantity
from gustfront.core.workers import run_tasks
from gustfront.models.feed.monitor import LOOKBACK
from gustfront.models.preparation import CADENCE_FRAMES
from gustfront.verification.cases import Batch, CaseResult
from gustfront.verification.examples import BestAndWorstCases
from gustfront.verification.intervals import GroupedSums, independent_units
from gustfront.verification.metrics.fields import Average, Settings, Sums
from gustfront.verification.metrics.sums import add_into
from gustfront.verification.plan import Case, Job, LeadTimes, PlannedEvent
from gustfront.verification.results import Scores
from gustfront.verification.tables import build_scores

FAMILIES = ("pooled", "fss", "ssim", "overlap", "spectra", "maps")
_FEWEST_BATCHES, _LONGEST_BATCH = 4, 16
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_COVERAGES = ("under 25%", "25-50%", "50-75%", "75% or more")


def make_settings(
    quantity: Quantity,
    thresholds: Iterable[float] | None,
    scales: Iterable[float] | None,
    skip: Iterable[str],
    average: str,
) -> Settings:
    """Check the options that `verify` and `score` share."""
    sides = sorted(set((5, 15) if scales is None else scales))
    if not sides or any(side not in range(1, 256, 2) for side in sides):
        raise GustfrontError(f"FSS scales must be odd numbers of pixels up to 255, not {sides}")
    skipped = {name.lower() for name in ([skip] if isinstance(skip, str) else skip)}
    for name in skipped - set(FAMILIES):
        raise GustfrontError(f"cannot skip {name!r}", suggest(name, FAMILIES))
    if scales is not None and "fss" in skipped:
        raise GustfrontError("the scales are for FSS, which is not scored", "leave out --scales")
    if average not in get_args(Average):
        raise GustfrontError(f"unknown average {average!r}", suggest(average, get_args(Average)))
    levels = quantity.pick_thresholds(thresholds)
    return Settings(
        quantity,
        levels,
        tuple(map(int, sides)),
        frozenset(FAMILIES) - skipped,
        cast(Average, average),
    )


def evaluate(
    models: Sequence[str],
    events: Sequence[PlannedEvent],
    lead_times: LeadTimes,
    settings: Settings,
    *,
    probabilistic: bool,
    ensemble: bool,
    notes: list[str],
    scheduler: str | None,
    at_stations: bool = False,
    of_totals: bool = False,
    one_thread: bool = False,
) -> Scores:
    """With `one_thread` and no scheduler, only the calling thread runs the models."""
    grids: Counter[Grid] = Counter()
    for event in events:
        grids[Grid.of(event.observations)] += len(event.cases)
    job = Job(
        settings,
        lead_times,
        probabilistic,
        ensemble,
        grids.most_common(1)[0][0],
        at_stations,
        of_totals,
    )
    events, units, resampled = independent_units(events, lead_times[-1], settings.average)
    count = max(units) + 1
    grouped = GroupedSums(count, settings.average)
    extras: Sums = {}
    breakdowns: dict[tuple[str, int, str], GroupedSums] = {}
    extremes = BestAndWorstCases()

    def outcomes() -> Iterator[CaseResult]:
        # A single case stays in this thread, which can then share its leads among the cores.
        here = (one_thread or len(units) == 1) and scheduler is None
        tasks = _tasks(job, events, threaded=here and not one_thread and THREADS > 1)
        for batch in starmap(call, tasks) if here else run_tasks(tasks, scheduler):
            add_into(extras, batch.diagnostics)
            extremes.merge(batch.extremes)
            yield from batch.cases

    cases = ((number, event, case) for number, event in enumerate(events) for case in event.cases)
    scored = track(outcomes(), "Verifying", len(units))
    for outcome, unit, (number, event, case) in zip(scored, units, cases, strict=True):
        grouped.add(unit, outcome.sums, number)
        over_leads = {
            key: sums.sum(axis=1, keepdims=True)
            for key, sums in outcome.sums.items()
            if key in ("counts", "pixels", "moments", "crps")
        }
        for group in (*_groups(event, case, outcome, settings), ("event", number, event.id)):
            breakdowns.setdefault(group, GroupedSums(count)).add(unit, over_leads)
    if not grouped.total()["pixels"].any():
        what = "no station reported" if at_stations else "no pixel was observed"
        raise GustfrontError(f"{what} at any of the forecasts' valid times")

    marks = {mark for event in events for mark in marks_of(event.observations)}
    if NEAREST_WEATHER in marks:
        notes = [*notes, "The models were given weather from up to 90 minutes after each start."]
    scores = build_scores(models, job, grouped, breakdowns, extras, resampled, notes, marks)
    if "maps" in settings.families:
        scores.examples.extend(extremes.examples(scores.models, scores.ranking))
    return scores


def _tasks(
    job: Job, events: Sequence[PlannedEvent], threaded: bool
) -> Iterator[tuple[Batch, xr.Dataset]]:
    """Long batches share the most frames, but a short run must still use several cores."""
    # The batches do not depend on the machine, because each remembers the feed's faults.
    count = sum(len(event.cases) for event in events)
    longest = min(math.ceil(count / _FEWEST_BATCHES), _LONGEST_BATCH)
    for event in events:
        times, parts = times_of(event.observations), math.ceil(len(event.cases) / longest)
        for start, stop in pairwise(len(event.cases) * part // parts for part in range(parts + 1)):
            cases = event.cases[start:stop]
            frames = _frames_for(cases, times, job, event.step)
            yield Batch(job, event.id, cases, frames, event.step, threaded), event.observations


def _frames_for(cases: Sequence[Case], times: np.ndarray, job: Job, step: np.timedelta64) -> slice:
    """The frames that the cases need. An event can hold years of them."""
    first, last = np.searchsorted(
        times, [cases[0].time, cases[-1].time + job.lead_times[-1] + step]
    )
    searched = np.searchsorted(times, cases[0].time - LOOKBACK) - 1  # for a feed's old fault
    return slice(
        max(min(first - CADENCE_FRAMES - 1, searched, *(case.first_frame for case in cases)), 0),
        last,
    )


def _groups(
    event: PlannedEvent, case: Case, outcome: CaseResult, settings: Settings
) -> Iterator[tuple[str, int, str]]:
    """Each breakdown's name, the group's place in it, and the group's label."""
    levels, unit = settings.thresholds, settings.quantity.unit_label
    reached = outcome.intensity
    if reached == 0:
        label = f"under {levels[0]:.3g}"
    elif reached == len(levels):
        label = f"from {levels[-1]:.3g}"
    else:
        label = f"{levels[reached - 1]:.3g}-{levels[reached]:.3g}"
    yield "intensity", reached, f"{label} {unit}".rstrip()
    quarter = min(int(outcome.coverage * 4), 3)
    yield "coverage", quarter, _COVERAGES[quarter]
    if not has_nominal_time(event.observations):
        season = (case.time.astype("datetime64[M]").astype(int) + 1) % 12 // 3
        yield "season", season, _SEASONS[season]
