"""Which of an archive's frames start a case of a hindcast."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from gustfront.core.air import steering_wind
from gustfront.core.observations import source_of, step_of, times_of
from gustfront.core.provenance import Seen
from gustfront.core.times import (
    JITTER,
    match_times,
)
from gustfront.core.windows import read_frame
from gustfront.models.dust_baselines import WindAdvection
from gustfront.models.forecasting import full_history_start
from gustfront.models.protocol import Model
from gustfront.verification.cases import Case, LeadTimes, Source
from gustfront.verification.dust import weather_at

_SCRAP = 6


def with_steps(archive: Sequence[xr.Dataset]) -> list[tuple[xr.Dataset, np.timedelta64]]:
    """Less the scraps between outages, whose few frames suggest a step that the feed never had."""
    events = [(event, own) for event in archive if (own := step_of(event))]
    usual = {own for event, own in events if event.sizes["time"] >= _SCRAP}
    return [(event, own) for event, own in events if own in usual or not usual]


def possible_cases(
    event: xr.Dataset,
    step: np.timedelta64,
    models: Sequence[Model],
    sources: Sequence[Source],
    lead_times: LeadTimes,
    period: tuple[np.datetime64, np.datetime64],
) -> list[Case]:
    """Starts at which every model has all its history, and the event lasts to the last lead."""
    times = times_of(event)
    possible = (times >= period[0]) & (times <= period[1])
    possible &= times + lead_times[-1] <= times[-1] + step * JITTER
    cases = []
    for last in np.flatnonzero(possible).tolist():
        firsts = [full_history_start(model, times, last, step) for model in models]
        if None not in firsts and (match_times(times, times[last] + lead_times, step) >= 0).any():
            cases.append(Case(times[last], min(firsts), sources))  # type: ignore[type-var, arg-type]
    return cases


def unseen_cases(
    event: xr.Dataset,
    step: np.timedelta64,
    cases: list[Case],
    lead: np.timedelta64,
    records: Seen,
) -> list[Case]:
    """The cases with no frame, from the history to the last lead, that a run has seen."""
    if not (cases and records):
        return cases
    times = times_of(event)
    stops = np.searchsorted(times, [case.time + lead + step * JITTER for case in cases], "right")
    first = min(case.first_frame for case in cases)
    seen = records.frames_of(event.isel(time=slice(first, stops[-1])))
    return [
        case
        for case, stop in zip(cases, stops, strict=True)
        if not seen[case.first_frame - first : stop - first].any()
    ]


def supplied_cases(event: xr.Dataset, cases: list[Case], models: Mapping[str, Model]) -> list[Case]:
    """The cases at whose start every model has the companions that it needs."""
    needed = {name for model in models.values() for name in model.needs.inputs}
    if not all(source_of(event, name) for name in needed):
        return []
    starts = np.searchsorted(times_of(event), np.array([c.time for c in cases], "datetime64[s]"))
    windy = any(isinstance(model, WindAdvection) for model in models.values())
    return [
        case
        for case, start in zip(cases, starts, strict=True)
        if not any(np.isnan(read_frame(event, start, name)).all() for name in needed)
        and not (windy and steering_wind(weather_at(event, start)) is None)
    ]


def spaced_cases(
    cases: list[Case], every: np.timedelta64 | None, step: np.timedelta64
) -> list[Case]:
    if every is None:
        return cases
    kept = cases[:1]
    for case in cases[1:]:
        if case.time - kept[-1].time >= every - step * JITTER:
            kept.append(case)
    return kept
