"""Small constant tensors that are made on the device."""

from collections.abc import Iterable

import torch
from torch import Tensor


def constant(values: Iterable[float], like: Tensor) -> Tensor:
    """As `like.new_tensor(values)`, without the copy from the CPU that a CUDA graph cannot hold."""
    return torch.stack([like.new_full((), float(value)) for value in values])
