"""`drift` as something to train, on any quantity."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import ClassVar, Literal

import numpy as np
import pydantic
import torch
from torch import Tensor

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.core.windows import Window
from gustfront.models.drift.model import shipped_weights, trained_on
from gustfront.models.drift.nowcast import nowcast, past_of
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.samples import POINTWISE, SAMPLE, Clip, crop, sampler
from gustfront.models.drift.signal import SLACK, fixed_thresholds, linear, working
from gustfront.models.learned.scaling import Scaling
from gustfront.models.learned.trainable import Architecture, Draw, Example, Spec, TrainableModel
from gustfront.models.protocol import Needs, Request
from gustfront.networks.constants import constant
from gustfront.networks.drift.network import Drift

_WIDTH = 64
_CROP_KM = 384.0
_POINTS = 3072
"""From each scene. Describing one costs far more than learning from a point."""


class DriftSpec(Spec):
    """See `gustfront.networks.Drift`. Training starts from the shipped weights if `pretrained`."""

    loss_terms: ClassVar[Collection[str]] = ("log_score", "brier")

    name: Literal["drift"] = "drift"
    width: int = pydantic.Field(_WIDTH, ge=8, le=512)
    pretrained: bool = True

    @pydantic.model_validator(mode="after")
    def _can_be_built(self) -> "DriftSpec":
        if self.inputs:
            raise ValueError("drift reads no companions")
        if self.pretrained and self.width != _WIDTH:
            raise ValueError(f"the shipped weights are {_WIDTH} wide; set network.pretrained=false")
        return self

    def unused_keys(self, architecture: Architecture, quantity: Quantity) -> dict[str, str]:
        unused = {
            **dict.fromkeys(("lags", "shrink", "tile"), "drift has its own scales and features"),
            "flips": "drift does not mirror its samples",
            "full_scale": "drift scales each quantity by its own levels",
            "precision": "drift always trains in float32",
        }
        if quantity.hazard == "wind":
            unused["wrapper"] = "drift never moves surface wind"
        elif architecture.wrapper not in ("moving", "residual"):
            unused["wrapper"] = "drift always starts from a baseline, moving or residual"
        return unused

    def pretrained_on(self) -> list[EventRecord]:
        return trained_on() if self.pretrained else []

    def forecaster(self, architecture: Architecture, scaling: Scaling) -> "DriftModel":
        return DriftModel(architecture, scaling, self)


class DriftModel(TrainableModel):
    network: Drift
    draws: ClassVar[int] = 10

    def __init__(self, architecture: Architecture, scaling: Scaling, spec: DriftSpec) -> None:
        super().__init__(architecture, scaling)
        if architecture.history < 2:
            raise GustfrontError("drift needs a history of 2 or more")
        self.spec, self.network = spec, Drift(spec.width)
        self._spacing = 1.0, 1.0
        hazard = QUANTITIES[scaling.quantity].hazard
        # Surface wind is tied to the terrain.
        self._moves = architecture.wrapper == "moving" and hazard != "wind"

    def needs(self, step: np.timedelta64, resolution: float | None) -> Needs:
        needs = super().needs(step, resolution)
        return replace(needs, min_history=2, probabilistic=True, margin=math.inf, tiled=True)

    def calibrate(self, windows: Iterable[Window]) -> None:
        # One spacing for all the events, which are alike in it, gives their scenes one shape.
        self._spacing = past_of(next(iter(windows)), self._moves)[0].spacing
        if self.spec.pretrained:
            self.network.load_state_dict({k: torch.tensor(w) for k, w in shipped_weights().items()})

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        weights = {name: w.cpu().numpy() for name, w in self.network.state_dict().items()}
        return nowcast(NumpyDrift(weights), window, request, self._moves)

    def sample(self, example: Example, rng: np.random.Generator) -> tuple[Field, ...]:
        return self.sampler(example, rng)(rng)

    def sampler(self, example: Example, rng: np.random.Generator) -> Draw:
        past, step = past_of(example.window, self._moves)
        future = [linear(frame, example.window.quantity) for frame in example.future]
        leads = [step * (index + 1) for index in range(len(future))]
        shape = [
            min(side.stop - side.start, round(_CROP_KM / km))
            for side, km in zip(example.region, self._spacing, strict=True)
        ]
        clip = crop(Clip(replace(past, spacing=self._spacing), future, leads), shape, rng)
        gain = np.float32(example.intensity_range ** rng.uniform(-1, 1))
        draw = sampler(clip.showing([frame * gain for frame in clip.frames]), _POINTS, rng)
        return lambda rng: itemgetter(*SAMPLE)(draw(rng))

    def losses(
        self, batch: Sequence[Tensor], terms: Collection[str], thresholds: Sequence[float]
    ) -> dict[str, Tensor]:
        # Half precision would put points whole pixels off, and the network is too small to gain.
        with torch.autocast(self.device.type, enabled=False):
            return self._scores(dict(zip(SAMPLE, batch, strict=True)), terms)

    def _scores(self, given: Mapping[str, Tensor], terms: Collection[str]) -> dict[str, Tensor]:
        """Proper scores over all the fixed thresholds, since any threshold may be asked for."""
        points, hours, observed, weights = (given[name].transpose(0, 1) for name in POINTWISE)
        fixed = fixed_thresholds(working(QUANTITIES[self.scaling.quantity]))[:-1]
        levels = constant(fixed, observed)
        mixture = self.network(given, points, hours)
        chance = self.network.chances(mixture, levels) * (1 - 2e-6) + 1e-6
        happened = (observed >= levels[:, None, None] - SLACK).to(chance.dtype)
        misses = chance - happened
        scores = {"log_score": -torch.log1p(-misses.abs()), "brier": misses.square()}
        return {name: (scores[name] * weights).mean() for name in terms}
