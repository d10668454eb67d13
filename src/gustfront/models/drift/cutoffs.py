"""The probability from which the best estimate forecasts each threshold.

Heavy rain is seldom likelier than not, so a median loses it. Where the forecast is uncertain the
cut-off is lower, which keeps each threshold's area close to the area expected.
"""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.models.drift.pyramid import CELL_KM, NODE, resize

CUT, CUT_BY_LEAD, CUT_BY_SHARPNESS = 0.445, 0.12, 0.42
_REGION_KM = 200.0
REACH_KM = 5 * _REGION_KM
"""Chances further away than this do not change a cut-off."""
_TINY = 1e-6


def log_odds(chance: Field) -> Field:
    chance = chance.clip(_TINY, 1 - _TINY)
    chance /= 1 - chance
    return np.log(chance, out=chance)


def sums_by_node(chances: Field, points: Field, lattice: Sequence[int]) -> tuple[int, Field]:
    """Of `(threshold, point)` and its squares, for some nodes in a row; and the first of them."""
    east, south = (points[:, 0] + 1) / 2
    nodes = (south * lattice[0]).astype(int) * lattice[1] + (east * lattice[1]).astype(int)
    first = int(nodes.min()) if len(nodes) else 0
    nodes -= first
    sums = [
        np.bincount(nodes, each) for each in np.concat([chances, chances * chances], dtype=float)
    ]
    return first, np.array(sums, np.float32)


def cutoffs(
    parts: Iterable[tuple[int, Field]],
    thresholds: int,
    lattice: Sequence[int],
    hours: float,
) -> Field:
    """Log odds `(y, x, threshold)` on every second node, from the results of `sums_by_node`."""
    sums = np.zeros((2 * thresholds, math.prod(lattice)), np.float32)
    for first, values in parts:
        sums[:, first : first + values.shape[1]] += values
    shape = [-(-side // 2) for side in lattice]
    layers = np.dstack([resize(plane, shape) for plane in sums.reshape(-1, *lattice)])
    total, squares = np.split(regional(layers), 2, -1)
    cut = CUT * hours**CUT_BY_LEAD * (squares / total) ** CUT_BY_SHARPNESS
    return log_odds(cut.clip(0.05, 0.5))


def regional(layers: Field) -> Field:
    """Means around each place, of `(y, x, layer)` on every second node. They are never 0."""
    sigma = _REGION_KM / (2 * NODE * CELL_KM)
    blurred = cv2.GaussianBlur(layers, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
    return np.asarray(blurred, np.float32) + _TINY
