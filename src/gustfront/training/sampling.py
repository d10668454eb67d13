"""Training samples: crops of lazy windows, in the frame that the network works in."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from torch.utils.data import Dataset

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.windows import Window, read_frame
from gustfront.models.classical import motion_of
from gustfront.models.forecaster import Example, Forecaster
from gustfront.motion import Motion
from gustfront.motion.advection import Region
from gustfront.training.recipes import Recipe

_CACHE_BYTES = 2**30
_CANDIDATES = 3
"""Crops drawn for each one used. The odds follow their signal, or most would be dry."""


class Windows:
    """Every window of some events. Frames and motion are computed on demand, and cached."""

    def __init__(
        self,
        events: Sequence[tuple[xr.Dataset, NDArray[np.intp]]],
        recipe: Recipe,
        step: np.timedelta64,
    ) -> None:
        self.events = [observations for observations, _ in events]
        self.grids = [Grid.of(observations) for observations in self.events]
        self.quantity = quantity_of(self.events[0])
        self._times = [times_of(observations) for observations in self.events]
        self._index = [(e, frames) for e, (_, windows) in enumerate(events) for frames in windows]
        self._history, self._step = recipe.history, step
        self._inputs = recipe.network.inputs or ()
        frames_held = _CACHE_BYTES // (4 * max(math.prod(grid.shape) for grid in self.grids))
        in_window = recipe.history * (1 + len(self._inputs)) + recipe.leads
        self._frame = lru_cache(max(frames_held, in_window))(self._read)
        self.motion = lru_cache(max(frames_held, 1))(self._motion)

    def __len__(self) -> int:
        return len(self._index)

    def history(self, index: int) -> Window:
        event, frames = self._index[index]
        past = frames[: self._history]
        decoded = [self._frame(event, int(frame)) for frame in past]
        times = self._times[event][past]
        others = {name: [self._frame(event, int(i), name) for i in past] for name in self._inputs}
        return Window.of(self.quantity, decoded, times, self._step, self.grids[event], others)

    def last_frame(self, index: int) -> Field:
        event, frames = self._index[index]
        return self._frame(event, int(frames[self._history - 1]))

    def future(self, index: int) -> list[Field]:
        event, frames = self._index[index]
        return [self._frame(event, int(frame)) for frame in frames[self._history :]]

    def spread(self, count: int | None) -> list[int]:
        """At most `count` windows, evenly spaced."""
        count = min(count or len(self), len(self))
        return [int((i + 0.5) * len(self) / count) for i in range(count)]

    def _read(self, event: int, frame: int, name: str | None = None) -> Field:
        return read_frame(self.events[event], frame, name)

    def _motion(self, index: int) -> Motion:
        return motion_of(self.history(index))


class Samples(Dataset[tuple[NDArray[Any], ...]]):
    """One epoch of what a forecaster makes of random crops of random windows.

    A sample depends only on the seed, the epoch and its index, so a resumed run sees the same.
    """

    def __init__(
        self, windows: Windows, recipe: Recipe, forecaster: Forecaster, epoch: int
    ) -> None:
        self.windows, self.recipe, self.forecaster, self.epoch = windows, recipe, forecaster, epoch
        rng = np.random.default_rng([recipe.seed, epoch])
        count = steps_per_epoch(recipe, windows) * recipe.batch_size
        passes = [rng.permutation(len(windows)) for _ in range(-(-count // len(windows)))]
        self.order = np.concatenate(passes)[:count]
        rows, columns = np.min([grid.shape for grid in windows.grids], axis=0)
        self.shape = min(rows, recipe.crop or rows), min(columns, recipe.crop or columns)

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], ...]:
        rng = np.random.default_rng([self.recipe.seed, self.epoch, index + 1])
        chosen = int(self.order[index])
        window, future = self.windows.history(chosen), self.windows.future(chosen)
        example = Example(
            window,
            future,
            self._pick_region(window, rng),
            partial(self.windows.motion, chosen),
            self.recipe.flips,
            self.recipe.intensity_range,
        )
        return self.forecaster.sample(example, rng)

    def _pick_region(self, window: Window, rng: np.random.Generator) -> Region:
        last = window.frames[-1]
        corners = rng.integers(np.subtract(last.shape, self.shape) + 1, size=(_CANDIDATES, 2))
        regions = [
            (slice(top, top + self.shape[0]), slice(left, left + self.shape[1]))
            for top, left in corners.tolist()
        ]
        crops = np.stack([last[region][::4, ::4] for region in regions])
        signal = (crops >= window.quantity.thresholds[0]).mean((1, 2))
        odds = signal + 0.02 * (~np.isnan(crops)).mean((1, 2)) + 1e-9
        return regions[rng.choice(_CANDIDATES, p=odds / odds.sum())]


def steps_per_epoch(recipe: Recipe, windows: Windows) -> int:
    """As the recipe says, or else one pass over the windows."""
    return recipe.steps_per_epoch or -(-len(windows) // recipe.batch_size)
