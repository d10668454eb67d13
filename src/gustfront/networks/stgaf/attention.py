"""Compressed attention (Eq. 3-5): every pixel attends to a coarse grid of keys."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Shrinking = Literal["bilinear", "area"]


def depthwise(channels: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, groups=channels)


class CompressedAttention(nn.Module):
    """`(frame, channel, y, x)` to the same."""

    def __init__(self, width: int, heads: int, keys: tuple[int, int], shrinking: Shrinking) -> None:
        super().__init__()
        self.heads, self.keys, self.shrinking = heads, keys, shrinking
        self.query, self.key, self.value, self.out = (
            nn.Sequential(depthwise(width), nn.Conv2d(width, width, 1)) for _ in range(4)
        )
        # The position bias, by the offset between a query's key cell and the key.
        self.offsets = nn.Parameter(torch.zeros(heads, 2 * keys[0] - 1, 2 * keys[1] - 1))

    def forward(self, x: Tensor) -> Tensor:
        frames, width, rows, columns = x.shape
        taps = self._shrunk_taps(x)
        keys, values = (
            point(F.conv2d(taps, deep.weight, deep.bias, stride=3, groups=width))
            .reshape(frames, self.heads, width // self.heads, -1)
            .mT.contiguous()
            for deep, point in (self.key, self.value)
        )
        # Queries in one key cell share their bias. Grouped by cell, it is a few rows to look up
        # instead of a matrix as large as the attention itself.
        order, back = _by_cell(rows, columns, self.keys, x.device)
        pixels = self.query(x).permute(0, 2, 3, 1).flatten(1, 2)
        queries = pixels.index_select(1, order.flatten()).view(frames, *order.shape, self.heads, -1)
        attended = _attend(queries.transpose(2, 3), keys, values, self._bias()).transpose(2, 3)
        pixels = attended.reshape(frames, -1, width).index_select(1, back)
        return self.out(pixels.view(frames, rows, columns, width).permute(0, 3, 1, 2))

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
        """`(query's cell, head, key)`."""
        dy, dx = (
            (index[:, None] - index + len(index) - 1)
            for index in (torch.arange(keys, device=self.offsets.device) for keys in self.keys)
        )
        table = self.offsets[:, dy[:, None, :, None], dx[None, :, None, :]]
        return table.flatten(3).flatten(1, 2).transpose(0, 1)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Queries are `(frame, cell, head, pixel, depth)`; keys and values have no cell."""
    frames, cells, heads, _, depth = queries.shape
    shape = frames, cells, heads, keys.shape[2], -1
    keys, values = keys[:, None].expand(shape), values[:, None].expand(shape)
    mask = bias[None, :, :, None].expand(frames, -1, -1, -1, -1).flatten(0, 1).contiguous()
    as_feature = mask.requires_grad and mask.is_cpu
    if as_feature:
        # The CPU's fused kernel gives no gradient for a mask, so the bias becomes one more feature.
        queries = F.pad(queries, (0, 1), value=depth**0.5)
        keys = torch.cat([keys, bias[None, ..., None].expand(shape).to(keys.dtype)], dim=-1)
        values = F.pad(values, (0, 1))
    attended = F.scaled_dot_product_attention(
        *(each.flatten(0, 1) for each in (queries, keys, values)),
        attn_mask=None if as_feature else mask.to(queries.dtype),
        scale=depth**-0.5,
    )
    return attended[..., :depth].unflatten(0, (frames, cells))


def _shifted_shrinking(size: int, keys: int, how: Shrinking, like: Tensor) -> Tensor:
    """`(3 * keys, size)`: the weights that shrink an axis, read one before, at and one after."""
    index = torch.arange(keys, device=like.device)[:, None, None]
    source = torch.arange(size, device=like.device) + torch.tensor([1, 0, -1]).to(index)[:, None]
    if how == "bilinear":
        centre = ((index + 0.5) * (size / keys) - 0.5).clamp(0, size - 1)
        weights = (1 - (source - centre).abs()).clamp_min(0)
    else:
        start, stop = index * (size / keys), (index + 1) * (size / keys)
        weights = (stop.minimum(source + 1) - start.maximum(source)).clamp_min(0) * (keys / size)
    return weights.flatten(0, 1).to(like.dtype)


def _by_cell(
    rows: int, columns: int, keys: tuple[int, int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """The pixels of each key cell, padded to one count, and each pixel's place among those."""
    members, places, spans = [], [], []
    for size, count in zip((rows, columns), keys, strict=True):
        span = -(-size // count)
        first = (torch.arange(count, device=device) * size + count - 1) // count
        index = torch.arange(size, device=device)
        cell = index * count // size
        members.append((first[:, None] + torch.arange(span, device=device)).clamp_max(size - 1))
        places.append((cell, index - first[cell]))
        spans.append(span)
    order = members[0][:, None, :, None] * columns + members[1][None, :, None, :]
    (row_cell, row_within), (column_cell, column_within) = places
    cell = row_cell[:, None] * keys[1] + column_cell
    back = (cell * spans[0] + row_within[:, None]) * spans[1] + column_within
    return order.flatten(2).flatten(0, 1), back.flatten()
