"""Networks start from a baseline: they predict a change to the last frame, at first none.

With the moving wrapper they do so in the frame that moves with the weather. History is carried
forward to the reference time, so the network sees growth and decay and no motion; its output is
then carried on to each lead. Training carries the targets back instead, so a crop needs no
margin and no gradient passes through a warp.

With the breeze wrapper, the change is added to that model's forecast, and moves its distribution.
"""

import itertools
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.core.tiles import Region, whole
from gustfront.core.windows import Window
from gustfront.models.baselines import motion_of
from gustfront.models.gaps import latest_valid, low_confidence
from gustfront.models.learned.aligning import align, random_flip, regular, value_and_mask
from gustfront.models.learned.breeze_baseline import BreezeBaseline
from gustfront.models.learned.devices import forecast_on
from gustfront.models.learned.scaling import Scaling
from gustfront.models.learned.tiles import Tile, tiles
from gustfront.models.learned.trainable import (
    Architecture,
    Example,
    Exportable,
    Spec,
    TrainableModel,
)
from gustfront.models.protocol import Request
from gustfront.motion import Motion
from gustfront.networks.constants import constant
from gustfront.networks.losses import LOSSES, Scale

_BLURS = (3, 5, 9, 15)
"""Widths of the box filters, each applied on top of those before."""
_FAINT_ECHO, _FULL_ECHO = 10.0, 70.0
"""In dBZ. As a companion, radar is scaled as in the wind paper."""


class WrappedSpec(Spec):
    """Of a network from `(batch, history, channel, y, x)` to `(batch, leads, 1, y, x)`."""

    any_hazard: ClassVar[bool] = True
    """Whether it reads whatever companions the data has, and starts from filled cloud gaps."""

    @property
    def channels(self) -> int:
        """Each frame's scaled value, whether it was observed, and then its companions."""
        return 2 + len(self.inputs or ())

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "inputs"})

    def resolve(self, quantity: Quantity, companions: Sequence[str]) -> Self:
        # Beside wind, rain rate is only reflectivity again.
        present = tuple(name for name in companions if self.any_hazard and name != "rain_rate")
        return self.model_copy(update={"inputs": present if self.inputs is None else self.inputs})

    def unused_keys(self, architecture: Architecture, quantity: Quantity) -> dict[str, str]:
        unused = {}
        if architecture.wrapper == "none":
            unused["lags"] = "there is no wrapper to mix in the earlier frames"
        if quantity.nothing != 0:
            unused["intensity_range"] = f"{quantity.name} cannot be multiplied by a factor"
        return unused

    @abstractmethod
    def build(self, history: int, leads: int) -> nn.Module: ...

    def forecaster(self, architecture: Architecture, scaling: Scaling) -> "WrappedModel":
        fills = self.any_hazard and QUANTITIES[scaling.quantity].has_gaps
        network = self.build(architecture.history, architecture.leads)
        return (GapFillingModel if fills else WrappedModel)(architecture, scaling, network)


class WrappedModel(TrainableModel):
    """`(batch, history, channel, y, x)` to `(batch, leads, y, x)`, both scaled."""

    companion_scales: Tensor

    def __init__(self, architecture: Architecture, scaling: Scaling, network: nn.Module) -> None:
        super().__init__(architecture, scaling)
        self.network, leads = network, architecture.leads
        # Each lead's change mixes the network's outputs and the smoothings. Starting the mix at
        # zero silences any network, whatever its last layer is.
        wrapped = architecture.wrapper != "none"
        changes = leads + len(_BLURS) + architecture.lags * (2 * architecture.history + 1)
        self.gain = nn.Parameter(torch.zeros(leads, changes)) if wrapped else None
        self.breeze = BreezeBaseline() if architecture.wrapper == "breeze" else None
        self.inputs = architecture.network.inputs or ()
        # The centre and spread of each companion.
        scales = torch.tensor([0.0, _FULL_ECHO]).repeat(len(self.inputs), 1)
        self.register_buffer("companion_scales", scales, persistent=bool(self.inputs))

    def calibrate(self, windows: Iterable[Window]) -> None:
        fitted = [name for name in self.inputs if name != "reflectivity"]
        if not fitted:
            return  # before any window is read
        samples = [[w.others[name][-1][::3, ::3] for name in fitted] for w in windows]
        for name, frames in zip(fitted, zip(*samples, strict=True), strict=True):
            values = torch.from_numpy(np.concatenate(frames, axis=None))
            spread, centre = torch.std_mean(values[~values.isnan()])
            scales = torch.stack([centre, spread if spread > 0 else torch.ones(())])
            self.companion_scales[self.inputs.index(name)] = scales.nan_to_num()

    def forward(self, x: Tensor) -> Tensor:
        output = self.run_network(self.network_input(x))[:, :, 0]
        if self.gain is None:
            return output
        last = x[:, -1:, 0]
        lags = _lags(x[:, :, 0], x[:, -1:, 1]) if self.architecture.lags else []
        changes = torch.cat([output, *_smoothings(last), *lags], dim=1)
        return last + (self.gain @ changes.flatten(2)).view(output.shape)

    def run_network(self, x: Tensor) -> Tensor:
        return self.network(x)

    def network_input(self, x: Tensor) -> Tensor:
        """With the companions, which come in physical units, scaled too."""
        if not self.inputs:
            return x
        centre, spread = self.companion_scales.T[..., None, None]
        return torch.cat([x[:, :, :2], ((x[:, :, 2:] - centre) / spread).nan_to_num()], dim=2)

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        motion = motion_of(window) if self.architecture.wrapper == "moving" else None
        last, quantity = window.frames[-1], window.quantity
        aligned = self._aligned(window, motion, whole(last.shape))
        wanted = np.rint(request.leads).astype(int) - 1

        output = np.zeros((len(wanted), *aligned[0].shape[1:]), np.float32)
        for rows, columns, share in self.tiles(output.shape[1:]):
            frames = [each[:, rows, columns] for each in aligned]
            x = self._input(frames, window)
            # A dry tile stays dry, and most of a continent is dry.
            empty = motion is not None and not (frames[0] > quantity.nothing).any()
            tile = x[-1, 0] if empty else self._run(x)[wanted]
            output[:, rows, columns] += (tile - x[-1, 0] if self.breeze else tile) * share

        if self.breeze:
            changes = np.stack([_resized(each, last.shape) for each in output]) * self.scaling.std
            yield from self.breeze.nowcast(window, request.leads[-1]).leads(request, changes)
            return

        paths = motion.trace(-request.leads) if motion else itertools.repeat(None)
        unobserved, clear = np.isnan(last), last == quantity.nothing
        for scaled, path in zip(output, paths, strict=False):
            field = self.scaling.invert(_resized(scaled, last.shape))
            field[clear & (field < quantity.levels[0])] = (
                quantity.nothing
            )  # no drizzle in dry areas
            field[unobserved] = np.nan
            yield Lead(path.fetch(field) if path else field)

    def tiles(self, shape: Sequence[int]) -> list[Tile]:
        return tiles(shape, self.architecture.tile)

    def sample(self, example: Example, rng: np.random.Generator) -> tuple[Field, ...]:
        """The input, and the `(leads, y, x)` target, which is NaN where it does not count.

        With the breeze wrapper, that model's change to the last frame comes third.
        """
        window, future, region = example.window, example.future, example.region
        motion = example.motion() if self.architecture.wrapper == "moving" else None
        past, *others = self._aligned(window, motion, region)
        # Nearest, since interpolation would wear down the peaks that are to be learned.
        y = self._shrunk(align(future, range(1, len(future) + 1), motion, region, nearest=True))
        added = []
        if self.breeze:
            stride = 2 if self.architecture.shrink == 1 else 1
            added = [self._shrunk(self.breeze.change(window, region, len(future), stride))]
            y[np.isnan(added[0])] = np.nan
        if window.quantity.nothing == 0:  # decibels do not scale by a factor
            factor = np.float32(example.intensity_range ** rng.uniform(-1, 1))
            past, y, added = past * factor, y * factor, [each * factor for each in added]
        x, y = self._input([past, *others], window), self.scaling.apply(y)
        y[:, np.isnan(past[0])] = np.nan  # no forecast is made there
        arrays = [x, y, *(np.nan_to_num(each) / np.float32(self.scaling.std) for each in added)]
        return tuple(
            map(np.ascontiguousarray, random_flip(arrays, rng) if example.flips else arrays)
        )

    def losses(
        self, batch: Sequence[Tensor], terms: Collection[str], thresholds: Sequence[float]
    ) -> dict[str, Tensor]:
        x, target, *added = batch
        prediction, scaling = sum(added, self(x).float()), self.scaling
        levels = constant(scaling.apply(np.array(thresholds, np.float32)), target)
        quantity = QUANTITIES[scaling.quantity]
        as_wind = QUANTITIES["wind_speed"].thresholds[-1] / quantity.thresholds[-1]
        scale = Scale(levels, scaling.mean, scaling.std, quantity.knee, as_wind)
        return {name: LOSSES[name](prediction, target, scale) for name in terms}

    def exportable(
        self, shape: Sequence[int], resolution: float | None, random: torch.Generator
    ) -> Exportable:
        frames = self.random_frames(shape, 1, random)
        centre, spread = self.companion_scales.T[..., None, None]
        others = centre + spread * self.random_frames(shape, len(self.inputs), random)
        x = torch.cat([frames, (frames < 0.9).float(), others], 2)
        channels = [self.scaling.quantity, "observed", *self.inputs]
        return Exportable(self, {"frames": x}, {"channels": channels, "scaled": True})

    def _aligned(self, window: Window, motion: Motion | None, region: Region) -> list[Field]:
        """The quantity and then each companion, newest frame first."""
        sequences = (window.frames, *(window.others[name] for name in self.inputs))
        offsets = -window.ages[::-1]
        return [self._shrunk(align(each[::-1], offsets, motion, region)) for each in sequences]

    def _shrunk(self, frames: Field) -> Field:
        if self.architecture.shrink == 1:
            return frames
        shape = [max(round(side / self.architecture.shrink), 2) for side in frames.shape[1:]]
        return np.stack([_resized(frame, shape) for frame in frames])

    def _input(self, aligned: Sequence[Field], window: Window) -> Field:
        ages, history = window.ages[::-1], self.architecture.history
        own, *others = aligned
        x = value_and_mask(own, ages, history, self.scaling)
        if not others:
            return x
        others = [
            np.where(frames >= _FAINT_ECHO, frames, 0) if name == "reflectivity" else frames
            for name, frames in zip(self.inputs, others, strict=True)
        ]
        return np.concatenate([x, regular(np.stack(others, axis=1), ages, history)], axis=1)

    def _run(self, x: Field) -> Field:
        def run() -> Tensor:
            return self(torch.from_numpy(x)[None].to(self.device))[0].float().cpu()

        return np.asarray(forecast_on(self.device, run))


class GapFillingModel(WrappedModel):
    """Starts from each pixel's latest valid value, as persistence does, so gaps get a forecast."""

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        filled, hidden = _filled(window), np.isnan(window.frames[-1]).astype(np.float32)
        masks: Iterable[Field] = itertools.repeat(hidden)
        if self.architecture.wrapper == "moving":
            masks = motion_of(filled).advect(hidden, request.leads)
        for lead, mask in zip(super().predict(filled, request), masks, strict=False):
            yield replace(lead, extras=low_confidence((mask > 0.5) & ~np.isnan(lead.field)))

    def sample(self, example: Example, rng: np.random.Generator) -> tuple[Field, ...]:
        return super().sample(replace(example, window=_filled(example.window)), rng)


def _filled(window: Window) -> Window:
    return replace(window, frames=[*window.frames[:-1], latest_valid(window.frames[::-1]).field])


def _resized(field: Field, shape: Sequence[int]) -> Field:
    """Bilinear, as in the wind paper."""
    return field if field.shape == tuple(shape) else np.asarray(cv2.resize(field, shape[::-1]))


def _lags(frames: Tensor, observed: Tensor) -> list[Tensor]:
    """The terms of an autoregression on each place's past and on its region's.

    The region's mean tells a change of weather from one station's gustiness.
    """
    last = frames[:, -1:]
    region = (frames * observed).sum((2, 3), True) / observed.sum((2, 3), True).clamp_min(1)
    own = frames - region
    shared = torch.cat([region[:, :-1] - region[:, -1:], region[:, -1:]], dim=1)
    return [own[:, :-1] - own[:, -1:], own[:, -1:], shared.expand_as(frames), torch.ones_like(last)]


def _smoothings(last: Tensor) -> Iterator[Tensor]:
    """What blurring would change, at growing scales.

    Small features decay first, and a network is slow to learn to cancel them exactly.
    """
    blurred = last
    for k in _BLURS:
        padded = F.pad(blurred, (k // 2,) * 4, "replicate")
        taps = last.new_full((1, 1, k, 1), 1 / k)
        blurred = F.conv2d(F.conv2d(padded, taps), taps.mT)
        yield 3 * (blurred - last)  # scaled to the size of a network's outputs
