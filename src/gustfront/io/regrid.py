"""Cropping, resampling and thinning observations, lazily."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import METRES_PER_DEGREE, Grid
from gustfront.core.observations import map_frames, quantity_of, step_of, times_of
from gustfront.core.quantities import Quantity, rain_from_reflectivity, reflectivity_from_rain
from gustfront.core.times import format_duration
from gustfront.core.windows import remove_spikes

_LINEAR_Z = (1.0, 1.0)


def crop(observations: xr.Dataset, bbox: Sequence[float]) -> xr.Dataset:
    rows, columns = Grid.of(observations).select(bbox)
    return observations.isel(y=rows, x=columns)


def grid_at_resolution(grid: Grid, resolution: str | float) -> Grid:
    """The grid with pixels of "2km", "500m", "0.05deg", or a bare number in its own unit."""
    found = re.fullmatch(r"(\d*\.?\d+)\s*(km|m|deg|degrees?|°)?", str(resolution).strip().lower())
    if found is None or float(found[1]) == 0:
        raise GustfrontError(
            f"resolution {resolution!r} is not a size; write it like 2km or 0.05deg"
        )
    size, unit = float(found[1]), found[2]
    if unit is None:
        return grid.with_pixels(size, size)
    if grid.spacing is None:
        raise GustfrontError("the grid's pixel size is unknown; give the resolution in pixels")
    if unit not in ("km", "m") and grid.unit == "degrees":
        return grid.with_pixels(size, size)
    metres = size * {"km": 1000.0, "m": 1.0}.get(unit, METRES_PER_DEGREE)
    height, width = grid.spacing
    return grid.with_pixels(grid.dy * metres / height, grid.dx * metres / width)


def regrid(observations: xr.Dataset, target: Grid) -> xr.Dataset:
    """Observations on another grid of the same projection."""
    change = partial(
        _clean_and_resample,
        source=Grid.of(observations),
        target=target,
        quantity=quantity_of(observations),
    )
    return map_frames(observations, change, grid=target)


def _clean_and_resample(field: Field, source: Grid, target: Grid, quantity: Quantity) -> Field:
    field = remove_spikes(field, quantity)  # once averaged, a spike would pass for real rain
    if quantity.name != "reflectivity":
        return resample(field, source, target)
    # Decibels do not average.
    linear = resample(rain_from_reflectivity(field, _LINEAR_Z), source, target)
    return reflectivity_from_rain(linear, _LINEAR_Z)


def resample(field: Field, source: Grid, target: Grid) -> Field:
    """The area mean of the observed pixels under each new one; NaN if they cover under half."""
    rows = _overlaps(
        -source.north, source.dy, source.shape[0], -target.north, target.dy, target.shape[0]
    )
    columns = _overlaps(
        source.west, source.dx, source.shape[1], target.west, target.dx, target.shape[1]
    )
    observed = ~np.isnan(field)
    total, cover = (
        (columns @ (rows @ layer).T).T
        for layer in (np.where(observed, field, np.float32(0)), observed.astype(np.float32))
    )
    return np.divide(
        total, cover, out=np.full(target.shape, np.nan, np.float32), where=cover > 0.499
    )


@lru_cache(maxsize=16)
def _overlaps(
    start: float, size: float, count: int, new_start: float, new_size: float, new_count: int
) -> Any:
    """Sparse `(new, old)`: how much of each new cell, within the grid, each old one fills."""
    from scipy import sparse

    edges = (new_start + new_size * (np.arange(new_count + 1) - 0.5) - start) / size + 0.5
    edges = edges.round(6).clip(0, count)
    cuts = np.union1d(edges, np.arange(np.ceil(edges[0]), edges[-1]))
    middles = (cuts[:-1] + cuts[1:]) / 2
    new = np.searchsorted(edges, middles) - 1
    shares = (np.diff(cuts) / np.diff(edges)[new]).astype(np.float32)
    return sparse.csr_array((shares, (new, middles.astype(int))), shape=(new_count, count))


def thin(observations: xr.Dataset, step: np.timedelta64) -> xr.Dataset:
    """The frames nearest each whole `step` on the clock, so that reruns pick the same ones."""
    native = step_of(observations)
    if native is not None and step % native:
        raise GustfrontError(
            f"the step {format_duration(step)} is not a multiple of the input's "
            f"{format_duration(native)}"
        )
    reach = native if native is not None else np.timedelta64(60, "s")
    past_slot = (times_of(observations) - np.datetime64(0, "s") + reach // 2) % step
    return observations.isel(time=past_slot < reach)
