"""The three refiners, which correct the sum of the heads where it is weakest."""

from typing import Literal

import torch
from torch import Tensor, nn

from gustfront.networks.dustnet.layers import Readout, blur, compress, increment, stack
from gustfront.networks.dustnet.quality import Quality

Kind = Literal["tail", "full_resolution", "missing"]

_REACH: dict[Kind, tuple[int, int]] = {"tail": (1, 1), "full_resolution": (3, 1), "missing": (3, 3)}
"""Kernel and dilation: a peak is judged on the spot, and a gap from beyond its edge."""


class Refiner(nn.Module):
    """Acts on high values ("tail"), everywhere ("full_resolution") or in gaps ("missing")."""

    def __init__(self, kind: Kind, width: int) -> None:
        super().__init__()
        self.kind = kind
        kernel, dilation = _REACH[kind]
        self.features = nn.Conv2d(width, width, 1, bias=False)
        self.draft = nn.Conv2d(4, width, kernel, padding="same", dilation=dilation)
        self.readout = Readout(width, 1)

    def forward(self, features: Tensor, aod: Tensor, quality: Quality) -> Tensor:
        unit = increment(aod)
        change, detail = (aod - quality.latest) / unit, (aod - blur(aod)) / unit
        draft = self.draft(stack(compress(aod), change, detail, quality.confidence))
        correction = unit * self.readout(draft.add_(self.features(features)).relu_())
        if self.kind == "tail":
            return aod + correction * torch.sigmoid(3 * (aod - 1.5))
        return aod + (correction * quality.pressure if self.kind == "missing" else correction)
