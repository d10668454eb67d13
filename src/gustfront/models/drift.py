"""`drift` as a forecaster: a best estimate, probabilities and members of any quantity."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pydantic
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import (
    QUANTITIES,
    Quantity,
    rain_from_reflectivity,
    reflectivity_from_rain,
)
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.models.drift_maps import Maps, draw
from gustfront.models.drift_members import Ensemble
from gustfront.models.drift_samples import SAMPLE, Clip, crop, sample
from gustfront.models.drift_scene import (
    Past,
    describe,
    from_signal,
    ladder,
    resize,
    signs_of,
    to_signal,
)
from gustfront.models.drift_shipped import FOLDER, PIXEL_KM, STEP_MINUTES, ShippedDrift
from gustfront.models.forecaster import Example, Forecaster, Spec
from gustfront.models.protocol import Needs, Request
from gustfront.models.scaling import Scaling
from gustfront.networks.drift.mixture import chances
from gustfront.networks.drift.network import Drift

if TYPE_CHECKING:
    from gustfront.models.specs import Architecture

_WIDTH = 64
_CROP_KM = 384.0
_POINTS = 1024
_CHANCE_STEPS = 1024
"""Chances are rounded to this many steps, which is far finer than their error, and compresses."""
_SLACK = 1e-4
"""A value that equals a level reaches it, whatever the rounding on the way."""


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

    def pretrained_on(self) -> list[EventRecord]:
        return ShippedDrift().seen if self.pretrained else []

    def forecaster(self, architecture: "Architecture", scaling: Scaling) -> "DriftForecaster":
        return DriftForecaster(architecture, scaling, self)


class DriftForecaster(Forecaster):
    network: Drift

    def __init__(self, architecture: "Architecture", scaling: Scaling, spec: DriftSpec) -> None:
        super().__init__(architecture, scaling)
        if architecture.history < 2:
            raise GustfrontError("drift needs a history of 2 or more")
        self.spec, self.network = spec, Drift(spec.width)
        self._spacing = 1.0, 1.0

    def needs(self, step: np.timedelta64, resolution: float | None) -> Needs:
        return replace(super().needs(step, resolution), min_history=2, probabilistic=True)

    def calibrate(self, windows: Iterable[Window]) -> None:
        # One spacing for all the events, which are alike in it, gives their scenes one shape.
        self._spacing = self._past(next(iter(windows)))[0].spacing
        if self.spec.pretrained:
            self.load_state_dict(safetensors.torch.load_file(FOLDER / "weights.safetensors"))

    def _past(self, window: Window) -> tuple[Past, float]:
        """In the network's units, and the minutes of a step in them.

        Grids and steps past the range that it knows are shown to it as if they were at its end.
        """
        height, width = (metres / 1000 for metres in window.grid.spacing or (1000, 1000))
        km = math.sqrt(height * width)
        zoom = float(np.clip(km, *PIXEL_KM)) / km
        minutes = float(np.clip(window.step / MINUTE, *STEP_MINUTES))
        quantity = _working(window.quantity)
        # Surface wind is tied to the terrain.
        moves = self.architecture.wrapper == "moving" and not quantity.name.startswith("wind")
        frames = [_linear(frame, window.quantity) for frame in window.frames]
        ages = (window.ages * minutes).tolist()
        return Past(frames, ages, quantity, (height * zoom, width * zoom), moves), minutes

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        past, step = self._past(window)
        arrays = describe(past)
        arrays["signs"] = signs_of(arrays, past.quantity)
        scene = {name: torch.from_numpy(a)[None].to(self.device) for name, a in arrays.items()}
        rungs, unobserved = ladder(past.quantity), np.isnan(window.frames[-1])
        thresholds = np.array(request.thresholds, np.float32)
        asked = to_signal(_linear(thresholds, window.quantity), past.quantity).clip(rungs[0], 1e3)
        levels = np.concatenate([rungs, asked]) if request.members else asked
        ensemble = None
        if request.members:
            ensemble = Ensemble(request.members, request.seed, unobserved.shape, past.spacing)
        km = math.sqrt(math.prod(past.spacing))
        for minutes in (request.leads * step).tolist():
            maps = draw(self.network, scene, minutes / 60, km, rungs, levels)
            members = ensemble and ensemble.advance(minutes, maps, rungs)
            yield _lead(maps, members, thresholds, unobserved, window.quantity)

    def sample(self, example: Example, rng: np.random.Generator) -> tuple[Field, ...]:
        past, step = self._past(example.window)
        future = [_linear(frame, example.window.quantity) for frame in example.future]
        clip = Clip(
            replace(past, spacing=self._spacing), future, step * np.arange(1, len(future) + 1)
        )  # type: ignore[arg-type]
        shape = [
            min(side.stop - side.start, round(_CROP_KM / km))
            for side, km in zip(example.region, self._spacing, strict=True)
        ]
        clip = crop(clip, shape, rng)
        gain = np.float32(example.intensity_range ** rng.uniform(-1, 1))
        arrays = sample(clip.showing([frame * gain for frame in clip.frames]), _POINTS, rng)
        return tuple(arrays[name] for name in SAMPLE)

    def losses(
        self, batch: Sequence[Tensor], terms: Collection[str], thresholds: Sequence[float]
    ) -> dict[str, Tensor]:
        """Proper scores over the whole ladder of levels, since any threshold may be asked for."""
        given = dict(zip(SAMPLE, batch, strict=True))
        rungs = ladder(_working(QUANTITIES[self.scaling.quantity]))[:-1]
        levels = torch.from_numpy(rungs).to(self.device)
        mixture = self.network(given, given["points"], given["hours"])
        chance = chances(mixture, levels).clamp(1e-6, 1 - 1e-6)
        happened = (given["observed"] >= levels[:, None] - _SLACK).to(chance.dtype)
        scores = {"log_score": F.binary_cross_entropy, "brier": F.mse_loss}
        return {
            name: (scores[name](chance, happened, reduction="none") * given["weights"]).mean()  # type: ignore[operator]
            for name in terms
        }


def _working(quantity: Quantity) -> Quantity:
    """Reflectivity is worked on as rain rate."""
    return QUANTITIES["rain_rate"] if quantity.name == "reflectivity" else quantity


def _linear(values: Field, quantity: Quantity) -> Field:
    return rain_from_reflectivity(values) if quantity.name == "reflectivity" else values


def _physical(signal: Field, quantity: Quantity) -> Field:
    """In place. What is fainter than the ladder is nothing."""
    working, flat = _working(quantity), signal.reshape(-1)
    wet = np.flatnonzero(flat >= ladder(working)[0])
    values = from_signal(flat[wet], working)
    values = values if working is quantity else reflectivity_from_rain(values)
    flat[:] = quantity.nothing
    flat[wet] = values.clip(max=quantity.plausible[1])
    return signal


def _lead(
    maps: Maps, members: Field | None, thresholds: Field, unobserved: np.ndarray, quantity: Quantity
) -> Lead:
    """On the input's grid. Nothing is said where neither the place nor its weather was seen."""
    shape = unobserved.shape
    inflow = resize(maps.unseen, shape) > 0.5
    unknown = inflow & unobserved
    field = _physical(resize(maps.signal, shape), quantity)
    # Unseen weather may be given a chance of rain, or rain, but never "no rain".
    field[unknown | (inflow & (field == quantity.nothing))] = np.nan
    probability = np.empty((len(thresholds), *shape), np.float32)
    ceiling = np.where(unknown, np.float32(np.nan), np.float32(1))
    coarse = maps.chances[len(maps.chances) - len(thresholds) :]
    for plane, chance, threshold in zip(probability, coarse, thresholds, strict=True):
        np.multiply(resize(chance, shape), _CHANCE_STEPS, out=plane)
        np.rint(plane, out=plane)
        plane *= np.float32(1 / _CHANCE_STEPS)
        if not quantity.nothing < threshold <= quantity.plausible[1]:
            plane[:] = threshold <= quantity.nothing
        ceiling = np.minimum(plane, ceiling, out=plane)
    for member in () if members is None else members:
        _physical(member, quantity)[unknown] = np.nan
    return Lead(field, probability if len(thresholds) else None, members)
