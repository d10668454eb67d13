"""The pretrained `drift`: a run inside the package, and the range that it was trained for."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.times import MINUTE, format_duration
from gustfront.core.windows import Window
from gustfront.models.classical import Extrapolation
from gustfront.models.protocol import Needs, Request

if TYPE_CHECKING:
    from gustfront.models.runs import Run

FOLDER = Path(__file__).with_name("weights") / "drift"
PIXEL_KM = 0.25, 4.0
STEP_MINUTES = 2.0, 15.0
QUANTITIES = "rain_rate", "reflectivity"
_REACH = np.timedelta64(2, "h")
_MARGIN = 1.12
"""A grid sold as 4 km may be in degrees, or on a projection that stretches it."""


@cache
def _run(device: str | None) -> "Run":
    from gustfront.models.runs import load_run  # torch loads only when it is needed

    return load_run(FOLDER, device or "cpu")  # its steps are too small to keep a GPU busy


class ShippedDrift:
    """It takes what `extrapolation` takes, and leaves to that whatever is outside its range."""

    name = "drift"
    needs = Needs(4, 2, Extrapolation.needs.horizon, probabilistic=True)

    def __init__(self, device: str | None = None) -> None:
        self.device = device

    @property
    def run(self) -> "Run":
        return _run(self.device)

    @property
    def version(self) -> str:
        return _run(self.device).version

    @property
    def seen(self) -> list[EventRecord]:
        return _run(self.device).seen

    def outside_range(
        self, quantity: str, resolution: float | None, step: np.timedelta64, lead: np.timedelta64
    ) -> str | None:
        (finest, coarsest), (shortest, longest) = PIXEL_KM, STEP_MINUTES
        if quantity not in QUANTITIES:
            return f"drift was trained on rain, not {quantity}"
        if resolution and not finest / _MARGIN <= resolution / 1000 <= coarsest * _MARGIN:
            return f"drift takes pixels of {finest:g}-{coarsest:g} km, not {resolution / 1000:.3g}"
        if not shortest <= step / MINUTE <= longest:
            return f"drift takes steps of {shortest:g}-{longest:g}min, not {format_duration(step)}"
        if lead > _REACH:
            return f"drift reaches {format_duration(_REACH)}, not {format_duration(lead)}"
        return None

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        return _run(self.device).predict(window, request)
