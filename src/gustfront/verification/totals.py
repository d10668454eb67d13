"""Verifying rain totals: forecasts and observations both become mm in each period."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, lazy_frames
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations, quantity_of, times_of
from gustfront.core.times import HOUR, match_times
from gustfront.core.windows import read_frame
from gustfront.verification.plan import ForecastSource, LeadTimes, PlannedEvent

_CACHE_PIXELS = 2**24


def as_totals(event: PlannedEvent, period: np.timedelta64, area: float | None) -> PlannedEvent:
    """Each frame becomes the total of the period up to it, averaged over squares of `area` metres.

    The models still forecast from the event's own frames.
    """
    rates, grid = event.observations, Grid.of(event.observations)
    side = _side_in_pixels(grid, area)
    squares = grid if side == 1 else _whole_squares(grid, side)
    observed = _ObservedTotals(rates, event.step, period, side)
    frames = lazy_frames([partial(observed, i) for i in range(rates.sizes["time"])], squares.shape)
    name = quantity_of(rates).name
    totals = make_observations({name: frames}, times_of(rates), squares, rates.attrs)
    sources = [partial(_forecast_totals, each, rates, side) for each in event.cases[0].sources]
    cases = [replace(case, sources=sources) for case in event.cases]
    return replace(event, observations=totals, cases=cases)


def _side_in_pixels(grid: Grid, area: float | None) -> int:
    if area is None:
        return 1
    if grid.resolution is None:
        raise GustfrontError("the size of the grid's pixels is not known", "leave out --area")
    side = max(round(area / grid.resolution), 1)
    if min(grid.shape) < 2 * side:
        raise GustfrontError(
            f"the grid holds fewer than 2 x 2 squares of {area / 1000:g} km",
            "give a smaller --area",
        )
    return side


def _whole_squares(grid: Grid, side: int) -> Grid:
    whole = grid.crop(*(slice(0, count - count % side) for count in grid.shape))
    return whole.with_pixels(grid.dy * side, grid.dx * side)


def square_means(values: Field, side: int) -> Field:
    """Over whole squares of `(..., y, x)`. One with an unknown pixel is unknown."""
    if side == 1:
        return values
    *outer, rows, columns = values.shape
    rows, columns = rows // side, columns // side
    whole = values[..., : rows * side, : columns * side]
    # One axis at a time is several times faster than both at once.
    bands = whole.reshape(*outer, rows, side, columns * side).mean(axis=-2)
    return bands.reshape(*outer, rows, columns, side).mean(axis=-1)


@dataclass
class _ObservedTotals:
    """Each frame stands for the step that ends at its time. With one absent, there is no total."""

    rates: xr.Dataset
    step: np.timedelta64
    period: np.timedelta64
    side: int
    _means: dict[int, Field] = field(default_factory=dict)

    def __call__(self, index: int) -> Field:
        times = times_of(self.rates)
        slots = times[index] - self.step * np.arange(self.period // self.step)
        indices = match_times(times, slots, self.step).tolist()
        if min(indices) < 0:
            return self._mean(index) * np.float32(np.nan)
        return sum(map(self._mean, indices[1:]), self._mean(index)) * np.float32(self.step / HOUR)

    def _mean(self, index: int) -> Field:
        if (mean := self._means.get(index)) is None:
            mean = square_means(read_frame(self.rates, index), self.side)
            if len(self._means) * mean.size > _CACHE_PIXELS:
                self._means = {}
            self._means[index] = mean
        return mean


def _forecast_totals(
    source: ForecastSource,
    rates: xr.Dataset,
    side: int,
    _: xr.Dataset,
    time: np.datetime64,
    lead_times: LeadTimes,
    amounts: tuple[float, ...],
) -> Iterator[Lead]:
    for lead in source(rates, time, lead_times, amounts):
        (depth,) = lead.depths
        yield Lead(depth.expected, members=depth.members).map(partial(square_means, side=side))
