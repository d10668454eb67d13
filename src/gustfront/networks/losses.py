"""Losses on the network's scale. A NaN target is an unobserved pixel, which counts for nothing."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Of prediction, target and event thresholds."""

_SOFTNESS = 0.2
"""Width of the step that stands in for `>=`, in standard deviations of the training data."""
_RARE = 0.002
"""Events on a smaller share of a sample's pixels count for less: they are mostly luck."""


def _masked_mean(error: Callable[..., Tensor]) -> Loss:
    def loss(prediction: Tensor, target: Tensor, thresholds: Tensor) -> Tensor:
        observed = ~target.isnan()
        # Where it is unobserved the target agrees with the prediction: no error, no gradient.
        filled = torch.where(observed, target, prediction.detach())
        return error(prediction, filled, reduction="sum") / observed.sum().clamp_min(1)

    return loss


def soft_csi(prediction: Tensor, target: Tensor, thresholds: Tensor) -> Tensor:
    """One minus a differentiable CSI, averaged over thresholds and samples.

    Pooling the batch instead would let widespread rain drown out scattered showers.
    """
    # Neighbours say much the same, and every pixel at every threshold costs more than the network.
    prediction, target = (t[..., ::3, ::3].flatten(1)[:, None] for t in (prediction, target))
    forecast = torch.sigmoid((prediction - thresholds[:, None]) / _SOFTNESS) * ~target.isnan()
    happened = (target >= thresholds[:, None]).to(forecast.dtype)
    hits = (forecast * happened).mean(2)
    either = forecast.mean(2) + happened.mean(2) - hits
    return 1 - (hits / (either + _RARE)).mean()


LOSSES: dict[str, Loss] = {
    "mse": _masked_mean(F.mse_loss),
    "mae": _masked_mean(F.l1_loss),
    "soft_csi": soft_csi,
}
