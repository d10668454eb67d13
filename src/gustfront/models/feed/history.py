"""Earlier frames with the feed's faults taken out, for all that reads beyond a model's window."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, in_threads, lazy_frames
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.readings import readings_of
from gustfront.core.windows import read_frame
from gustfront.models.feed.blocks import Blocks
from gustfront.models.feed.monitor import FeedMonitor

_HELD_PIXELS = 30_000_000
"""Frames are kept after the search, so that they are decoded once, unless they hold more."""


def sound_frames(
    observations: xr.Dataset,
    since: np.datetime64,
    until: np.datetime64,
    monitor: FeedMonitor | None = None,
) -> xr.Dataset:
    """The frames from `since` to `until`, unknown wherever the feed was faulty.

    No frame after `until` is read. `monitor` adds the faults that it remembers.
    """
    times, quantity, grid = times_of(observations), quantity_of(observations), Grid.of(observations)
    indices = range(np.searchsorted(times, since), np.searchsorted(times, until, "right"))
    part = observations.isel(time=slice(indices.start, indices.stop))
    if not indices or readings_of(observations) is not None:  # stations have checks of their own
        return part
    held: dict[int, Field] = {}
    if monitor is None and len(indices) * math.prod(grid.shape) <= _HELD_PIXELS:
        held = dict(
            zip(indices, in_threads(partial(read_frame, observations), indices), strict=True)
        )

    def read(index: int) -> Field:
        return held[index] if index in held else read_frame(observations, index)

    # On a copy, which shares the summaries of frames but leaves the remembered faults as they are.
    search = FeedMonitor() if monitor is None else replace(monitor)
    search.faults = search.check(Blocks.of(grid), quantity, times[: indices.stop], read, indices)

    def sound(index: int) -> Field:
        return search.without_faults(read(index), grid, times[index])

    frames = lazy_frames([partial(sound, index) for index in indices], grid.shape)
    frames.attrs = observations.variables[quantity.name].attrs
    return part.assign({quantity.name: frames})
