"""Live scores: earlier forecasts against what then happened, beside persistence."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from gustfront.alerts.records import State, load_state, number, save_state, to_datetime
from gustfront.core.forecasts import Lead
from gustfront.core.times import MINUTE, match_times
from gustfront.core.windows import history_indices
from gustfront.models.baselines import persisted
from gustfront.service.outputs.store import OutputFolder, StoredFile
from gustfront.verification.metrics.contingency import mean_csi
from gustfront.verification.metrics.sums import score_sums

WINDOW = np.timedelta64(24, "h")
_COMMON_PIXELS, _ABSOLUTE_ERROR = 0, 5
_LEADS = 4
"""How many of each forecast's leads are scored, evenly spaced."""


class _Case(BaseModel):
    """Sums of one lead of one forecast. Each pair is the model's, then persistence's."""

    start: datetime
    valid: datetime
    lead_minutes: float
    model: str
    truth: str
    """The version of the observed frame, which may yet be revised."""
    counts: list[list[list[int]]]
    errors: list[float]
    pixels: int


class _Cases(State):
    cases: list[_Case]


class LeadSkill(BaseModel):
    model: str
    lead_minutes: float
    cases: int
    csi: float | None = Field(description="Mean CSI over the thresholds that were reached.")
    persistence_csi: float | None
    mae: float | None = Field(description="The mean absolute error where both have values.")
    persistence_mae: float | None


class LiveScores:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "state" / "skill.json"
        cases = (load_state(_Cases, self._path) or _Cases(cases=[])).cases
        self._cases = {(case.start, case.lead_minutes): case for case in cases}
        self.rows = self._summary()

    def score(self, outputs: OutputFolder) -> bool:
        """Score the leads whose time has been observed. It gives whether there were any."""
        observed = outputs.observed.items
        if not observed:
            return False
        times, cases = np.array(list(observed)), {}
        since = to_datetime(times[-1] - WINDOW)
        for forecast in outputs.forecasts.items.values():
            start, count = to_datetime(forecast.time), len(forecast.times)
            if forecast.time not in observed or start <= since:
                continue
            picks = np.unique(np.ceil(count * np.arange(1, _LEADS + 1) / _LEADS).astype(int) - 1)
            for index, found in zip(
                picks, match_times(times, forecast.times[picks], None), strict=True
            ):
                key = start, float((forecast.times[index] - forecast.time) / MINUTE)
                truth = observed[times[found]]
                if found < 0 or (key in self._cases and self._cases[key].truth == truth.version):
                    continue
                past = _persistence_frames(forecast, observed)
                if all(frame.grid.matches(forecast.grid) for frame in (truth, *past)):
                    cases[key] = _case(forecast, int(index), key[1], past, truth)
        if cases:
            kept = {key: case for key, case in (self._cases | cases).items() if case.start > since}
            save_state(_Cases(cases=list(kept.values())), self._path)
            self._cases = kept
            self.rows = self._summary()
        return bool(cases)

    def _summary(self) -> list[LeadSkill]:
        groups = defaultdict(list)
        for case in self._cases.values():
            groups[case.model, case.lead_minutes].append(case)
        rows = []
        for (model, lead), cases in sorted(groups.items()):
            csi = mean_csi(np.sum([case.counts for case in cases], axis=0))
            pixels = sum(case.pixels for case in cases) or np.nan
            mae = np.sum([case.errors for case in cases], axis=0) / pixels
            rows.append(
                LeadSkill(
                    model=model,
                    lead_minutes=lead,
                    cases=len(cases),
                    csi=number(csi[0]),
                    persistence_csi=number(csi[1]),
                    mae=number(mae[0]),
                    persistence_mae=number(mae[1]),
                )
            )
        return rows


def _persistence_frames(
    forecast: StoredFile, observed: Mapping[np.datetime64, StoredFile]
) -> list[StoredFile]:
    """Newest first, the frames that the model `persistence` would have drawn on."""
    count, step = forecast.quantity.gap_history, forecast.input_step
    times = np.array([time for time in observed if time <= forecast.time])
    picked = history_indices(times, len(times) - 1, step, count) if step else [-1]
    return [observed[times[index]] for index in picked[::-1]]


def _case(
    forecast: StoredFile, index: int, lead: float, past: list[StoredFile], truth: StoredFile
) -> _Case:
    quantity = forecast.quantity
    leads = [Lead(forecast.plane(index)), persisted(quantity, (f.plane(0) for f in past))]
    sums = score_sums(leads, truth.plane(0), quantity, quantity.thresholds)
    return _Case(
        start=to_datetime(forecast.time),
        valid=to_datetime(truth.time),
        lead_minutes=lead,
        model=str(forecast.attributes["model"]),
        truth=truth.version,
        counts=sums["counts"].astype(int).tolist(),
        errors=sums["moments"][:, _ABSOLUTE_ERROR].tolist(),
        pixels=int(sums["moments"][0, _COMMON_PIXELS]),
    )
