"""DustNet's twelve loss terms."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gustfront.networks.dustnet.layers import KNEE, shrink
from gustfront.networks.dustnet.network import DustNet, Step
from gustfront.networks.losses import Scale, soft_csi

TERMS = (
    "reconstruction",
    "high_value",
    "events",
    "gradient",
    "mass_balance",
    "parameter_prior",
    "feature_conservation",
    "advection",
    "inactive",
    "persistence_floor",
    "stripes",
    "tail_quantiles",
)
_TAIL_PERCENT = (10, 5, 1)
"""The share of the pixels above each quantile that is compared."""


def dust_losses(
    network: DustNet, steps: Sequence[Step], target: Tensor, thresholds: Tensor
) -> dict[str, Tensor]:
    """Every term of `TERMS`, unweighted, against `(batch, lead, y, x)` AOD with NaN for gaps.

    Terms about a part that the network lacks are 0.
    """
    valid = ~target.isnan()
    weight = _weights(target)
    aod = torch.cat([step.aod for step in steps], 1)
    truth = torch.where(valid, target, aod.detach())
    latest = torch.cat([step.quality.latest for step in steps], 1).detach()
    doubt = 1 - steps[0].quality.confidence
    scaled, wanted, before = map(network.scale, (aod, truth, latest))
    error = scaled - wanted
    persistence = (before[:, :1] - wanted[:, :1]) ** 2
    behind = _mean(error[:, :1] ** 2 - persistence, weight[:, :1], (1, 2, 3))
    terms = dict.fromkeys(TERMS, aod.new_zeros(())) | {
        **error_losses(network, aod, target),
        "events": soft_csi(aod, target, Scale(thresholds)),
        "gradient": _roughness(error, weight, 1),
        "persistence_floor": F.relu(behind).mean(),
        "stripes": _roughness(scaled, weight * doubt, 2),
        "tail_quantiles": _tail(scaled, wanted, valid),
    }
    physics = steps[0].physics
    if physics is None or network.physics is None:
        return terms
    _, _, source, _, deposition, _ = torch.stack([step.parts for step in steps], 1).unbind(2)
    carried = torch.cat([step.carried for step in steps], 1).detach()
    unexplained = (aod - carried - source - deposition) / (network.span[1] - network.span[0])
    quiet = weight * (1 - physics.event_gate.detach())
    drift = scaled - network.scale(carried)
    terms |= {
        "mass_balance": _mean(unexplained, weight, (2, 3)).square().mean(),
        "parameter_prior": network.physics.departure(),
        "advection": _mean(drift**2, weight),
        "inactive": _mean(
            F.relu(scaled - torch.maximum(before, scaled - drift).detach()) ** 2, quiet
        ),
    }
    if network.source is not None:
        spread = _shares(source * weight) - _shares(physics.event_flux * weight)
        terms["feature_conservation"] = spread.abs().sum((2, 3)).mean()
    return terms


def error_losses(network: DustNet, aod: Tensor, target: Tensor) -> dict[str, Tensor]:
    """The two terms of squared error."""
    truth, weight = torch.where(target.isnan(), aod.detach(), target), _weights(target)
    squares = (network.scale(aod) - network.scale(truth)) ** 2
    return {
        "reconstruction": _mean(squares, weight),
        # The compressed scale shrinks errors in thick dust by just this factor.
        "high_value": _mean(squares * ((truth + aod.detach()) / (2 * KNEE)) ** 2, weight),
    }


def _weights(target: Tensor) -> Tensor:
    """Errors grow with the lead, and would otherwise drown those of the first."""
    leads = torch.arange(1, target.shape[1] + 1, device=target.device)
    return ~target.isnan() / leads[:, None, None]


def _mean(values: Tensor, weight: Tensor, dims: tuple[int, ...] | None = None) -> Tensor:
    return (values * weight).sum(dims) / weight.sum(dims).clamp(min=1)


def _roughness(maps: Tensor, weight: Tensor, order: int) -> Tensor:
    """The mean squared difference of that order along rows and columns, where all is valid."""
    total = maps.new_zeros(())
    for dim in (-2, -1):
        if maps.shape[dim] > order:
            weights = weight.unfold(dim, order + 1, 1).amin(-1)
            total = total + _mean(maps.diff(order, dim) ** 2, weights)
    return total


def _shares(maps: Tensor) -> Tensor:
    """How each map's total is spread over the cells."""
    cells = shrink(maps)
    return cells / (cells.sum((2, 3), keepdim=True) + 1e-2)


def _tail(forecast: Tensor, observed: Tensor, valid: Tensor) -> Tensor:
    """The squared distance between the upper quantiles of the valid pixels."""
    count, most = valid.sum(), valid.numel() * max(_TAIL_PERCENT) // 100 + 1
    ranks = torch.stack([count * percent // 100 for percent in _TAIL_PERCENT])
    ours, theirs = (
        values.where(valid, -torch.inf).flatten().topk(most).values.gather(0, ranks)
        for values in (forecast, observed)
    )
    return (ours - theirs).where(count > 0, 0).square().mean()
