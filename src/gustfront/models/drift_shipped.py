"""The pretrained `drift`: a run inside the package, and the range that it was trained for."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.times import MINUTE, format_duration
from gustfront.core.windows import Window
from gustfront.models.classical import Extrapolation
from gustfront.models.drift_nowcast import PIXEL_KM, STEP_MINUTES, nowcast
from gustfront.models.protocol import Needs, Request
from gustfront.networks.drift.serving import NumpyDrift

if TYPE_CHECKING:
    from gustfront.models.runs import Run

FOLDER = Path(__file__).with_name("weights") / "drift"
QUANTITIES = "rain_rate", "reflectivity"
_REACH = np.timedelta64(2, "h")
_MARGIN = 1.12
"""A grid sold as 4 km may be in degrees, or on a projection that stretches it."""


@cache
def shipped_weights() -> dict[str, Field]:
    stored = safetensors.numpy.load_file(FOLDER / "weights.safetensors")
    return {name.removeprefix("network."): weight for name, weight in stored.items()}


@cache
def _manifest() -> dict[str, Any]:
    return json.loads((FOLDER / "run.json").read_bytes())


class ShippedDrift:
    """It takes what `extrapolation` takes, and leaves to that whatever is outside its range."""

    name = "drift"
    needs = Needs(4, 2, Extrapolation.needs.horizon, probabilistic=True)

    @property
    def run(self) -> "Run":
        """On torch, to train on from."""
        from gustfront.models.runs import load_run

        return load_run(FOLDER, "cpu")

    @property
    def version(self) -> str:
        return _manifest()["weights_sha256"][:12]

    @property
    def seen(self) -> list[EventRecord]:
        from pydantic import TypeAdapter  # slow to load, and a forecast does not need it

        events = _manifest()["training_events"] + _manifest()["validation_events"]
        return TypeAdapter(list[EventRecord]).validate_python(events)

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
        return nowcast(NumpyDrift(shipped_weights()), window, request)
