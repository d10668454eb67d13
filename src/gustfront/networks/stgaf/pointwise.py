"""1 x 1 convolutions, shaped so that torch picks its fast kernels for them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FAST_BATCH = 16
"""On one thread, torch gives a 1 x 1 convolution to oneDNN only from this batch size up."""
_FEWEST_PRODUCTS = 2**22
"""Below this, starting oneDNN costs more than it saves."""


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None, groups: int = 1) -> Tensor:
    """Pixels do not meet here, so a forecast may regroup them as a batch, at no cost."""
    if x.is_cuda and groups == 1:  # in full float32, cuDNN takes three times as long as cuBLAS
        return F.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or not x.is_cpu:
        return F.conv2d(x, weight, bias, groups=groups)
    frames, channels, rows, columns = x.shape
    pixels = frames * rows * columns
    batch = next((n for n in range(_FAST_BATCH, pixels) if pixels % n == 0), 0)
    if not batch or pixels * weight.numel() < _FEWEST_PRODUCTS:
        return F.conv2d(x, weight, bias, groups=groups)
    regrouped = x.permute(0, 2, 3, 1).reshape(batch, 1, -1, channels).permute(0, 3, 1, 2)
    result = F.conv2d(regrouped, weight, bias, groups=groups)
    return result.permute(0, 2, 3, 1).reshape(frames, rows, columns, -1).permute(0, 3, 1, 2)


class Pointwise(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return pointwise(x, self.weight, self.bias)
