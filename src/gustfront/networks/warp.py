"""The one differentiable warp."""

import torch
from torch import Tensor
from torch.nn import functional as F


def warp(fields: Tensor, displacement: Tensor, padding: str = "zeros") -> Tensor:
    """`(batch, channel, y, x)` fields, each pixel moved by `(batch, 2, y, x)` to where it is now.

    Displacement is in pixels: along the columns (east), then along the rows (south). Nothing
    wraps around: what comes from outside is 0, or the edge's value with `padding="border"`.
    """
    rows, columns = fields.shape[-2:]
    x = torch.arange(columns, device=fields.device) - displacement[:, 0]
    y = torch.arange(rows, device=fields.device)[:, None] - displacement[:, 1]
    origins = torch.stack([(2 * x + 1) / columns - 1, (2 * y + 1) / rows - 1], dim=-1)
    return F.grid_sample(fields, origins, padding_mode=padding, align_corners=False)
