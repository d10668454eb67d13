"""The windows of one side of a split, with their frames and motion read on demand and cached."""

import math
import os
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of
from gustfront.core.station_records import station_records, with_station_history
from gustfront.core.windows import Window, read_frame, read_window
from gustfront.models.baselines import motion_of
from gustfront.motion import Motion
from gustfront.motion.advection import Displacement
from gustfront.training import distributed
from gustfront.training.recipes import Recipe
from gustfront.training.shared_cache import SharedCache

_Value = TypeVar("_Value")
_CACHE_BYTES = 2**30
_BASELINE_BYTES = 2**28
_NEIGHBOURS, _MIXED = 4, 16


@dataclass(frozen=True)
class _CachedMotion(Motion):
    """Keeps its trajectories, which every crop of a window follows."""

    _paths: dict[tuple[float, ...], list[Displacement]] = field(default_factory=dict)

    def trace(self, durations: Iterable[float]) -> Iterator[Displacement]:
        if (key := tuple(durations)) not in self._paths:
            self._paths[key] = list(super().trace(key))
        return iter(self._paths[key])


class Windows:
    """Every window of some events."""

    def __init__(
        self,
        events: Sequence[tuple[xr.Dataset, NDArray[np.intp]]],
        recipe: Recipe,
        step: np.timedelta64,
        station_history: np.timedelta64 | None = None,
        before: Sequence[xr.Dataset] = (),
    ) -> None:
        """`before` holds other events, whose readings count towards the stations' history."""
        self.events = [observations for observations, _ in events]
        self.grids = [Grid.of(observations) for observations in self.events]
        self.quantity = quantity_of(self.events[0])
        self.excluded: frozenset[int] = frozenset()
        """The checksums of frames that must not be learned from."""
        self._index = [(e, frames) for e, (_, windows) in enumerate(events) for frames in windows]
        self._station_history, self._records = station_history, []
        if station_history is not None:
            self._records = station_records([*before, *self.events], station_history)[len(before) :]
        self._history, self._step = recipe.history, step
        self._inputs = recipe.network.inputs or ()
        self._in_window = recipe.history * (1 + len(self._inputs)) + recipe.leads
        self._frame_bytes = 4 * max(math.prod(grid.shape) for grid in self.grids)
        frames = sum(each.sizes["time"] for each in self.events) * (1 + len(self._inputs))
        self._total_bytes = frames * self._frame_bytes
        self._make_caches()

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker on macOS or Windows gets a pickled copy, and fills its own caches."""
        caches = "_frame", "_checksum", "_flow", "motion", "_baselines", "_shared"
        return {name: value for name, value in vars(self).items() if name not in caches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_caches()

    def _make_caches(self) -> None:
        capacity = _CACHE_BYTES // self._frame_bytes
        self._frame = lru_cache(max(capacity, self._in_window))(self._read)
        self._checksum = cache(self._checksum_of)
        # A lattice of motion takes an eighth of a frame's memory at most.
        self._flow = lru_cache(max(capacity, 1))(self._estimate_motion)
        self.motion = lru_cache(max(2 * capacity // self._in_window, 1))(self._motion)
        self._baselines: dict[Hashable, Field] = {}
        self._shared: SharedCache | None = None
        self._shares_frames = False

    def share_between(self, workers: int) -> None:
        """Call this before forking workers. Then they do not each decode and track every frame."""
        if self._shared is None:
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
            size = min(workers * _CACHE_BYTES, memory // 4 // distributed.size_here())
            self._shared = SharedCache(size)
            # In a larger archive the space goes to motion, which is smaller and slower to get.
            self._shares_frames = self._total_bytes <= 0.8 * size

    def __len__(self) -> int:
        return len(self._index)

    def history(self, index: int) -> Window:
        event, frames = self._index[index]
        past, read = frames[: self._history].tolist(), partial(self._frame, event)
        window = read_window(self.events[event], past, self._step, self._inputs, read)
        if self._station_history is None:
            return window
        record = self._records[event]
        return with_station_history(window, self.events[event], record, self._station_history)

    def last_frame(self, index: int) -> Field:
        event, frames = self._index[index]
        return self._frame(event, int(frames[self._history - 1]), None)

    def future(self, index: int) -> list[Field]:
        event, frames = self._index[index]
        return [self._frame(event, int(frame), None) for frame in frames[self._history :]]

    def baseline(self, index: int, key: Hashable, compute: Callable[[], Field]) -> Field:
        """A forecast that a model starts from in this window, kept for the next sample."""
        if (fields := self._baselines.get((index, key))) is None:
            fields = self._once(("baseline", index, key), compute)
            if (len(self._baselines) + 1) * fields.nbytes > _BASELINE_BYTES:
                self._baselines.clear()
            self._baselines[index, key] = fields
        return fields

    def checksums_around(self, index: int, buffer: int) -> set[int]:
        """Of the frames of a window, and of those up to `buffer` steps before and after it."""
        event, frames = self._index[index]
        margin, count = buffer * int(frames[1] - frames[0]), self.events[event].sizes["time"]
        near = range(max(frames[0] - margin, 0), min(frames[-1] + margin + 1, count))
        return {checksum for frame in near if (checksum := self._checksum(event, frame))}

    def is_excluded(self, index: int) -> bool:
        event, frames = self._index[index]
        checksums = (self._checksum(event, frame) for frame in frames.tolist())
        return bool(self.excluded) and not self.excluded.isdisjoint(checksums)

    def spread(self, count: int | None) -> list[int]:
        """At most `count` windows, evenly spaced."""
        count = min(count or len(self), len(self))
        return [int((i + 0.5) * len(self) / count) for i in range(count)]

    def shuffled(self, rng: np.random.Generator) -> NDArray[np.intp]:
        """Every window once.

        Neighbours share most of their frames. If the archive is larger than the cache, a few of
        them stay together so that those frames are read once, and several such groups are mixed.
        """
        if self._total_bytes <= _CACHE_BYTES:
            return rng.permutation(len(self))
        events = np.array([event for event, _ in self._index])
        nth = np.arange(len(self)) - np.searchsorted(events, events)
        groups = np.cumsum(nth % _NEIGHBOURS == 0) - 1
        turns = rng.permutation(groups[-1] + 1) // _MIXED
        return np.argsort(turns[groups] + rng.random(len(self)))

    def _once(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        return compute() if self._shared is None else self._shared.get(key, compute)

    def _read(self, event: int, frame: int, name: str | None) -> Field:
        read = partial(read_frame, self.events[event], frame, name)
        return self._once(("frame", event, frame, name), read) if self._shares_frames else read()

    def _checksum_of(self, event: int, frame: int) -> int:
        """0 for a frame with nothing in it, because all of those look alike."""

        def checksum() -> int:
            # NaN has many bit patterns, and zero has two.
            values = np.fmax(self._frame(event, frame, None), self.quantity.nothing, order="C") + 0
            return zlib.crc32(values.data) if (values > self.quantity.nothing).any() else 0

        return self._once(("checksum", event, frame), checksum)

    def _estimate_motion(self, index: int) -> Motion:
        return self._once(("motion", index), lambda: motion_of(self.history(index)))

    def _motion(self, index: int) -> Motion:
        motion = self._flow(index)
        return _CachedMotion(motion.velocity, motion.stride)
