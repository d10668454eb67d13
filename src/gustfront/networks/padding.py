"""Networks that halve their grid take any size by padding it."""

from torch import Tensor
from torch.nn import functional as F


def padded(maps: Tensor, multiple: int, mode: str = "replicate") -> Tensor:
    """`(batch, channel, y, x)` padded to a multiple of pixels, by default with its edges."""
    rows, columns = maps.shape[-2:]
    if rows % multiple or columns % multiple:
        return F.pad(maps, (0, -columns % multiple, 0, -rows % multiple), mode)
    return maps
