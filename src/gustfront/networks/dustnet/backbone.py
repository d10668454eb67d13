"""The three temporal branches and their fusion, on `(batch, time, y, x, channel)` cells."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.dustnet.layers import enlarge, shrink

_REGION = 2
"""Cells along the side of one of the transformer's regions."""
_WINDOW = (6, 8)
"""Regions that attend to each other: all of the paper's grid. Larger grids have several windows."""


class LstmBranch(nn.Module):
    def __init__(self, hidden: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(hidden, size)
        self.project = nn.Linear(size, hidden)

    def forward(self, cells: Tensor) -> Tensor:
        states, _ = self.lstm(cells.transpose(0, 1).flatten(1, 3))
        return self.project(states[-1]).reshape(cells[:, 0].shape)


class TcnBranch(nn.Module):
    """Causal convolutions of two taps, dilated by 1, 2, 4 and so on.

    Only the last time is wanted. It depends on every second output of the layer before, so each
    layer merges neighbouring pairs: 7 positions for 8 frames, where the full stack has 24.
    """

    def __init__(self, hidden: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2 * a, b) for a, b in pairwise((hidden, *channels)))
        self.project = nn.Linear(channels[-1], hidden)

    def forward(self, cells: Tensor) -> Tensor:
        x = cells[:, -(2 ** len(self.layers)) :].movedim(1, -2)
        for layer in self.layers:
            if x.shape[-2] % 2:
                x = F.pad(x, (0, 0, 1, 0))
            x = layer(x.reshape(*x.shape[:-2], x.shape[-2] // 2, -1)).relu()
        return self.project(x[..., -1, :])


class TransformerBranch(nn.Module):
    """Self-attention among all times and regions of a window."""

    def __init__(
        self, hidden: int, size: int, heads: int, layers: int, frames: int, dropout: float
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(hidden, size)
        self.time = nn.Parameter(torch.randn(frames, 1, 1, size) * 0.1)
        self.layers = nn.Sequential(*(_Attention(size, heads, dropout) for _ in range(layers)))
        self.project = nn.Linear(size, hidden)

    def forward(self, cells: Tensor) -> Tensor:
        batch, frames = cells.shape[:2]
        embedded = (self.embed(cells) + self.time).flatten(0, 1).movedim(-1, 1)
        regions = shrink(embedded, _REGION)
        size, rows, columns = regions.shape[1:]
        down, across = -(-rows // _WINDOW[0]), -(-columns // _WINDOW[1])
        high, wide = -(-rows // down), -(-columns // across)
        regions = F.pad(regions, (0, across * wide - columns, 0, down * high - rows), "replicate")
        windows = regions.reshape(batch, frames, size, down, high, across, wide)
        tokens = windows.permute(0, 3, 5, 1, 4, 6, 2).reshape(-1, frames * high * wide, size)
        last = self.layers(tokens)[:, -high * wide :].reshape(batch, down, across, high, wide, size)
        last = last.permute(0, 5, 1, 3, 2, 4).reshape(batch, size, down * high, across * wide)
        return self.project(enlarge(last, embedded, _REGION).movedim(1, -1))


class _Attention(nn.Module):
    """A pre-norm layer. Dropout spares the attention weights, which keeps torch's fused kernel."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.merge = nn.Sequential(nn.Linear(size, size), nn.Dropout(dropout))
        self.feedforward = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, 4 * size),
            nn.ReLU(),
            nn.Linear(4 * size, size),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.feedforward(x)


class Backbone(nn.Module):
    """Fuses the branches by regime, modulates by regime and lead, and adds spatial context."""

    def __init__(
        self, branches: dict[str, nn.Module], hidden: int, regime: int, dropout: float
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleDict(branches)
        self.regime = nn.Linear(regime, hidden)
        self.fusion = nn.Linear(hidden, len(branches))
        self.lead = nn.Parameter(torch.randn(hidden) * 0.3)
        self.modulation = nn.Linear(hidden, 2 * hidden)
        self.dropout = nn.Dropout(dropout)
        self.context = nn.ModuleList(
            nn.Conv2d(hidden, hidden, 3, padding=reach, dilation=reach) for reach in (1, 2)
        )

    def forward(self, cells: Tensor, regime: Tensor, lead: int) -> Tensor:
        """`regime` and the result are `(batch, channel, y, x)`; `lead` counts from 0."""
        state = self.regime(regime.movedim(1, -1))
        weights = self.fusion(state.tanh()).softmax(-1)
        x = cells[:, -1]
        for index, branch in enumerate(self.branches.values()):
            x = torch.addcmul(x, weights[..., index, None], branch(cells))
        gain, shift = self.modulation((state + self.lead * lead**0.5).tanh()).chunk(2, -1)
        x = self.dropout(torch.addcmul(shift, x, 1 + gain)).movedim(-1, 1)
        for convolution in self.context:
            x = x + convolution(x.relu())
        return x
