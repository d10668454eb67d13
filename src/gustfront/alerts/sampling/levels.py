"""The probability of any level, from those of a forecast's thresholds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity, rain_from_reflectivity

_LEAST = np.float32(1 / 4096)
"""Below the smallest probability that a forecast stores."""
_WIDEST_GAP, _FURTHEST_BEYOND = 4.3, 2.05
"""As ratios of rain rates."""
_USUAL_SLOPE = -2.0
"""Of the log odds against the logarithm of the rain rate."""


def log_odds(chance: Field) -> Field:
    chance = chance.clip(_LEAST, 1 - _LEAST)
    return np.log(chance / (1 - chance))


def from_log_odds(odds: Field) -> Field:
    return 1 / (1 + np.exp(-odds.clip(-30, 30)))


def is_radar(quantity: Quantity) -> bool:
    return quantity.name in ("rain_rate", "reflectivity")


def rain_rates(values: Field, quantity: Quantity) -> Field:
    return values if quantity.accumulates else rain_from_reflectivity(values)


def scaled(levels: Field | Sequence[float], quantity: Quantity) -> Field:
    """On an axis along which log odds fall about evenly."""
    values = np.asarray(levels, np.float32)
    if is_radar(quantity):
        return np.log(rain_rates(values, quantity).clip(1e-3))
    return quantity.transform(values)


def row_of(thresholds: Sequence[float], level: float) -> int | None:
    return next((i for i, t in enumerate(thresholds) if abs(t - level) <= 1e-3 * abs(t)), None)


def supports(thresholds: Sequence[float], level: float, quantity: Quantity) -> bool:
    """Whether the thresholds lie near enough to `level` to give its probability."""
    if row_of(thresholds, level) is not None or len(thresholds) < 2:
        return row_of(thresholds, level) is not None
    if not is_radar(quantity):
        return True
    *axis, wanted = scaled([*thresholds, level], quantity)
    below, above = [x for x in axis if x < wanted], [x for x in axis if x > wanted]
    if below and above:
        return bool(min(above) - max(below) <= np.log(_WIDEST_GAP))
    return bool(min(abs(x - wanted) for x in axis) <= np.log(_FURTHEST_BEYOND))


def odds_at(chances: Field, axis: Field, wanted: Field, median: Field | None = None) -> Field:
    """The log odds `(time, rule)` of `wanted`, from `chances` by `(time, threshold, rule)`.

    `axis`, `wanted` and `median` are `scaled`. Where a distribution is narrow beside the gaps
    between thresholds, its median must be one more known point.
    """
    odds, known = log_odds(chances), np.broadcast_to(axis[:, None], chances.shape)
    if median is not None:
        middle = np.where(np.isnan(median), axis[0], median)[:, None]
        even = np.where(np.isnan(median), odds[:, 0], 0)[:, None]
        known, odds = np.concatenate([known, middle], 1), np.concatenate([odds, even], 1)
    if known.shape[1] == 1:
        return odds[:, 0] + np.float32(_USUAL_SLOPE) * (wanted - axis[0])
    if median is not None or (np.diff(axis) < 0).any():
        order = np.argsort(known, axis=1, kind="stable")
        known, odds = np.take_along_axis(known, order, 1), np.take_along_axis(odds, order, 1)
    level = np.broadcast_to(wanted, odds[:, 0].shape)[:, None]
    upper = (known <= level).sum(axis=1, keepdims=True).clip(1, known.shape[1] - 1)
    x0, x1, y0, y1 = (
        np.take_along_axis(a, i, 1) for a in (known, odds) for i in (upper - 1, upper)
    )
    share = (level - x0) / np.maximum(x1 - x0, np.float32(1e-6))
    return (y0 + (y1 - y0) * share)[:, 0].clip(-9, 9)


def running_argmax(values: Field) -> NDArray[np.intp]:
    """`(time, rule)`: the time of the highest value so far."""
    is_highest = values >= np.maximum.accumulate(values)
    return np.maximum.accumulate(np.where(is_highest, np.arange(len(values))[:, None], 0))


def plane_at_level(probability: Field, thresholds: Sequence[float], level: float) -> Field:
    """For drawing: the plane of the nearest threshold."""
    return probability[int(np.abs(np.subtract(thresholds, level)).argmin())]
