"""What a family of networks supplies, so that one trainer and one kind of run serve them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import Quantity
from gustfront.core.tiles import Region
from gustfront.core.windows import Window
from gustfront.models.breeze.model import Breeze
from gustfront.models.learned.scaling import Scaling
from gustfront.models.protocol import Needs, Request
from gustfront.motion import Motion
from gustfront.networks.losses import LOSSES


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Spec(Settings, ABC):
    """The settings that rebuild one network. Each kind has a `name` that is a `Literal`."""

    loss_terms: ClassVar[Collection[str]] = LOSSES.keys()

    inputs: tuple[str, ...] | None = None
    """The companions that it reads. None leaves that to `resolve`."""
    name: str

    def resolve(self, quantity: Quantity, companions: Sequence[str]) -> Self:
        """Fills in the settings that depend on the training data."""
        return self.model_copy(update={"inputs": self.inputs or ()})

    def fit_scaling(self, frames: Iterable[Field], quantity: Quantity) -> Scaling:
        return Scaling.fit(frames, quantity)

    @property
    def imports(self) -> tuple[str, ...]:
        """The paths of the code from outside gustfront that building it runs."""
        return ()

    def pretrained_on(self) -> list[EventRecord]:
        """The events behind the weights that its training starts from."""
        return []

    def unused_keys(self, architecture: "Architecture", quantity: Quantity) -> dict[str, str]:
        """The recipe keys that would change nothing with these settings, each with the reason."""
        return {}

    @abstractmethod
    def forecaster(self, architecture: "Architecture", scaling: Scaling) -> "TrainableModel": ...


Wrapper = Literal["moving", "breeze", "residual", "none"]


class Architecture(Settings):
    """The part of a recipe that a saved run needs in order to forecast."""

    network: Spec
    history: int = pydantic.Field(4, ge=1, le=64)
    leads: int = pydantic.Field(12, ge=1, le=240)
    wrapper: Wrapper = "moving"
    lags: bool = False
    """Whether the wrapper also mixes in the earlier frames, as a linear autoregression does."""
    shrink: int = pydantic.Field(1, ge=1, le=16)
    tile: int = pydantic.Field(512, ge=16, le=4096)

    @pydantic.model_validator(mode="after")
    def _motion_needs_two_frames(self) -> Self:
        if self.wrapper == "moving" and self.history < 2:
            raise ValueError("the moving wrapper needs a history of 2 or more")
        return self


@dataclass(frozen=True)
class Exportable:
    """The part of a model that runs as ONNX."""

    module: nn.Module
    inputs: dict[str, Tensor]
    """An example of each input, by name."""
    metadata: dict[str, Any]
    """What a program needs to know in order to feed it."""
    optimize: bool = True


@dataclass(frozen=True)
class Example:
    """A training window on its whole grid, and what the recipe asks to be done to it."""

    window: Window
    future: list[Field]
    region: Region
    """The crop to learn from. Every example's has the same shape."""
    motion: Callable[[], Motion]
    flips: bool
    intensity_range: float
    held_out: bool = False
    """If so, the model adds no augmentation of its own."""
    cached: Callable[[Hashable, Callable[[], Field]], Field] = lambda key, compute: compute()
    """Keeps a slow result under a key, for later examples of the same window."""


Draw = Callable[[np.random.Generator], tuple[NDArray[Any], ...]]


class TrainableModel(nn.Module, ABC):
    """A network with the arithmetic around it. Its state dict is what a run stores."""

    network: nn.Module
    draws: ClassVar[int] = 1
    """How many steps learn from one example, where preparing it costs more than a step does."""

    def __init__(self, architecture: Architecture, scaling: Scaling) -> None:
        super().__init__()
        self.architecture, self.scaling = architecture, scaling

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def needs(self, step: np.timedelta64, resolution: float | None) -> Needs:
        """Given the step and the pixel size that it was trained at."""
        return needs_of(self.architecture, self.scaling.quantity, step, resolution)

    def calibrate(self, windows: Iterable[Window]) -> None:
        """Set up from a sample of the training windows, once, before training."""

    @abstractmethod
    def predict(self, window: Window, request: Request) -> Iterator[Lead]: ...

    @abstractmethod
    def sample(self, example: Example, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        """The arrays of one training sample. This may run in another process: no weights."""

    def sampler(self, example: Example, rng: np.random.Generator) -> Draw:
        """Does the work that the `draws` samples of one example share."""
        return partial(self.sample, example)

    @abstractmethod
    def losses(
        self, batch: Sequence[Tensor], terms: Collection[str], thresholds: Sequence[float]
    ) -> dict[str, Tensor]:
        """Each named term of the loss, for stacked samples and physical thresholds."""

    def exportable(
        self, shape: Sequence[int], resolution: float | None, random: torch.Generator
    ) -> Exportable:
        """For a grid of these rows and columns, with pixels of `resolution` metres."""
        raise GustfrontError(
            f"{self.architecture.network.name} works along paths that lie outside its network, "
            "so it cannot be exported"
        )

    def random_frames(self, shape: Sequence[int], channels: int, random: torch.Generator) -> Tensor:
        """`(1, history, channels, y, x)`, from 0 to 1."""
        return torch.rand(1, self.architecture.history, channels, *shape, generator=random)


def needs_of(
    architecture: Architecture, quantity: str, step: np.timedelta64, resolution: float | None
) -> Needs:
    history, horizon = architecture.history, step * architecture.leads
    inputs = architecture.network.inputs or ()
    needs = Needs(history, history, horizon, quantity, step, resolution, inputs=inputs)
    if architecture.wrapper != "breeze":
        return needs
    own = Breeze.needs
    return replace(
        needs, probabilistic=True, guidance=own.guidance, station_history=own.station_history
    )
