"""The physics encoder: weather and land cover to emission, deposition and eight summaries."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.dustnet import surface
from gustfront.networks.dustnet.layers import stack

REQUIRED = ("u10", "v10", "t2m", "skt", "swvl1", "blh")
"""The weather that the encoder cannot do without."""

CHANNELS = (
    "friction_ratio",
    "threshold_margin",
    "emission_gate",
    "event_gate",
    "source_support",
    "transport_support",
    "event_flux",
    "drag_partition",
)

# Table A1's start, least and greatest values for barren land, grass and shrub, crops, forest and
# towns, and water and ice.
_BOUNDS = {
    "threshold": (
        (0.10, 0.12, 0.15, 0.20, 0.35),
        (0.01, 0.01, 0.01, 0.01, 0.05),
        (0.60, 0.60, 0.70, 0.80, 1.20),
    ),
    "roughness": (
        (0.010, 0.050, 0.100, 0.050, 0.001),
        (0.001, 0.001, 0.005, 0.010, 5e-5),
        (0.50, 0.50, 1.00, 0.30, 0.01),
    ),
    "erodibility": (
        (0.900, 0.400, 0.200, 0.010, 0.005),
        (0.0, 0.0, 0.0, 0.0, 0.0),
        (1.00, 0.80, 0.60, 0.20, 0.05),
    ),
    "residual": ((0.0,) * 5, (-0.7,) * 5, (0.7,) * 5),  # of the threshold's logarithm
}
_WATER = 4
_YIELD = 2e-4
"""AOD for each kg of sand that crosses a metre, before the learned scale."""


class Bounded(nn.Module):
    """Learned values that cannot leave their bounds."""

    low: Tensor
    high: Tensor
    start: Tensor

    def __init__(self, *start_low_high: tuple[float, ...]) -> None:
        super().__init__()
        for name, values in zip(("start", "low", "high"), start_low_high, strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.shift = nn.Parameter(torch.zeros_like(self.start))

    def forward(self) -> Tensor:
        share = (self.start - self.low) / (self.high - self.low)
        return torch.lerp(self.low, self.high, torch.sigmoid(torch.logit(share) + self.shift))


class Physics(NamedTuple):
    """Each is `(batch, 1, y, x)`."""

    friction_ratio: Tensor
    threshold_margin: Tensor
    """m/s"""
    emission_gate: Tensor
    event_gate: Tensor
    """The chance that a gust passes the threshold."""
    source_support: Tensor
    transport_gate: Tensor
    event_flux: Tensor
    """AOD per step: `emission`, and what intermittent events add."""
    drag_partition: Tensor
    emission: Tensor
    """AOD per step, by the mean wind."""
    deposition: Tensor
    """The share of the dust that settles in a step."""

    def channels(self, aod: Tensor) -> Tensor:
        """The eight `CHANNELS`. Transport needs dust as well as wind."""
        support = self.transport_gate * torch.tanh(aod.clamp(min=0))
        return stack(*self[:5], support, self.event_flux, self.drag_partition)


class PhysicsEncoder(nn.Module):
    """Args: clay: The soil's clay content in percent."""

    def __init__(self, clay: float = 5.0) -> None:
        super().__init__()
        self.clay = clay
        self.land = nn.ModuleDict({name: Bounded(*rows) for name, rows in _BOUNDS.items()})
        self.log_emission = nn.Parameter(torch.zeros(()))
        self.log_deposition = nn.Parameter(torch.zeros(()))
        self.log_proxies = nn.Parameter(torch.full((4, 1, 1), -2.0))

    def forward(self, weather: Mapping[str, Tensor], land: Tensor, seconds: Tensor) -> Physics:
        """From `(batch, time, y, x)` weather and `(batch, y, x)` classes, for a step's length."""
        now = {name: field[:, -1:] for name, field in weather.items()}
        classes = land[..., None] == torch.arange(_WATER + 1, device=land.device)
        table = torch.stack([values() for values in self.land.values()], 1)
        per_pixel = (classes.to(table.dtype) @ table).movedim(-1, 1).contiguous()
        dry, roughness, erodibility, residual = per_pixel.chunk(4, 1)
        soil = (land != _WATER)[:, None]

        wind = surface.speed(now["u10"], now["v10"])
        zeta = surface.stability(wind, now["t2m"], now["skt"], roughness)
        friction = surface.friction_velocity(wind, zeta, roughness)
        partition = surface.drag_partition(roughness)
        wetness = surface.moisture_factor(now["swvl1"], self.clay)
        threshold = dry * residual.exp() * wetness / partition
        margin = friction - threshold
        gate = torch.sigmoid(margin / 0.05) * soil
        density = now["sp"] / (287.05 * now["t2m"]) if "sp" in now else 1.2
        supply = erodibility * soil * _YIELD * seconds * self.log_emission.exp()
        emission = supply * gate * surface.saltation(friction, threshold, density)

        depth = now["blh"].clamp(min=100)
        spread = surface.turbulence(friction, zeta, depth) * friction / wind
        chance = torch.sigmoid(1.702 * margin / (spread + 1e-3)) * soil  # the normal distribution
        aloft = surface.speed(now["u100"], now["v100"]) if "u100" in now else wind
        boost = (self.log_proxies.exp() * _proxies(weather, wind, aloft, zeta, depth)).sum(1, True)
        gusts = surface.saltation(friction + spread, threshold, density)
        rate = self.log_deposition.exp() * surface.deposition_velocity(friction) / depth
        return Physics(
            friction_ratio=friction / threshold,
            threshold_margin=margin,
            emission_gate=gate,
            event_gate=chance,
            source_support=erodibility * soil / wetness,
            transport_gate=torch.tanh(aloft / 8),
            event_flux=emission + supply * chance * boost * gusts,
            drag_partition=partition,
            emission=emission,
            deposition=1 - torch.exp(-rate * seconds),
        )

    def departure(self) -> Tensor:
        """How far the parameters have moved from their published values."""
        return (
            torch.cat([values.get_parameter("shift") for values in self.land.values()])
            .square()
            .mean()
        )


def _proxies(
    weather: Mapping[str, Tensor], wind: Tensor, aloft: Tensor, zeta: Tensor, depth: Tensor
) -> Tensor:
    """From 0 to 1: momentum from 100 m, release of a low-level jet, gust front, thermal lifting."""
    now = {name: field[:, -1:] for name, field in weather.items()}
    mixing = torch.sigmoid(-4 * zeta)
    if "richardson" in now:  # turbulence dies above 0.25
        mixing = (mixing + torch.sigmoid(8 * (0.25 - now["richardson"]))) / 2
    excess = F.relu(aloft - wind)
    # A night's jet reaches the ground when the morning's boundary layer grows into it.
    jet = weather["jet"].amax(1, keepdim=True) if "jet" in weather else excess
    growth = F.relu(now["blh"] - weather["blh"][:, :1]) / 500
    before = surface.speed(weather["u10"][:, :1], weather["v10"][:, :1])
    proxies = (
        mixing * (excess / 5 + 10 * now.get("shear", torch.zeros_like(wind))),
        jet / 5 * growth,
        F.relu(wind - before) / 3,
        F.relu(now["skt"] - now["t2m"]) / 10 * depth / 2000,
    )
    return torch.cat(proxies, 1).tanh()
