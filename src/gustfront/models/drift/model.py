"""The pretrained `drift`: a run inside the package, and the range that it was trained for."""

import json
import math
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.windows import Window
from gustfront.models.drift.blending.alignment import HISTORY_MINUTES
from gustfront.models.drift.blending.mapper import BlendingMapper
from gustfront.models.drift.long_range import LongRangeMapper
from gustfront.models.drift.nowcast import PIXEL_KM, STEP_MINUTES, nowcast
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.protocol import Needs, Request, ValidRange

FOLDER = Path(__file__).with_name("weights")
_SLOVENIA = EventRecord(
    "slovenia-2026", (12.1, 44.6, 17.5, 47.5), ("2026-07-17T00:00", "2026-08-11T23:59"), False, ()
)
"""The days that the later leads, the trust in guidance and the warnings' chances were fitted on."""


@cache
def shipped_weights() -> dict[str, Field]:
    stored = safetensors.numpy.load_file(FOLDER / "weights.safetensors")
    return {name.removeprefix("network."): weight for name, weight in stored.items()}


@cache
def _manifest() -> dict[str, Any]:
    return json.loads((FOLDER / "run.json").read_bytes())


def trained_on() -> list[EventRecord]:
    from pydantic import TypeAdapter  # slow to load, and a forecast does not need it

    events = _manifest()["training_events"] + _manifest()["validation_events"]
    return TypeAdapter(list[EventRecord]).validate_python(events)


def fitted_on() -> list[EventRecord]:
    return [*trained_on(), _SLOVENIA]


class PretrainedDrift:
    """It takes what `extrapolation` takes, and leaves to that whatever is outside its range."""

    name = "drift"
    needs = Needs(
        history=4,
        min_history=2,
        horizon=np.timedelta64(6, "h"),
        probabilistic=True,
        heavy_thresholds=True,
        margin=math.inf,
        guided_margin=100_000.0,  # blending a whole continent would take minutes
        tiled=True,
        valid=ValidRange(("rain_rate", "reflectivity"), PIXEL_KM, STEP_MINUTES),
        guidance=("rain_rate",),
        guidance_history=np.timedelta64(HISTORY_MINUTES, "m"),
        seen=fitted_on,
        weights=lambda: shipped_weights().values(),
    )

    @property
    def version(self) -> str:
        return _manifest()["weights_sha256"][:12]

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        network = NumpyDrift(shipped_weights())
        mapper = partial(BlendingMapper, window) if window.guidance else LongRangeMapper
        return nowcast(network, window, request, mapper_for=mapper)
