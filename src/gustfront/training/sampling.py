"""Training samples: crops of lazy windows, in the frame that the network works in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset, Sampler

from gustfront.core.errors import GustfrontError
from gustfront.core.tiles import Region, whole
from gustfront.core.windows import Window
from gustfront.models.crops import pick_corner
from gustfront.models.learned.trainable import Draw, Example, TrainableModel
from gustfront.training import distributed
from gustfront.training.recipes import Recipe
from gustfront.training.windows import Windows

_ALTERNATING_STEPS = 4
"""Where examples are used again, this many batches of them take turns."""

Key = tuple[int, int, int]
"""The epoch, a sample's place in it, and its window."""


class Batches(Sampler[list[Key]]):
    """This process's share of each step of an epoch, in `accumulate` parts.

    A step has the same samples however many processes and parts it is divided among.
    """

    def __init__(
        self, windows: Windows, recipe: Recipe, epoch: Callable[[], int], draws: int = 1
    ) -> None:
        self.windows, self.recipe, self.epoch, self.draws = windows, recipe, epoch, draws

    def __len__(self) -> int:
        return steps_per_epoch(self.recipe, self.windows) * self.recipe.accumulate

    def __iter__(self) -> Iterator[list[Key]]:
        epoch, recipe = self.epoch(), self.recipe
        rng = np.random.default_rng([recipe.seed, epoch])
        count = steps_per_epoch(recipe, self.windows) * recipe.batch_size
        passes = [self.windows.shuffled(rng) for _ in range(-(-count // len(self.windows)))]
        order = np.concatenate(passes)
        for places in (
            np.arange(distributed.rank(), count, distributed.size()).reshape(len(self), -1).tolist()
        ):
            yield [
                (epoch, place, int(order[_example_of(place, recipe, self.draws)]))
                for place in places
            ]


def _example_of(place: int, recipe: Recipe, draws: int) -> int:
    """Which of an epoch's examples a sample is drawn from. With one draw, each has its own."""
    in_use = _ALTERNATING_STEPS * recipe.batch_size
    return place // (in_use * draws) * in_use + place % in_use


class Samples(Dataset[list[NDArray[Any]] | GustfrontError]):
    """What a model makes of random crops of windows.

    A sample depends only on the seed and its key, so a resumed run sees the same.
    """

    def __init__(self, windows: Windows, recipe: Recipe, model: TrainableModel) -> None:
        self.windows, self.recipe, self.model = windows, recipe, model
        rows, columns = np.min([grid.shape for grid in windows.grids], axis=0).tolist()
        self.shape = min(rows, recipe.crop or rows), min(columns, recipe.crop or columns)
        self._in_use: dict[tuple[int, int, int], Draw] = {}

    def __getitem__(self, keys: list[Key]) -> list[NDArray[Any]] | GustfrontError:
        """A batch. An error is returned, because a worker would add a traceback to it."""
        try:
            samples = [self.sample(*key) for key in keys]
        except GustfrontError as error:
            return error
        return [np.stack(arrays) for arrays in zip(*samples, strict=True)]

    def sample(self, epoch: int, place: int, chosen: int) -> tuple[NDArray[Any], ...]:
        rng = np.random.default_rng([self.recipe.seed, epoch, place + 1])
        if self.model.draws == 1:
            return self.model.sample(self.example(chosen, rng), rng)
        key = epoch, _example_of(place, self.recipe, self.model.draws), chosen
        if key not in self._in_use:
            if len(self._in_use) >= _ALTERNATING_STEPS * self.recipe.batch_size:
                del self._in_use[next(iter(self._in_use))]
            shared = np.random.default_rng([self.recipe.seed, epoch, key[1] + 1, 1])
            self._in_use[key] = self.model.sampler(self.example(chosen, shared), shared)
        return self._in_use[key](rng)

    def example(self, chosen: int, rng: np.random.Generator) -> Example:
        if self.windows.is_excluded(chosen):
            chosen = self._replacement(rng)
        window = self.windows.history(chosen)
        return Example(
            window,
            self.windows.future(chosen),
            self._pick_region(window, rng),
            partial(self.windows.motion, chosen),
            self.recipe.flips,
            self.recipe.intensity_range,
            cached=partial(self.windows.baseline, chosen),
        )

    def _replacement(self, rng: np.random.Generator) -> int:
        for index in rng.permutation(len(self.windows)).tolist():
            if not self.windows.is_excluded(index):
                return index
        raise GustfrontError(
            "every training window holds a copy of a validation frame",
            "validate on other data than the training data",
        )

    def whole_example(self, chosen: int) -> Example:
        """With no crop and no augmentation."""
        window, motion = self.windows.history(chosen), partial(self.windows.motion, chosen)
        region = whole(window.grid.shape)
        return Example(window, self.windows.future(chosen), region, motion, False, 1.0, True)

    def _pick_region(self, window: Window, rng: np.random.Generator) -> Region:
        last = window.frames[-1]
        if last.shape == self.shape:
            return whole(self.shape)
        top, left = pick_corner(last, self.shape, window.quantity.thresholds[0], rng).tolist()
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])


def steps_per_epoch(recipe: Recipe, windows: Windows) -> int:
    """As the recipe says, or else one pass over the windows."""
    return recipe.steps_per_epoch or -(-len(windows) // recipe.batch_size)
