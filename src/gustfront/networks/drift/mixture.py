"""The forecast distribution: a mixture of logistics, so chances never rise with the level."""

import torch
from torch import Tensor

PARTS = 3
_TINY = 1e-6


def chances(mixture: Tensor, levels: Tensor) -> Tensor:
    """`(..., level, point)` chances of reaching `levels`, from `(..., 3 * PARTS, point)`.

    The mixture holds each part's share, then each one's centre, then the inverse of its width.
    """
    shares, centres, slopes = mixture.unsqueeze(-2).chunk(3, dim=-3)
    reached = torch.addcmul(centres * slopes, slopes, levels[:, None], value=-1).sigmoid_()
    return (shares * reached).sum(-3)


def log_odds(chance: Tensor) -> Tensor:
    chance = chance.clamp(_TINY, 1 - _TINY)
    return (chance / (1 - chance)).log_()


def crossing(margins: Tensor, levels: Tensor) -> Tensor:
    """The level at which `(level, point)` margins last fall through 0; 0 if none is above it."""
    ranks = torch.arange(1, len(levels) + 1, dtype=margins.dtype, device=margins.device)
    passed = (margins.sign() * ranks[:, None]).amax(0, keepdim=True).long()
    lower = (passed - 1).clamp(0, len(levels) - 2)
    above, below = margins.gather(0, lower), margins.gather(0, lower + 1)
    share = torch.where(below > 0, 1, above / (above - below))
    return torch.where(passed > 0, levels[lower].lerp(levels[lower + 1], share), 0)[0]
