"""Events in square neighbourhoods, for the fractions skill score (Roberts and Lean 2008)."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray


class Fractions:
    """How many events each pixel's neighbourhood holds, by scale and threshold.

    The maps lie end to end in one row of whole numbers, with empty margins between them. Adding
    shifted copies of that row is exact, and several times faster than a filter on each map.
    """

    def __init__(self, events: NDArray[np.bool_], scales: Sequence[int]) -> None:
        """`events` is `(threshold, y, x)`, and may end at the last threshold that was reached."""
        count, height, width = events.shape
        margin = max(scales) // 2
        shape = count, height + margin, width + margin
        size, diagonal = shape[0] * shape[1] * shape[2], shape[2] + 1
        row = np.zeros(size + 2 * margin * diagonal, np.uint8 if max(scales) < 16 else np.uint16)
        row[:size].reshape(shape)[:, margin:, margin:] = events
        sums = {1: row}
        for scale in scales:
            base = max(side for side in sums if scale % side == 0)
            across = _running_sum(sums[base], scale // base, base)
            sums[scale] = _running_sum(across, scale // base, base * shape[2])
        self.counts = {}
        for scale in scales:
            counts = sums[scale][(margin - scale // 2) * diagonal :][:size].reshape(shape)
            counts[:, height:] = counts[:, :, width:] = 0
            self.counts[scale] = [(each, cv2.norm(each, cv2.NORM_L2SQR)) for each in counts]

    def sums(self, observed: "Fractions", scale: int, thresholds: int) -> NDArray[np.float64]:
        """`(threshold, 2)`: the sum of (f - o)^2, and the sum of f^2 + o^2."""
        sums, sides = np.zeros((thresholds, 2)), (self.counts[scale], observed.counts[scale])
        for side in sides:
            sums[: len(side)] += np.reshape([squares for _, squares in side], (-1, 1))
        for level, ((ours, _), (theirs, _)) in enumerate(zip(*sides, strict=False)):
            sums[level, 0] = cv2.norm(ours, theirs, cv2.NORM_L2SQR)
        return sums


def _running_sum(row: np.ndarray, terms: int, stride: int) -> np.ndarray:
    """At each place, the sum of `terms` values that lie `stride` apart, found by doubling."""
    if terms == 1:
        return row
    half, shift = _running_sum(row, terms // 2, stride), terms // 2 * stride
    sums = half[:-shift] + half[shift:]
    if terms % 2:
        sums = sums[:-stride]
        sums += row[2 * shift :]
    return sums
