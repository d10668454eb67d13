"""What is to be scored: events, their cases, and where each forecast comes from."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.forecasts import Lead
from gustfront.core.grid import Grid
from gustfront.verification.metrics.fields import Settings

_MAP_SIDE = 400

LeadTimes = NDArray[np.timedelta64]
ForecastSource = Callable[[xr.Dataset, np.datetime64, LeadTimes, tuple[float, ...]], Iterator[Lead]]
"""Of observations, reference time, lead times and thresholds: a model, or a forecast file."""


@dataclass(frozen=True)
class Case:
    time: np.datetime64
    first_frame: int
    """The index, in its event, of the oldest frame that it needs."""
    sources: Sequence[ForecastSource]
    """One for each compared model."""


@dataclass(frozen=True)
class PlannedEvent:
    """An event's observations, in the scored quantity and on the scored grid, and its cases."""

    id: str
    observations: xr.Dataset
    step: np.timedelta64
    cases: Sequence[Case]


@dataclass(frozen=True)
class Job:
    """What all cases have in common."""

    settings: Settings
    lead_times: LeadTimes
    probabilistic: bool
    """Whether any model has probabilities or members."""
    ensemble: bool
    grid: Grid
    """The grid with the most cases. Maps and spectra are of those."""
    at_stations: bool = False
    """Whether the truth is the readings that the events carry, and not their frames."""
    of_totals: bool = False

    @property
    def spectrum_leads(self) -> list[int]:
        """The first, middle and last: a transform costs as much as all the scores of a field."""
        last = len(self.lead_times) - 1
        return sorted({0, last // 2, last}) if "spectra" in self.settings.families else []

    @property
    def map_block(self) -> int:
        """The side, in pixels, of the blocks that the error maps are made of."""
        return max(min(math.ceil(max(self.grid.shape) / _MAP_SIDE), min(self.grid.shape) // 2), 1)

    @property
    def map_grid(self) -> Grid:
        return self.grid.with_pixels(self.grid.dy * self.map_block, self.grid.dx * self.map_block)
