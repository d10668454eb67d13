"""What the gauges and the radar each collected in the same period."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.times import HOUR
from gustfront.core.windows import read_frame
from gustfront.io.stations.geometry import pixels_of
from gustfront.io.stations.rainfall import COMPLETE, mean_rates
from gustfront.models.feed.history import sound_frames
from gustfront.models.gauges.analysis import Pairs, RadarTotal

_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True)
class Period:
    """It ends at `end`. A frame or a reading stands for the time before it."""

    end: np.datetime64
    length: np.timedelta64

    @property
    def hours(self) -> float:
        return float(self.length / HOUR)


def frames_in(observations: xr.Dataset, period: Period) -> xr.Dataset:
    """A zeroed or frozen frame is unknown here, or it would pass for a radar that reads wrong."""
    return sound_frames(observations, period.end - period.length + _SECOND, period.end)


def radar_total(frames: xr.Dataset, length: np.timedelta64, step: np.timedelta64) -> Field | None:
    """In mm; NaN where too few frames saw a pixel, and None if too few are there at all."""
    count, needed = frames.sizes["time"], COMPLETE * (length // step)
    if count < max(needed, 1):
        return None
    shape = Grid.of(frames).shape
    rates, counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for index in range(count):
        frame = read_frame(frames, index)
        seen = ~np.isnan(frame)
        np.add(rates, frame, out=rates, where=seen)
        counts += seen
    counts[counts < max(needed, 1)] = np.nan
    return rates * np.float32(length / HOUR) / counts


def compare(
    frames: xr.Dataset, gauges: xr.Dataset, period: Period, step: np.timedelta64
) -> tuple[RadarTotal, Pairs] | None:
    """The total of the period's `frames`, and every gauge beside it. One with no total is NaN."""
    grid = Grid.of(frames)
    rows, columns, inside = pixels_of(grid, gauges["lon"], gauges["lat"])
    mm = np.where(inside, mean_rates(gauges, period.end, period.length) * period.hours, np.nan)
    if np.isnan(mm).all() or (total := radar_total(frames, period.length, step)) is None:
        return None
    radar = RadarTotal.of(total, grid)
    return radar, radar.beside(rows, columns, mm)
