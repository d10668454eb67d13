"""Finding, for forecasts that already exist, the observations of their time and place."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from gustfront.core.archive import ArchiveLike, as_archive
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    convert,
    default_target,
    on_forecast_grid,
    quantity_of,
    step_of,
    times_of,
)
from gustfront.core.times import MINUTE, format_time, match_times
from gustfront.io.forecasts.reading import StoredForecast
from gustfront.verification.plan import LeadTimes


def match_observations(
    cases: Sequence[Sequence[StoredForecast]], observed: ArchiveLike, lead_times: LeadTimes
) -> list[tuple[xr.Dataset, list[Sequence[StoredForecast]]]]:
    """The cases of each event, with its observations cut to their grid and in their quantity."""
    events = list(as_archive(observed))
    axes = [(times_of(event), any_step(event), Grid.of(event)) for event in events]
    begins, ends = (np.array([times[edge] for times, _, _ in axes]) for edge in (0, -1))
    placed: dict[tuple[int, Grid], list[Sequence[StoredForecast]]] = defaultdict(list)
    for case in cases:
        valid = case[0].reference_time + lead_times
        nearby = np.flatnonzero(
            (begins <= valid[-1] + MINUTE) & (ends >= valid[0] - MINUTE)
        ).tolist()
        timely = [e for e in nearby if (match_times(axes[e][0], valid, axes[e][1]) >= 0).any()]
        fitting = [e for e in timely if axes[e][2].find(case[0].grid)]
        if len(fitting) > 1:
            fitting = [
                e for e in fitting if begins[e] <= case[0].reference_time <= ends[e]
            ] or fitting
        if len(fitting) > 1:
            names = " and ".join(events[e].attrs["id"] for e in fitting[:2])
            raise GustfrontError(
                f"{case[0].label} fits both {names}", "give only the observations that belong to it"
            )
        if timely:
            index = (fitting or timely)[0]
            placed[index, _covered(case, axes[index][2])].append(case)
    if not placed:
        raise GustfrontError(
            f"mismatched times: the forecasts are valid from "
            f"{format_time(cases[0][0].reference_time + lead_times[0])} to "
            f"{format_time(cases[-1][0].reference_time + lead_times[-1])}, "
            "and no observation falls on one of their times"
        )
    return [
        (_as_forecast_quantity(events[index], grid, group[0][0]), group)
        for (index, grid), group in placed.items()
    ]


def _covered(case: Sequence[StoredForecast], observed: Grid) -> Grid:
    """The part of the observed grid that all of a case's forecasts lie on."""
    first = case[0]
    region = observed.find(first.grid)
    if region is None:
        raise _mismatched_grids(first, "the observations", observed)
    for other in case[1:]:
        if observed.find(other.grid) != region:
            raise _mismatched_grids(other, first.label, first.grid)
    return observed.crop(*region)


def _mismatched_grids(forecast: StoredForecast, other: str, grid: Grid) -> GustfrontError:
    return GustfrontError(
        f"mismatched grids: {forecast.label} ({forecast.grid.describe()}) "
        f"does not line up with {other} ({grid.describe()})"
    )


def _as_forecast_quantity(event: xr.Dataset, grid: Grid, forecast: StoredForecast) -> xr.Dataset:
    if forecast.quantity.name not in (quantity_of(event).name, default_target(event)):
        raise GustfrontError(
            f"mismatched units: {forecast.label} is {forecast.quantity.name}, "
            f"but the observations are {quantity_of(event).name}"
        )
    return convert(on_forecast_grid(event, grid), forecast.quantity.name, forecast.zr)


def any_step(event: xr.Dataset) -> np.timedelta64:
    """A single frame has none, and any will do for it."""
    return step_of(event) or 5 * MINUTE
