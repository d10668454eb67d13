"""A convolutional LSTM cell (Shi et al. 2015), without the peephole terms."""

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]
"""The hidden state and the memory."""


class ConvLstmCell(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.gates = nn.Conv2d(inputs + width, 4 * width, 3, padding=1)

    def forward(self, x: Tensor, state: State | None) -> State:
        hidden, memory = state or (x.new_zeros(x.shape[0], self.width, *x.shape[2:]),) * 2
        write, keep, show, news = self.gates(torch.cat([x, hidden], dim=1)).chunk(4, dim=1)
        memory = keep.sigmoid() * memory + write.sigmoid() * news.tanh()
        return show.sigmoid() * memory.tanh(), memory
