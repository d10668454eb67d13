"""Networks that halve their grid take any size by padding it."""

from torch import Tensor
from torch.nn import functional as F


def padded(maps: Tensor, multiple: int) -> Tensor:
    """`(batch, channel, y, x)` with its edges repeated up to a multiple of pixels."""
    rows, columns = maps.shape[-2:]
    if rows % multiple or columns % multiple:
        return F.pad(maps, (0, -columns % multiple, 0, -rows % multiple), "replicate")
    return maps
