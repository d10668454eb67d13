"""Small pieces that DustNet's parts share. Maps are `(batch, channel, y, x)`."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.padding import padded

STRIDE = 4
"""Pixels along the side of one cell of the backbone."""
KNEE = 0.8
"""The network sees asinh(AOD / KNEE)."""


def asinh(x: Tensor) -> Tensor:
    """Vectorised, unlike torch's, and as exact unless x is far below 0."""
    return torch.log(x + torch.sqrt(x * x + 1))


def compress(aod: Tensor) -> Tensor:
    return asinh(aod / KNEE)


def increment(aod: Tensor) -> Tensor:
    """The change in AOD that is a tenth of a unit on the compressed scale."""
    return 0.1 * torch.sqrt(KNEE**2 + aod**2)


def stack(*maps: Tensor) -> Tensor:
    """Joined along the channels, in the memory order that convolutions are fastest on."""
    return torch.cat(maps, 1).contiguous(memory_format=torch.channels_last)


def shrink(maps: Tensor, factor: int = STRIDE) -> Tensor:
    return F.avg_pool2d(padded(maps, factor), factor)


def enlarge(cells: Tensor, like: Tensor, factor: int = STRIDE) -> Tensor:
    """Undoes `shrink`, onto the grid of `like`."""
    fine = F.interpolate(cells, scale_factor=float(factor), mode="bilinear")
    return fine[..., : like.shape[-2], : like.shape[-1]]


def blur(maps: Tensor) -> Tensor:
    """The 3 x 3 binomial filter."""
    framed = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    rows = framed[..., :-2, :] + 2 * framed[..., 1:-1, :] + framed[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


class Readout(nn.Conv2d):
    """A last layer that starts near zero: no change yet, but a gradient for all before it."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__(channels, outputs, 1)

    def reset_parameters(self) -> None:
        assert self.bias is not None
        nn.init.normal_(self.weight, std=0.01 / self.in_channels**0.5)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).contiguous()  # its maps are used one by one


def head(channels: int, width: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Module:
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(channels, width, kernel, padding=padding, dilation=dilation),
        nn.ReLU(inplace=True),
        Readout(width, outputs),
    )
