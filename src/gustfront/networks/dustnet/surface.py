"""Formulas of the surface layer and of saltation, in SI units."""

import math

import torch
from torch import Tensor

GRAVITY = 9.81
HEIGHT = 10.0
"""Of the surface wind."""
CALM = 0.5
"""The least wind speed: the formulas divide by it."""
_SMOOTH = 1e-4
"""Roughness length of bare, smooth sand."""


def speed(east: Tensor, north: Tensor) -> Tensor:
    return (east**2 + north**2).clamp(min=CALM**2).sqrt()


def stability(wind: Tensor, air: Tensor, skin: Tensor, roughness: Tensor) -> Tensor:
    """Monin-Obukhov's z/L, from the bulk Richardson number."""
    richardson = GRAVITY * HEIGHT * (air - skin) / (air * wind**2)
    zeta = richardson * torch.log(HEIGHT / roughness) / (1 - 5 * richardson.clamp(0.0, 0.19))
    return zeta.clamp(-100, 2)


def friction_velocity(wind: Tensor, zeta: Tensor, roughness: Tensor) -> Tensor:
    x = (1 - 16 * zeta.clamp(max=0)) ** 0.25
    unstable = 2 * torch.log((1 + x) / 2) + torch.log((1 + x**2) / 2) - 2 * x.atan() + math.pi / 2
    psi = torch.where(zeta < 0, unstable, -5 * zeta)
    neutral = torch.log(HEIGHT / roughness)
    return 0.4 * wind / torch.maximum(neutral - psi, 0.25 * neutral)


def moisture_factor(soil_water: Tensor, clay: float) -> Tensor:
    """How much wet soil raises the threshold (Fecan). Water is by volume, clay in percent."""
    excess = 100 * soil_water * 1000 / 1500 - (0.17 * clay + 0.0014 * clay**2)
    return torch.sqrt(1 + 1.21 * excess.clamp(min=1e-9) ** 0.68)


def drag_partition(roughness: Tensor) -> Tensor:
    """The share of the friction velocity that reaches the soil between roughness elements."""
    share = 1 - torch.log(roughness / _SMOOTH) / math.log(0.7 * (HEIGHT / _SMOOTH) ** 0.8)
    return share.clamp(0.05, 1.0)


def saltation(friction: Tensor, threshold: Tensor, density: Tensor | float) -> Tensor:
    """White's horizontal flux of sand, in kg per metre and second."""
    ratio = (threshold / friction).clamp(max=1)
    return 2.61 * density / GRAVITY * friction**3 * (1 - ratio) * (1 + ratio) ** 2


def turbulence(friction: Tensor, zeta: Tensor, depth: Tensor) -> Tensor:
    """The standard deviation of the wind under a boundary layer of this depth."""
    return friction * (12 + 0.5 * (-zeta * depth / HEIGHT).clamp(min=0)) ** (1 / 3)


def deposition_velocity(friction: Tensor) -> Tensor:
    """Stokes settling of 4 um quartz in air, plus turbulent capture."""
    settling = 2650 * GRAVITY * 4e-6**2 / (18 * 1.8e-5)
    return settling + 0.01 * friction
