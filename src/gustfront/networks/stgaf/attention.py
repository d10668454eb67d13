"""Compressed attention (Eq. 3-5): every pixel attends to a coarse grid of keys."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.stgaf.pointwise import Pointwise, pointwise

Shrinking = Literal["bilinear", "area"]

_BAND = 2**19
"""Attention weights at a time, on a CPU."""
_LOG2_E, _OVERFLOW = math.log2(math.e), 2.0**60


def depthwise(channels: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, groups=channels)


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class CompressedAttention(nn.Module):
    """`(frame, channel, y, x)` to the same."""

    def __init__(self, width: int, heads: int, keys: tuple[int, int], shrinking: Shrinking) -> None:
        super().__init__()
        self.heads, self.keys, self.shrinking = heads, keys, shrinking
        self.query, self.key, self.value, self.out = (
            nn.Sequential(depthwise(width), Pointwise(width, width)) for _ in range(4)
        )
        # The position bias, by the offset between a query's key cell and the key.
        self.offsets = nn.Parameter(torch.zeros(heads, 2 * keys[0] - 1, 2 * keys[1] - 1))

    def forward(self, x: Tensor) -> Tensor:
        frames, width, rows, columns = x.shape
        taps = self._shrunk_taps(x)
        keys, values = (
            point(_on_taps(deep, taps))
            .reshape(frames, self.heads, width // self.heads, -1)
            .mT.contiguous()
            for deep, point in (self.key, self.value)
        )
        queries, bias = self.query(x), self._bias()
        small = self.heads * rows * columns * keys.shape[2] <= 4 * _BAND
        # The bands' weights are not normalised until the end, and would overflow float16.
        narrow = queries.dtype == torch.float16
        if torch.compiler.is_exporting() or small or narrow or not x.is_cpu:
            return self.out(_attend(queries, keys, values, bias))
        each = zip(queries.split(1), keys.split(1), values.split(1), strict=True)
        return self.out(joined([_attend_in_bands(*frame, bias) for frame in each]))

    def _shrunk_taps(self, x: Tensor) -> Tensor:
        """`x` shrunk to the key grid at each of 3 x 3 shifts, interleaved.

        Shrinking is linear, so keys and values can be convolved after it, on a few pixels.
        """
        frames, width, rows, columns = x.shape
        down, along = (
            _shifted_shrinking(size, keys, self.shrinking, x)
            for size, keys in zip((rows, columns), self.keys, strict=True)
        )
        short = down @ x.permute(0, 2, 3, 1).reshape(frames, rows, columns * width)
        return (along @ short.view(frames, -1, columns, width)).permute(0, 3, 1, 2)

    def _bias(self) -> Tensor:
        """`(row, column, head, key)`, by the key cell that the query lies in."""
        rows, columns = self.keys
        windows = self.offsets.unfold(1, rows, 1).unfold(2, columns, 1)
        return windows.flip(3, 4).flatten(3).permute(1, 2, 0, 3)


def _on_taps(conv: Any, taps: Tensor) -> Tensor:
    return F.conv2d(taps, conv.weight, conv.bias, stride=3, groups=conv.groups)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Queries are `(frame, channel, y, x)`; keys and values `(frame, head, key, depth)`."""
    frames, _, rows, columns = queries.shape
    bias = bias[_cells(rows, bias, 0)][:, _cells(columns, bias, 1)].flatten(0, 1).transpose(0, 1)
    pixels = queries.permute(0, 2, 3, 1).reshape(frames, rows * columns, keys.shape[1], -1)
    attended = F.scaled_dot_product_attention(
        pixels.transpose(1, 2), keys, values, bias[None].to(pixels.dtype).contiguous()
    )
    return attended.transpose(1, 2).reshape(frames, rows, columns, -1).permute(0, 3, 1, 2)


def _attend_in_bands(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """The same for one frame, a few rows at a time: they share a bias and fit a CPU's cache.

    The products are convolutions, whose kernels beat the matrix ones at such shallow depths.
    """
    (_, heads, count, depth), (rows, columns) = keys.shape, queries.shape[2:]
    # Softmax ignores a shift. Logits that average 0 cannot all underflow, and seldom overflow,
    # which saves the search for each pixel's largest.
    score = ((keys - keys.mean(2, True)) * (_LOG2_E * depth**-0.5)).reshape(-1, depth, 1, 1)
    offsets = ((bias - bias.mean(3, True)) * _LOG2_E).flatten(2).contiguous()
    mix, across = values.mT.reshape(-1, count, 1, 1), _cells(columns, bias, 1)
    heights = _cells(rows, bias, 0).bincount(minlength=len(bias)).tolist()
    attended = []
    for cell, offset in zip(queries.split(heights, 2), offsets, strict=True):
        for band in cell.split(max(_BAND // (columns * heads * count), 1), 2):
            if not band.numel():
                continue
            logits = pointwise(band, score, groups=heads).permute(0, 2, 3, 1)
            weights = logits.add_(offset.index_select(0, across)).exp2_()
            total = weights.unflatten(3, (heads, count)).sum(4, keepdim=True)
            if total.max() > _OVERFLOW:
                return _attend(queries, keys, values, bias)
            mixed = pointwise(weights.permute(0, 3, 1, 2), mix, groups=heads).permute(0, 2, 3, 1)
            attended.append(mixed.unflatten(3, (heads, depth)) / total)
    return torch.cat(attended, 1).flatten(3).permute(0, 3, 1, 2)


def _cells(size: int, bias: Tensor, axis: int) -> Tensor:
    """The key cell of each pixel along an axis."""
    return torch.arange(size, device=bias.device) * bias.shape[axis] // size


def _shifted_shrinking(size: int, keys: int, how: Shrinking, like: Tensor) -> Tensor:
    """`(3 * keys, size)`: the weights that shrink an axis, read one before, at and one after."""
    index = torch.arange(keys, device=like.device)[:, None, None]
    source = (
        torch.arange(size, device=like.device)
        + torch.arange(1, -2, -1, device=like.device)[:, None]
    )
    if how == "bilinear":
        centre = ((index + 0.5) * (size / keys) - 0.5).clamp(0, size - 1)
        weights = (1 - (source - centre).abs()).clamp_min(0)
    else:
        start, stop = index * (size / keys), (index + 1) * (size / keys)
        weights = (stop.minimum(source + 1) - start.maximum(source)).clamp_min(0) * (keys / size)
    return weights.flatten(0, 1).to(like.dtype)
