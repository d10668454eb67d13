"""DustNet: one step from its parts, and the recursion."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gustfront.networks.constants import constant
from gustfront.networks.dustnet import heads
from gustfront.networks.dustnet.backbone import Backbone, LstmBranch, TcnBranch, TransformerBranch
from gustfront.networks.dustnet.layers import (
    asinh,
    blur,
    compress,
    enlarge,
    increment,
    shrink,
    stack,
)
from gustfront.networks.dustnet.observation import ObservationEncoder
from gustfront.networks.dustnet.physics import CHANNELS, REQUIRED, Physics, PhysicsEncoder
from gustfront.networks.dustnet.quality import QUALITY_CHANNELS, Quality, assess
from gustfront.networks.dustnet.refiners import Kind, Refiner
from gustfront.networks.dustnet.transport import cell_metric, displacement, upwind

FIELDS = (
    *REQUIRED,
    *("u100", "v100", "sp", "tcwv", "tcc", "ssrd", "stl1"),
    *("shear", "stability", "richardson", "jet"),
)
"""The paper's weather channels."""
PARTS = ("background", "memory", "source", "transport", "deposition", "refinement")
MAX_AOD = 10.0
_PAPER_CELL = (16_200.0, 20_400.0)


class Step(NamedTuple):
    """One lead. Maps are `(batch, 1, y, x)`."""

    aod: Tensor
    parts: Tensor
    """`PARTS` along the channels. They add up to `aod`."""
    quality: Quality
    carried: Tensor
    """The latest AOD, moved by one step."""
    physics: Physics | None


class DustNet(nn.Module):
    """The physics-informed LSTM-TCN-Transformer for dust. The defaults are the paper's sizes.

    Args:
        fields: Names of the weather channels, in order. With none it runs on AOD alone.
        hidden: Channels of the backbone, which works on cells of 4 x 4 pixels.
        width: Channels of the source and transport streams, at full resolution.
        clay: The soil's clay content in percent.
        physics, source, transport, tail_refiner, missing_refiner: False leaves that part out.
    """

    span: Tensor
    """The least and greatest compressed AOD in training."""
    typical: Tensor
    """The mean AOD in training."""
    weather_mean: Tensor
    weather_std: Tensor
    seconds: Tensor
    """The length of a step."""

    def __init__(
        self,
        frames_in: int = 8,
        frames_out: int = 4,
        fields: Sequence[str] = FIELDS,
        *,
        hidden: int = 192,
        width: int = 64,
        lstm: int = 128,
        tcn: Sequence[int] = (64, 128, 256),
        d_model: int = 16,
        attention_heads: int = 4,
        layers: int = 3,
        dropout: float = 0.15,
        clay: float = 5.0,
        physics: bool = True,
        source: bool = True,
        transport: bool = True,
        tail_refiner: bool = True,
        missing_refiner: bool = True,
    ) -> None:
        super().__init__()
        physics = physics and bool(fields)
        if physics and (lacking := [name for name in REQUIRED if name not in fields]):
            raise ValueError(f"the physics encoder needs {', '.join(lacking)}")
        self.frames_in, self.frames_out, self.fields = frames_in, frames_out, tuple(fields)
        statistics = {
            "span": compress(torch.tensor([0.0, 5.0])),
            "typical": torch.tensor(0.3),
            "weather_mean": torch.tensor([_USUAL.get(name, (0.0, 5.0))[0] for name in fields]),
            "weather_std": torch.tensor([_USUAL.get(name, (0.0, 5.0))[1] for name in fields]),
            "seconds": torch.tensor(900.0),
        }
        for name, values in statistics.items():
            self.register_buffer(name, values)

        self.observation = ObservationEncoder(width, hidden)
        self.weather = nn.Linear(len(fields), hidden) if fields else None
        self.physics = PhysicsEncoder(clay) if physics else None
        local = QUALITY_CHANNELS + len(CHANNELS) * physics + 5 * bool(fields and not physics)
        branches = {
            "lstm": LstmBranch(hidden, lstm),
            "tcn": TcnBranch(hidden, tcn),
            "transformer": TransformerBranch(
                hidden, d_model, attention_heads, layers, frames_in, dropout
            ),
        }
        self.backbone = Backbone(branches, hidden, local + len(fields), dropout)
        self.descend = nn.Conv2d(hidden, width, 1)
        self.detail = nn.Conv2d(local + 3 + frames_in, width, 1)
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        self.background = heads.Background(hidden)
        self.memory = heads.Memory(width)
        self.source = heads.SourceStream(width) if source else None
        self.transport = (
            heads.TransportStream(hidden, width, frames_in, physics) if transport else None
        )
        self.blend = heads.PersistenceBlend(width)
        kinds: dict[Kind, bool] = {
            "tail": tail_refiner,
            "full_resolution": True,
            "missing": missing_refiner,
        }
        self.refiners = nn.ModuleDict({k: Refiner(k, width) for k, on in kinds.items() if on})

    def forward(
        self,
        aod: Tensor,
        valid: Tensor | None = None,
        weather: Tensor | None = None,
        land: Tensor | None = None,
        metric: Tensor | None = None,
    ) -> Tensor:
        """AOD at each lead, `(batch, lead, 1, y, x)`. Every input is in physical units.

        Args:
            aod: `(batch, time, y, x)`, row 0 north.
            valid: Like `aod`, and 0 where it is to be ignored. NaN is always ignored.
            weather: `(batch, time, field, y, x)`. Its last frame holds through the forecast,
                and NaN stands for the mean in training.
            land: `(batch, y, x)` classes: 0 barren (the default), 1 grass and shrub, 2 crops,
                3 forest and towns, 4 water and ice.
            metric: `(batch, 2, 2, y, x)`, or what broadcasts to it: the columns and rows in a
                metre east and north. See `cell_metric`. The default is the paper's grid.
        """
        return torch.stack([step.aod for step in self.steps(aod, valid, weather, land, metric)], 1)

    def steps(
        self,
        aod: Tensor,
        valid: Tensor | None = None,
        weather: Tensor | None = None,
        land: Tensor | None = None,
        metric: Tensor | None = None,
    ) -> Iterator[Step]:
        """As `forward`, lead by lead and with the reasons. Each forecast joins the history."""
        if aod.ndim != 4 or aod.shape[1] != self.frames_in:
            raise ValueError(f"expected (batch, {self.frames_in}, y, x), got {tuple(aod.shape)}")
        if (0 if weather is None else weather.shape[2]) != len(self.fields):
            raise ValueError(f"expected the weather channels {self.fields}")
        known = ~aod.isnan() if valid is None else (valid > 0) & ~aod.isnan()
        aod, valid = torch.where(known, aod, 0), known.to(aod.dtype)
        land = torch.zeros_like(aod[:, 0]) if land is None else land
        cells = self._encode(aod, valid)
        physics, held, ambient = None, None, []
        wind = torch.zeros_like(aod[:, :1])
        if weather is not None and self.weather is not None:
            weather = torch.where(weather.isnan(), self.weather_mean[:, None, None], weather)
            coarse = shrink(weather.flatten(0, 1)).unflatten(0, weather.shape[:2]).movedim(2, -1)
            coarse = ((coarse - self.weather_mean) / self.weather_std).clamp(-6, 6)
            tokens = self.weather(coarse)
            cells, held, ambient = cells + tokens, tokens[:, -1:], [coarse[:, -1].movedim(-1, 1)]
            fields = dict(zip(self.fields, weather.unbind(2), strict=True))
            if self.physics is not None:
                physics = self.physics(fields, land, self.seconds)
            if self.physics is not None and self.transport is not None:
                level = "100" if "u100" in fields else "10"
                east, north = self.transport.aloft(*(fields[uv + level][:, -1:] for uv in "uv"))
                metric = cell_metric(*_PAPER_CELL).to(aod) if metric is None else metric
                wind = displacement(east, north, metric, self.seconds)
        for lead in range(self.frames_out):
            quality = assess(aod, valid, self.typical)
            local = quality.channels()
            if physics is not None:
                local = stack(local, _as_features(physics.channels(quality.latest)))
            elif self.fields:  # without the encoder, land cover is an ordinary input too
                classes = torch.arange(5, device=land.device)[:, None, None]
                local = stack(local, (land[:, None] == classes).to(local.dtype))
            context = self.backbone(cells, stack(shrink(local), *ambient), lead)
            step = self._decode(context, local, aod, valid, wind, quality, physics)
            yield step
            if lead + 1 < self.frames_out:
                everywhere = torch.ones_like(step.aod)
                newest = self._encode(step.aod, everywhere)
                cells = torch.cat([cells[:, 1:], newest if held is None else newest + held], 1)
                aod = torch.cat([aod[:, 1:], step.aod], 1)
                valid = torch.cat([valid[:, 1:], everywhere], 1)

    def scale(self, aod: Tensor) -> Tensor:
        """The scale of the inputs and of the loss: the training data runs from 0 to 1."""
        return (compress(aod) - self.span[0]) / (self.span[1] - self.span[0])

    def _encode(self, aod: Tensor, valid: Tensor) -> Tensor:
        frames = (maps.flatten(0, 1)[:, None] for maps in (4 * self.scale(aod) - 1, valid))
        return self.observation(*frames).movedim(1, -1).unflatten(0, aod.shape[:2])

    def _decode(
        self,
        context: Tensor,
        local: Tensor,
        aod: Tensor,
        valid: Tensor,
        wind: Tensor,
        quality: Quality,
        physics: Physics | None,
    ) -> Step:
        latest, nothing = quality.latest, torch.zeros_like(quality.latest)
        moved, share, carried = aod, valid, latest
        if self.transport is not None:
            moved, share = upwind(aod, valid, wind + self.transport.steer(context, latest))
            carried = self.transport.blend(moved, share, latest, 0.0)
        # Differences along the path of the air show growth, decay and noise.
        signs = [(moved - carried) * share, carried - latest, latest - blur(latest)]
        changes = torch.cat([*signs, quality.mean - latest], 1) / increment(carried)
        features = self.detail(stack(local, changes.clamp(-8, 8)))
        features = features.add_(enlarge(self.descend(context), latest)).relu_()
        features = features + self.mix(features).relu_()

        parts = [
            self.background(context, quality),
            self.memory(features, quality),
            nothing if self.source is None else self.source(features, physics),
            nothing if self.transport is None else self.transport(features, moved, share, latest),
            nothing if physics is None else -physics.deposition * carried.clamp(min=0),
        ]
        total = torch.cat(parts, 1).sum(1, keepdim=True)
        result = self.blend(features, total, quality)
        for refiner in self.refiners.values():
            result = refiner(features, result, quality)
        result = result.clamp(0.0, MAX_AOD)
        return Step(result, torch.cat([*parts, result - total], 1), quality, carried, physics)


def _as_features(channels: Tensor) -> Tensor:
    """Physics channels on the scale of features: the flux is small, and the ratio can be large."""
    gains = constant([1.0, 3.0, 1.0, 1.0, 2.0, 1.0, 20.0, 1.0], channels)
    return asinh(channels * gains[:, None, None])


_USUAL = {
    "t2m": (288.0, 12.0),
    "skt": (290.0, 15.0),
    "stl1": (290.0, 12.0),
    "swvl1": (0.1, 0.1),
    "blh": (1000.0, 900.0),
    "sp": (90_000.0, 9000.0),
    "tcwv": (15.0, 10.0),
    "tcc": (0.4, 0.4),
    "ssrd": (300.0, 300.0),
    "shear": (0.02, 0.02),
    "stability": (0.0, 0.02),
}
"""Mean and spread of the weather, until training measures them."""
