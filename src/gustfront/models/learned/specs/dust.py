"""DustNet's settings, and the way from windows to its inputs and from its outputs to forecasts."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import cv2
import numpy as np
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor

from gustfront.core.air import derivable, derive, pixels_per_metre
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import Extra, Lead
from gustfront.core.quantities import Quantity
from gustfront.core.tiles import Region
from gustfront.core.weather import LAND_COVER
from gustfront.core.windows import Window
from gustfront.models.gaps import low_confidence
from gustfront.models.haze.model import Haze
from gustfront.models.haze.nowcast import Nowcast
from gustfront.models.learned.devices import forecast_on
from gustfront.models.learned.scaling import Scaling
from gustfront.models.learned.specs.dust_baseline import haze_for
from gustfront.models.learned.specs.dust_parts import PART_LABELS, PHYSICS_LABELS
from gustfront.models.learned.specs.dust_samples import augment, usable
from gustfront.models.learned.tiles import tiles
from gustfront.models.learned.trainable import (
    Architecture,
    Example,
    Exportable,
    Spec,
    TrainableModel,
)
from gustfront.models.protocol import Needs, Request
from gustfront.models.wind_advection import wind_motion
from gustfront.networks.constants import constant
from gustfront.networks.dustnet.correction import Corrected, Correction
from gustfront.networks.dustnet.losses import TERMS, dust_losses, error_losses
from gustfront.networks.dustnet.network import DustNet, Step
from gustfront.networks.dustnet.physics import REQUIRED
from gustfront.networks.dustnet.transport import cell_metric

_Size = Annotated[int, pydantic.Field(ge=1, le=1024)]
_REACH = 16
"""Pixels. Further than this from anything that was seen, the forecast is unknown."""


class DustSpec(Spec):
    """See `gustfront.networks.DustNet`. The defaults are the paper's."""

    loss_terms: ClassVar[Collection[str]] = TERMS

    name: Literal["dustnet"] = "dustnet"
    hidden: _Size = 192
    width: _Size = 64
    lstm: _Size = 128
    tcn: tuple[_Size, ...] = pydantic.Field((64, 128, 256), min_length=1, max_length=6)
    d_model: _Size = 16
    attention_heads: _Size = 4
    layers: int = pydantic.Field(3, ge=1, le=16)
    dropout: float = pydantic.Field(0.15, ge=0, lt=1)
    clay: float = pydantic.Field(5.0, ge=0, le=100)
    physics: bool = True
    source: bool = True
    transport: bool = True
    tail_refiner: bool = True
    missing_refiner: bool = True
    from_haze: bool = False
    """Whether the network corrects the forecast of `haze` and keeps its probabilities."""
    masking: float = pydantic.Field(0.3, ge=0, le=1)
    """The share of training samples in which patches of the history are hidden."""

    @pydantic.model_validator(mode="after")
    def _heads_divide_model(self) -> Self:
        if self.d_model % self.attention_heads:
            raise ValueError(f"{self.attention_heads} heads do not divide d_model {self.d_model}")
        return self

    def resolve(self, quantity: Quantity, companions: Sequence[str]) -> Self:
        if quantity.hazard != "dust":
            raise GustfrontError(f"dustnet forecasts aod, not {quantity.name}")
        inputs = tuple(companions) if self.inputs is None else self.inputs
        if not set(inputs) - {LAND_COVER}:
            log.warning(
                "the input has no weather, so DustNet trains on AOD alone, without its physics"
            )
            return self.model_copy(update={"inputs": (), "physics": False})
        lacking = [name for name in REQUIRED if name not in inputs]
        lacking += [
            a
            for a, b in itertools.permutations(("u100", "v100"))
            if b in inputs and a not in inputs
        ]
        if self.physics and lacking:
            raise GustfrontError(
                f"dustnet's physics needs the weather variables {', '.join(lacking)}, which the "
                "input lacks",
                "add them, or --set network.physics=false",
            )
        if LAND_COVER not in inputs:
            log.warning("the input has no land cover, so every pixel is taken as barren")
        return self.model_copy(update={"inputs": inputs})

    def unused_keys(self, architecture: Architecture, quantity: Quantity) -> dict[str, str]:
        unused = dict.fromkeys(("wrapper", "lags"), "dustnet starts from a baseline of its own")
        unused["shrink"] = "dustnet works on the full grid"
        if not self.physics:
            unused["network.clay"] = "the physics encoder is off"
        return unused

    def fit_scaling(self, frames: Iterable[Field], quantity: Quantity) -> Scaling:
        """Min-max, on the compressed scale."""
        ends = [(np.nanmin(frame), np.nanmax(frame)) for frame in frames if usable(frame)]
        if not ends or np.min(ends) == np.max(ends):
            raise GustfrontError(
                "every training scene is blank or over 80% missing, as at night",
                "give daytime files, or ingest a smaller --bbox",
            )
        low, high = quantity.transform(np.array([np.min(ends), np.max(ends)], np.float32))
        return Scaling(quantity.name, float(low), float(high - low))

    def forecaster(self, architecture: Architecture, scaling: Scaling) -> "DustNetModel":
        return DustNetModel(architecture, scaling, self)


class DustNetModel(TrainableModel):
    network: DustNet

    def __init__(self, architecture: Architecture, scaling: Scaling, spec: DustSpec) -> None:
        super().__init__(architecture, scaling)
        self.spec = spec
        self.given = [name for name in spec.inputs or () if name != LAND_COVER]
        self.fields = (*self.given, *derivable(self.given))
        settings = spec.model_dump(exclude={"name", "inputs", "masking", "from_haze"})
        self.network = DustNet(architecture.history, architecture.leads, self.fields, **settings)
        self.correction = Correction() if spec.from_haze else None
        self.network.span.copy_(torch.tensor([scaling.mean, scaling.mean + scaling.std]))

    def calibrate(self, windows: Iterable[Window]) -> None:
        sums = np.zeros((3, 1 + len(self.fields)))
        for window in windows:
            self.network.seconds.fill_(float(window.step / np.timedelta64(1, "s")))
            weather = derive({name: window.others[name][-1] for name in self.given})
            layers = np.array([window.frames[-1], *map(weather.get, self.fields)], np.float64)
            sums += np.nansum([~np.isnan(layers), layers, layers**2], (2, 3))
        count, total, squares = sums
        for name in itertools.compress(self.fields, count[1:] == 0):
            raise GustfrontError(f"{name} has no value at the training times", "add its files")
        mean = total / count
        spread = np.sqrt((squares / count - mean**2).clip(0)) + 1e-3 * abs(mean) + 1e-6
        self.network.typical.fill_(mean[0])
        self.network.weather_mean.copy_(torch.from_numpy(mean[1:]))
        self.network.weather_std.copy_(torch.from_numpy(spread[1:]))

    def needs(self, step: np.timedelta64, resolution: float | None) -> Needs:
        needs, haze = super().needs(step, resolution), Haze.needs
        needs = replace(needs, explains=True, guidance=tuple(self.given))
        if self.correction is None:
            return needs
        return replace(
            needs,
            probabilistic=True,
            optional=tuple(name for name in haze.optional if name not in needs.inputs),
            guidance=tuple(dict.fromkeys([*needs.guidance, *haze.guidance])),
            fills_gaps=True,
            lookback=haze.lookback,
            margin=haze.margin,
        )

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        if self.correction is None:
            return self._alone(window, request)
        if request.members:
            raise GustfrontError(
                "dustnet gives probabilities but no members", "leave out --members"
            )
        return self._from_haze(window, request, self.correction)

    def _from_haze(
        self, window: Window, request: Request, correction: Correction
    ) -> Iterator[Lead]:
        alone = list(self._alone(window, request))

        def correct(index: int, baseline: Field) -> Field:
            own = np.where(np.isnan(alone[index].field), baseline, alone[index].field)

            def run() -> Tensor:
                fields = (torch.from_numpy(f)[None, None].to(self.device) for f in (baseline, own))
                lead = torch.tensor([float(request.leads[index])], device=self.device)
                return correction(*fields, lead)[0, 0].float().cpu()

            corrected = np.asarray(forecast_on(self.device, run))
            return np.where(np.isnan(alone[index].field), baseline, corrected)

        nowcast = Nowcast(window, wind_motion(window))
        answers = nowcast.leads(request.leads.tolist(), request.thresholds, correct)
        for own, answer in zip(alone, answers, strict=True):
            extras = {**own.extras, **answer.extras}
            if request.explain:  # so that the parts still add up
                last = extras["refinement"]
                extras["refinement"] = replace(last, values=last.values + answer.field - own.field)
            yield replace(answer, extras=extras)

    def _alone(self, window: Window, request: Request) -> Iterator[Lead]:
        wanted = np.rint(request.leads).astype(int) - 1
        shape = window.frames[-1].shape
        labels = PART_LABELS | (PHYSICS_LABELS if self.network.physics else {})
        labels = labels if request.explain else {}
        output = np.zeros((len(wanted), 1 + len(labels), *shape), np.float32)
        for rows, columns, share in tiles(shape, self.architecture.tile):
            if not all(np.isnan(frame[rows, columns]).all() for frame in window.frames):
                layers = self._run(self.inputs(window, (rows, columns)), wanted, request.explain)
                output[..., rows, columns] += layers * share
        never = np.logical_and.reduce([np.isnan(frame) for frame in window.frames])
        distance = cv2.distanceTransform(never.view(np.uint8), cv2.DIST_C, 3)
        unknown = never & ((distance > _REACH) | never.all())
        if "u10" in self.given:  # beyond the edge of the weather
            unknown |= np.isnan(window.others["u10"][-1])
        output[..., unknown] = np.nan
        filled = low_confidence(np.isnan(window.frames[-1]) & ~unknown)
        for field, *layers in output:
            extras = {n: Extra(v, *labels[n]) for n, v in zip(labels, layers, strict=True)}
            yield Lead(field, extras=filled | extras)

    def inputs(self, window: Window, region: Region) -> tuple[Field, ...]:
        """AOD, weather, land and metric for one region, with a slot for each step of history."""
        history = self.architecture.history
        ages = np.arange(history)[::-1]
        # An absent frame is all cloud, under the weather of the frame before it.
        own = np.rint(window.ages)
        slots = (np.searchsorted(-own, -ages, "right") - 1).clip(0)

        def series(frames: Sequence[Field]) -> Field:
            return np.stack([frames[slot][region] for slot in slots])

        aod = series(window.frames)
        aod[own[slots] != ages] = np.nan
        if not self.fields:
            return (aod,)
        weather = derive({name: series(window.others[name]) for name in self.given})
        cover = window.others[LAND_COVER][-1][region] if LAND_COVER in window.others else 0 * aod[0]
        return (
            aod,
            np.stack([weather[name] for name in self.fields], axis=1),
            np.nan_to_num(cover).round(),
            np.array(pixels_per_metre(window.grid)[..., *region]),
        )

    def sample(self, example: Example, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        inputs = self.inputs(example.window, example.region)
        baseline = None if self.correction is None else haze_for(example)
        masking = 0.0 if example.held_out else self.spec.masking
        return augment(example, inputs, self.fields, masking, rng, baseline)

    def losses(
        self, batch: Sequence[Tensor], terms: Collection[str], thresholds: Sequence[float]
    ) -> dict[str, Tensor]:
        target, aod, *others = batch
        baseline = None if self.correction is None else others.pop()
        steps = list(self.network.steps(aod, None, *others))
        every = dust_losses(self.network, steps, target, constant(thresholds, target))
        if self.correction is not None and baseline is not None:
            # The network learns as it would alone, and the correction learns how far to trust it.
            own = torch.cat([step.aod for step in steps], 1).detach().float()
            leads = torch.arange(1.0, len(steps) + 1, device=own.device)
            corrected = self.correction(baseline.nan_to_num(), own, leads)
            known = torch.where(baseline.isnan(), baseline, target)
            for name, value in error_losses(self.network, corrected, known).items():
                every[name] = every[name] + value
        return {name: every[name] for name in terms}

    def exportable(
        self, shape: Sequence[int], resolution: float | None, random: torch.Generator
    ) -> Exportable:
        network, frames = self.network, self.random_frames(shape, 1, random)[:, :, 0]
        inputs = {self.scaling.quantity: 2 * frames, "valid": (frames < 0.9).float()}
        if network.fields:
            side, noise = resolution or 1000.0, self.random_frames(shape, len(self.fields), random)
            mean, spread = network.weather_mean[:, None, None], network.weather_std[:, None, None]
            inputs |= {
                "weather": mean + spread * noise,
                "land": torch.randint(5, (1, *shape), generator=random).float(),
                "metric": cell_metric(side, side).expand(1, 2, 2, *shape).contiguous(),
            }
        # The optimiser, which other networks need for a Conv3d without bias, takes minutes here.
        metadata = {"channels": network.fields, "scaled": False, "from_haze": self.spec.from_haze}
        if self.correction is None:
            return Exportable(network, inputs, metadata, optimize=False)
        inputs["baseline"] = 2 * torch.rand(1, self.architecture.leads, *shape, generator=random)
        return Exportable(Corrected(network, self.correction), inputs, metadata, optimize=False)

    def _run(self, inputs: Sequence[Field], wanted: NDArray[np.intp], explain: bool) -> Field:
        """`(lead, layer, y, x)`: the AOD, and then what explains it."""

        def run() -> Tensor:
            aod, *others = (torch.from_numpy(array)[None].to(self.device) for array in inputs)
            steps = list(itertools.islice(self.network.steps(aod, None, *others), wanted.max() + 1))
            layers = torch.cat([step.aod for step in steps])
            return (torch.cat([layers, *_reasons(steps)], 1) if explain else layers).float().cpu()

        return np.asarray(forecast_on(self.device, run))[wanted]


def _reasons(steps: Sequence[Step]) -> Iterator[Tensor]:
    """The parts, added up since the reference time, and the physics channels of each step."""
    parts = torch.cat([step.parts for step in steps])
    # A later step starts from the forecast before it, which the earlier parts account for.
    # Whatever its background and memory change in that counts as memory.
    parts[1:, 1] += parts[1:, 0] - torch.cat([step.aod for step in steps])[:-1, 0]
    parts[1:, 0] = 0
    yield parts.cumsum(0)
    if (physics := steps[0].physics) is not None:
        yield torch.cat([physics.channels(step.quality.latest) for step in steps])
