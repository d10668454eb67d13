"""What every model is, classical or learned."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import InTiles, Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import Quantity
from gustfront.core.windows import Window

_MOST_EARLIER = 24
"""Frames of a `lookback`, however short the step."""


@dataclass(frozen=True)
class ValidRange:
    """What a pretrained model was made for. Outside it, the next model of the chain stands in."""

    quantities: tuple[str, ...]
    pixel_km: tuple[float, float] | None = None
    step_minutes: tuple[float, float] | None = None
    reach: np.timedelta64 | None = None


@dataclass(frozen=True)
class Needs:
    """What a model asks of its input, and says of itself. None means that anything will do."""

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
    one_of: tuple[tuple[str, ...], ...] = ()
    """Groups of companions, of which it needs at least one whole."""
    optional: tuple[str, ...] = ()
    """Companions that it uses if they are there."""
    guidance: tuple[str, ...] = ()
    """The fields of guidance that it uses if they are there. They come in `Window.guidance`."""
    guidance_history: np.timedelta64 | None = None
    """How far back it compares guidance with observations. They come in `Window.earlier`."""
    station_history: np.timedelta64 | None = None
    """How far back it reads the stations themselves. They come in `Window.stations`."""
    fills_gaps: bool = False
    """Whether it looks as far back as the quantity's `gap_history`."""
    lookback: np.timedelta64 | None = None
    """How far back it reads frames beyond its history, if they are there."""
    margin: float = 100_000.0
    """Metres that it reads around a region, beyond the way that the weather travels.

    With `math.inf` it is shown the whole grid, so that a region has the values of the whole.
    """
    guided_margin: float | None = None
    """In place of `margin`, when there is guidance."""
    tiled: bool = False
    """Whether `predict` gives `TiledLeads`, which a cluster can share out."""
    valid: ValidRange | None = None
    stationary: bool = False
    """Whether its weather stays in place, so that totals are not carried along the motion."""
    heavy_thresholds: bool = False
    """Whether it gives the probabilities of the quantity's `heavy_thresholds` by default."""
    explains: bool = False
    """Whether it answers `Request.explain`."""
    seen: Callable[[], Sequence[EventRecord]] = tuple
    """Gives the events that it was trained or tuned on, where it must not be verified."""
    weights: Callable[[], Iterable[Any]] = field(default=tuple, compare=False)
    """Gives its learned arrays or tensors, for tables of what it costs."""
    intensities: Mapping[str, Sequence[int]] = field(default_factory=dict, compare=False)
    """For each side of its split, the observed pixels in each class of intensity."""

    def history_for(self, quantity: Quantity, step: np.timedelta64 | None = None) -> int:
        """How many frames it reads at most, at this step or else at any."""
        earlier = 0
        if self.lookback is not None:
            earlier = (
                _MOST_EARLIER if step is None else min(round(self.lookback / step), _MOST_EARLIER)
            )
        return max(self.history, quantity.gap_history if self.fills_gaps else 0, earlier + 1)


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


def checked_leads(model: Model, window: Window, request: Request) -> Iterator[Lead]:
    """A model's answers. Whatever it left out would otherwise read as "no rain"."""
    leads = model.predict(window, request)
    if isinstance(leads, InTiles):  # only our own models make these
        return leads
    return _checked(model.name, leads, window.grid.shape, request)


def _checked(
    name: str, leads: Iterable[Lead], grid: tuple[int, int], request: Request
) -> Iterator[Lead]:
    count, asked, first = 0, len(request.leads), None
    for count, lead in enumerate(leads, start=1):
        shapes = lead.shapes
        first = first or shapes
        if count > asked:
            raise GustfrontError(f"{name} gave more than the {asked} leads that were asked for")
        if shapes != first:
            raise GustfrontError(f"{name} gave {shapes} at lead {count}, but {first} at the first")
        for part, outer in (
            ("field", ()),
            ("probability", (len(request.thresholds),)),
            ("members", (request.members,)),
        ):
            if (shape := shapes.get(part)) not in (None, wanted := (*outer, *grid)):
                raise GustfrontError(f"{name} gave its {part} the shape {shape}, not {wanted}")
        yield lead
    if count < asked:
        raise GustfrontError(f"{name} gave {count} of the {asked} leads that were asked for")
