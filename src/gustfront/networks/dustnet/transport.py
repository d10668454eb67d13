"""Carrying the history downwind."""

import torch
from torch import Tensor

from gustfront.networks.warp import warp


def cell_metric(height: float, width: float) -> Tensor:
    """The `metric` of a north-up grid whose cells have these sides, in metres."""
    return torch.tensor([[1 / width, 0.0], [0.0, -1 / height]])[None, :, :, None, None]


def displacement(east: Tensor, north: Tensor, metric: Tensor, seconds: Tensor) -> Tensor:
    """Pixels along the columns and rows that a `(batch, 1, y, x)` wind covers in a time.

    `metric` is `(batch, 2, 2, y, x)`: columns and rows for each metre east and north.
    """
    return (metric[:, :, 0] * east + metric[:, :, 1] * north) * seconds


def upwind(aod: Tensor, valid: Tensor, per_step: Tensor) -> tuple[Tensor, Tensor]:
    """Every frame moved to one step after the last, and the share of it that was observed.

    Frames are `(batch, time, y, x)`, and 0 where they are not valid.
    """
    batch, frames = aod.shape[:2]
    steps = torch.arange(frames, 0, -1, device=aod.device)[:, None, None, None]
    moved = warp(
        torch.stack([aod, valid], 2).flatten(0, 1), (per_step[:, None] * steps).flatten(0, 1)
    )
    total, share = moved.unflatten(0, (batch, frames)).unbind(2)
    return total / share.clamp(min=1e-3), share
