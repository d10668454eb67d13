"""`samples`: our windows, scaling and splits as a torch Dataset, for other training loops."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from gustfront.core.archive import ArchiveLike
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.observations import default_target, has_nominal_time
from gustfront.io.atomic import PathLike
from gustfront.training.data import TrainingData, events_of, prepare_sides, resolve_recipe
from gustfront.training.recipes import Overrides, Recipe, load_recipe
from gustfront.training.sampling import Samples
from gustfront.training.splits import SIDES, SplitLike, divide, usable


class SampleDataset(Dataset[tuple[Tensor, ...]]):
    """An item for each window of one side of a split. docs/training.md describes the tensors."""

    def __init__(self, data: TrainingData, training: bool) -> None:
        self.recipe, self.scaling = data.recipe, data.scaling
        self.events = data.training_events if training else data.validation_events
        with torch.random.fork_rng(devices=[]):  # the weights are never used
            model = data.untrained_model()
        self._training = training
        self._samples = Samples(data.training if training else data.validation, self.recipe, model)

    def __len__(self) -> int:
        return len(self._samples.windows)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        index = range(len(self))[index]
        if self._training:
            # From torch's generator, so that crops differ between epochs and between workers.
            rng = np.random.default_rng([self.recipe.seed, int(torch.randint(2**62, ()))])
            example = self._samples.example(index, rng)
        else:
            rng, example = np.random.default_rng(index), self._samples.whole_example(index)
        return tuple(map(torch.tensor, self._samples.model.sample(example, rng)))

    def __repr__(self) -> str:
        return f"<{len(self)} samples of {self.scaling.quantity} from {len(self.events)} events>"


def samples(
    data: ArchiveLike,
    recipe: PathLike | Recipe = "unet",
    *,
    side: str = "train",
    validate: ArchiveLike | None = None,
    split: SplitLike | None = None,
    overrides: Overrides = (),
) -> SampleDataset:
    """A torch Dataset of the training, validation or test set, split and scaled as `train` would.

    Args:
        data: Observations, a list of them, or an archive.
        recipe: A shipped recipe's name, a TOML file, or a run.
        side: "train", "validate", or "test" if the split has one.
        validate: As for `train`, and so are `split` and `overrides`. Give each side the same.
    """
    if (wanted := SIDES.get(side.strip().lower())) is None:
        raise GustfrontError(f"unknown side {side!r}", suggest(side, set(SIDES.values())))
    events, others = events_of(data), events_of(validate)
    recipe = load_recipe(recipe, overrides, quantity=default_target(events[0]))
    recipe = resolve_recipe(recipe, events, others)
    # Nothing checks the user's own test later, and only the contents show a leak in nominal times.
    nominal = any(map(has_nominal_time, [*events, *others]))
    sides = divide(recipe, events, others, split, read_all=nominal)
    if wanted == "test":
        # Cutting one now would take events that the training side has already given out.
        if not sides.test:
            raise GustfrontError(
                "the split has no test set", "give every call the same --split, with a test list"
            )
        sides = replace(sides, validation=usable(sides.test, recipe, "the test set"))
    return SampleDataset(prepare_sides(recipe, sides), wanted == "train")
