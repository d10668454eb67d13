"""The mask-aware observation encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.dustnet.layers import STRIDE
from gustfront.networks.padding import padded


class PartialConv(nn.Module):
    """A convolution over valid pixels alone, scaled up by the share that they make of its window.

    Gives the features, and the valid share as the next layer's mask (Liu et al., 2018).
    """

    def __init__(self, channels: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.window = kernel, stride, (kernel - stride) // 2
        self.convolution = nn.Conv2d(channels, outputs, *self.window, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1))

    def forward(self, maps: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        share = F.avg_pool2d(valid, *self.window)
        features = self.convolution(maps * valid).contiguous(memory_format=torch.channels_last)
        reached = (share > 0).to(share.dtype)
        return torch.addcmul(self.bias * reached, features, 1 / share.clamp(min=1e-3)), share


class ObservationEncoder(nn.Module):
    """Each `(frame, 1, y, x)` scaled AOD and its mask to features on the backbone's cells."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = PartialConv(1, width, 4, stride=2)
        self.second = PartialConv(width, hidden, 4, stride=2)
        self.coverage = nn.Parameter(torch.randn(hidden, 1, 1) * 0.1)

    def forward(self, scaled: Tensor, valid: Tensor) -> Tensor:
        scaled, valid = (padded(maps, STRIDE, "constant") for maps in (scaled, valid))
        features, share = self.first(scaled, valid)
        features, share = self.second(features.relu_(), share)
        return torch.addcmul(features, self.coverage, share)
