"""What the masks say about how far the history can be trusted."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gustfront.networks.dustnet.layers import STRIDE, blur, compress, enlarge, shrink, stack

QUALITY_CHANNELS = 6


class Quality(NamedTuple):
    """Each is `(batch, 1, y, x)`. All but the AODs run from 0 to 1."""

    latest: Tensor
    """The latest valid AOD, or that of the surroundings where there is none."""
    mean: Tensor
    """The mean of the valid AODs, or else `latest`."""
    age: Tensor
    """Of the latest valid AOD, as a share of the history; 1 where there is none."""
    fraction: Tensor
    """The share of frames in which the pixel is valid."""
    coverage: Tensor
    """The share of the surroundings that is valid in the last frame."""
    confidence: Tensor
    pressure: Tensor
    """Missing pressure: high where both the pixel and its surroundings have long been hidden."""

    def channels(self) -> Tensor:
        return stack(compress(self.latest), *self[2:])


def assess(aod: Tensor, valid: Tensor, typical: Tensor) -> Quality:
    """From `(batch, time, y, x)` AOD that is 0 where the 0-or-1 mask is.

    `typical` is the AOD to assume far from any observation.
    """
    frames = aod.shape[1]
    order = torch.arange(1, frames + 1, device=aod.device)[:, None, None]
    ranks = valid * order
    newest = ranks.amax(1, keepdim=True)
    latest = (aod * (ranks == newest)).sum(1, keepdim=True)
    seen = newest.clamp(max=1)
    latest = latest + (1 - seen) * _surroundings(latest, seen, typical)
    count = valid.sum(1, keepdim=True)
    mean = aod.sum(1, keepdim=True) / count.clamp(min=1) + (1 - seen) * latest
    age, fraction = 1 - newest / frames, count / frames
    coverage = enlarge(blur(shrink(valid[:, -1:])), aod)
    confidence = seen * torch.exp(-4 * age) * (2 + fraction + coverage) / 4
    pressure = (age + (1 - fraction) * (1 - coverage)) / 2
    return Quality(latest, mean, age, fraction, coverage, confidence, pressure)


def _surroundings(values: Tensor, seen: Tensor, typical: Tensor) -> Tensor:
    """The mean of what was seen nearby. Each wider ring counts only where the nearer are empty."""
    near = torch.cat([values, seen], 1)
    cells = blur(shrink(near))
    far = F.avg_pool2d(cells, 9, stride=1, padding=4)
    total, weight = (blur(near) + 0.02 * enlarge(cells + 0.02 * far, near, STRIDE)).chunk(2, 1)
    return (total + 1e-7 * typical) / (weight + 1e-7)
