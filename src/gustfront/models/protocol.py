"""What every model is, classical or learned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gustfront.core.forecasts import Lead
from gustfront.core.windows import Window


@dataclass(frozen=True)
class Needs:
    """What a model asks of its input. None means that anything will do."""

    history: int
    """Frames that it would like."""
    min_history: int
    """Steps that the frames must span, counting the last: absent ones in between are fine."""
    horizon: np.timedelta64
    quantity: str | None = None
    step: np.timedelta64 | None = None
    """A model with a step of its own forecasts only multiples of it."""
    resolution: float | None = None
    """Pixel size in metres."""
    probabilistic: bool = False
    inputs: tuple[str, ...] = ()
    """Companions that it cannot do without. They come in `Window.others`."""
    optional: tuple[str, ...] = ()
    """Companions that it uses if they are there."""
    cloudy_history: int = 0
    """Frames that it would like of AOD, if more than `history`: clouds hide much of each."""


@dataclass(frozen=True)
class Request:
    """What the user asks of a model."""

    leads: NDArray[np.float64]
    """Ascending, in the window's steps."""
    thresholds: tuple[float, ...] = ()
    members: int = 0
    seed: int = 0
    explain: bool = False
    """Whether to add, as `Lead.extras`, the parts that the forecast is made of."""


@runtime_checkable
class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def needs(self) -> Needs: ...

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        """One answer for each lead, on the window's grid. It must not change the window."""
        ...
