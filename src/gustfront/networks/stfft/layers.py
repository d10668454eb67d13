"""Small layers that STFFT's blocks share.

Feature maps are `(batch, channel, y, x)` in channels-last memory throughout: CPU convolutions
are several times faster on it, and a map is then also a `(pixel, channel)` matrix for free.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

_BAND_VALUES = 2**20


def pixels(x: Tensor) -> Tensor:
    """`(batch, channel, y, x)` as `(batch, pixel, channel)`."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def pointwise(channels_in: int, channels_out: int) -> nn.Conv2d:
    return nn.Conv2d(channels_in, channels_out, 1, bias=False)


def depthwise(channels: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)


def gate(owned: Tensor, other: Tensor) -> Tensor:
    """Their product. With no gradient to keep `owned` for, it is overwritten."""
    return owned * other if torch.is_grad_enabled() else owned.mul_(other)


def in_bands(block: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a block that looks one pixel around, a band of rows at a time where that is faster.

    On a CPU these blocks wait for memory, and a band's intermediate maps stay in cache.
    """
    rows = x.shape[2]
    band = max(_BAND_VALUES * rows // x.numel(), 16)
    if torch.is_grad_enabled() or x.device.type != "cpu" or rows < 2 * band:
        return block(x)
    result = torch.empty_like(x)
    for top in range(0, rows, band):
        above = min(top, 1)
        part = x[:, :, top - above : top + band + 1].contiguous(memory_format=torch.channels_last)
        result[:, :, top : top + band] = block(part)[:, :, above : above + band]
    return result


class DepthwiseInTime(nn.Module):
    """A depthwise 3 x 3 x 3 convolution over `(batch * time, channel, y, x)`."""

    def __init__(self, channels: int, frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.weight = nn.Parameter(torch.empty(channels, 1, 3, 3, 3).uniform_(-1, 1) / 27**0.5)

    def forward(self, x: Tensor) -> Tensor:
        volume = x.unflatten(0, (-1, self.frames)).transpose(1, 2)
        if x.is_cuda:  # cuDNN, which gets channels-last volumes, takes one channel at a time
            result = F.conv3d(volume.contiguous(), self.weight, padding=1, groups=len(self.weight))
            frames = result.transpose(1, 2).flatten(0, 1)
            return frames.contiguous(memory_format=torch.channels_last)
        on_cpu = x.is_cpu and x.dtype == self.weight.dtype
        if on_cpu and torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu"):
            result = _Depthwise3d.apply(volume, self.weight)  # type: ignore[no-untyped-call]
        else:
            result = _convolve(volume, self.weight)
        return result.transpose(1, 2).flatten(0, 1)


def _convolve(volume: Tensor, weight: Tensor) -> Tensor:
    volume = volume.contiguous(memory_format=torch.channels_last_3d)
    return F.conv3d(volume, weight, padding=1, groups=len(weight))


class _Depthwise3d(torch.autograd.Function):
    """The CPU has a fast depthwise kernel for 3-D forward passes, but only for 2-D gradients."""

    @staticmethod
    def forward(ctx: Any, volume: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(volume, weight)
        return _convolve(volume, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        volume, weight = ctx.saved_tensors
        channels = len(weight)
        # With time outermost, the frames that each tap pairs up are one contiguous batch.
        x, g = (t.permute(2, 0, 3, 4, 1).contiguous() for t in (volume, grad))
        taps = []
        for inputs, outputs in ((x[:-1], g[1:]), (x, g), (x[1:], g[:-1])):
            inputs, outputs = (t.flatten(0, 1).permute(0, 3, 1, 2) for t in (inputs, outputs))
            taps.append(
                conv2d_weight(inputs, (channels, 1, 3, 3), outputs, padding=1, groups=channels)
            )
        return _convolve(grad, weight.flip(2, 3, 4)), torch.stack(taps, dim=2)
