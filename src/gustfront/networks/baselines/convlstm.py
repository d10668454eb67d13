"""ConvLSTM as an encoder and a forecaster (Shi et al. 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gustfront.networks.convlstm import ConvLstmCell, State
from gustfront.networks.padding import padded


class ConvLstm(nn.Module):
    """Maps `(batch, history, channels, y, x)` to `(batch, leads, 1, y, x)` on any grid.

    Each level halves the grid and has one cell of `widths[level]` channels. The forecaster runs
    the levels the other way round, from the encoder's last states.
    """

    def __init__(
        self, leads: int, channels: int = 1, *, widths: Sequence[int] = (64, 192, 192)
    ) -> None:
        super().__init__()
        self.leads, stem = leads, max(widths[0] // 8, 4)
        below = [stem, *widths[:-1]]

        def leaky(layer: nn.Module) -> nn.Module:
            return nn.Sequential(layer, nn.LeakyReLU(0.2, inplace=True))

        self.down = nn.ModuleList(
            leaky(nn.Conv2d(i, o, 3, stride=2, padding=1))
            for i, o in zip([channels, *widths[:-1]], below, strict=True)
        )
        self.encoders = nn.ModuleList(map(ConvLstmCell, below, widths))
        # Nothing comes from above the coarsest level.
        self.forecasters = nn.ModuleList(map(ConvLstmCell, [*widths[:-1], 0], widths))
        self.up = nn.ModuleList(
            leaky(nn.ConvTranspose2d(i, o, 4, stride=2, padding=1))
            for i, o in zip(widths, below, strict=True)
        )
        self.head = nn.Sequential(leaky(nn.Conv2d(stem, stem, 3, padding=1)), nn.Conv2d(stem, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        batch, _, _, rows, columns = x.shape
        # Time goes first, so that every layer but the cells takes all frames as one batch.
        maps = padded(x.transpose(0, 1).flatten(0, 1), 2 ** len(self.down))
        maps, states = maps.contiguous(memory_format=torch.channels_last), []
        for down, cell in zip(self.down, self.encoders, strict=True):
            maps, state = _run(cell, down(maps).split(batch), None)
            states.append(state)
        maps = maps.new_zeros(self.leads * batch, 0, *maps.shape[2:])
        for cell, up in zip(self.forecasters[::-1], self.up[::-1], strict=True):
            maps = up(_run(cell, maps.split(batch), states.pop())[0])
        return self.head(maps).unflatten(0, (-1, batch)).transpose(0, 1)[..., :rows, :columns]


def _run(
    cell: nn.Module, frames: Sequence[Tensor], state: State | None
) -> tuple[Tensor, State | None]:
    hidden = []
    for frame in frames:
        state = cell(frame, state)
        hidden.append(state[0])
    return torch.cat(hidden), state
