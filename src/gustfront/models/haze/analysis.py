"""From a series of noisy scans with gaps to several estimates of the present field.

Each estimate is a weighted mean over some time and distance. Where it has little to go on, it
gives way to a wider one, so that every estimate has a value everywhere.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.motion.advection import Displacement

ESTIMATES = 8
"""The pixel's own value at three memories, then the means around it. See `Analysis`."""
FAINT = np.float32(0.2)
"""A retrieval's error grows in proportion to its AOD plus this."""

_TOLERANCE = np.float32(0.9)
"""A retrieval that is this far from what was expected, in that proportion, has half its weight."""
_REJECTED = 0.1
"""A retrieval that is suddenly far cleaner than its neighbours is left out, below this trust."""
_LOW_QUALITY = np.float32(0.5)
"""The weight of the lowest quality beside the highest."""
_MEMORY_MINUTES = (15.0, 60.0)
_NEWEST = 0.15
"""What the shortest memory keeps from one scan to the next."""
_THICK = np.float32(0.5)
_PLUME, _HOLE = np.float32(0.8), np.float32(0.25)
_TINY = np.float32(1e-12)


@dataclass(frozen=True)
class Analysis:
    """What is known at the time of one scan."""

    estimates: Field
    """`(ESTIMATES, y, x)`. The pixel alone: newest, recent and of the last hour. Its neighbours
    too: newest and recent. A wider area: newest, recent and of the last hour."""
    thick: Field
    """From 0 in clean air towards 1 in a plume."""
    fresh: Field
    """From 0 in a gap towards 1 where the newest scan has a trusted retrieval."""
    support: Field
    """From 0 far from any retrieval towards 1 among many."""
    variability: Field
    """The typical distance of nearby retrievals from what was expected of them."""
    growth: Field
    """How much new retrievals have exceeded what was expected, as at a source."""

    def holes(self) -> Field:
        """How far each nearly clean pixel inside a thick plume lies below the plume; else 0.

        There a retrieval often fails to its lowest value, in patches that agree and that last.
        """
        own, around = self.estimates[0], cv2.blur(self.estimates[2], (9, 9))
        is_hole = (around > _PLUME) & (own < _HOLE * around)
        return np.where(is_hole, around - own, np.float32(0))


class ScanHistory:
    """Weighted sums of the scans so far, which fade with age and may move with the air."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.totals, self.weights = np.zeros((2, 3, *shape), np.float32)
        """`(memory, y, x)`."""
        self.surprises = np.zeros((3, *shape), np.float32)
        """Departures from the expected value: their number, their size and their sum."""
        self.trust = np.zeros(shape, np.float32)
        """From 0 to 1: how well each retrieval of the newest scan agrees with others."""
        self.was_clean = np.zeros(shape, bool)
        """Whether each pixel's last retrieval was far cleaner than its neighbours."""

    def advance(self, steps: float, minutes: float, way_back: Displacement | None) -> None:
        kept = [np.exp(-minutes / memory) for memory in _MEMORY_MINUTES]
        shares = np.array([min(_NEWEST**steps, kept[0] ** 2), *kept], np.float32)[:, None, None]
        for sums in (self.totals, self.weights):
            sums *= shares
            if way_back is not None:
                for layer in sums:
                    layer[:] = way_back.fetch(layer)
                    cv2.patchNaNs(layer, 0)
        self.surprises *= shares[-1]  # they belong to the ground, as sources and bright surfaces do

    def add(self, scan: Field, quality: Field | None) -> None:
        """`quality` runs from 0, the highest, to 2."""
        for rows in bands(scan.shape):
            self._add_rows(scan, None if quality is None else quality[rows], rows)

    def _add_rows(self, scan: Field, quality: Field | None, rows: slice) -> None:
        top = max(rows.start - 1, 0)
        scan, inner = scan[top : rows.stop + 1], slice(rows.start - top, rows.stop - top)
        layers = (~np.isnan(scan)).astype(np.float32), np.fmax(scan, np.float32(0))
        seen, values = (layer[inner] for layer in layers)
        others, total = (_box(layer)[inner] - layer[inner] for layer in layers)
        totals, weights, surprises = (
            sums[:, rows] for sums in (self.totals, self.weights, self.surprises)
        )
        around = (total + values * np.float32(1e-3)) / (others + np.float32(1e-3))
        has_past = weights[1] > 0.02
        past = np.where(has_past, totals[1] / (weights[1] + _TINY), around)
        np.copyto(around, past, where=others < 0.5)
        # Agreeing with either is enough: a front differs from its past, and a source from its
        # neighbours.
        surprise = values - past
        level = values + FAINT
        doubt = np.minimum(
            np.square(values - around) / (around + FAINT), np.square(surprise) / (past + FAINT)
        )
        self.trust[rows] = seen / (1 + np.square(doubt / (level * _TOLERANCE**2)))
        # Retrievals at the edge of a cloud are the least reliable.
        weight = self.trust[rows] * (others + 4) / 12
        if quality is not None:
            weight *= 1 - (1 - _LOW_QUALITY) / 2 * np.fmin(quality, np.float32(2))
        clean = values < _HOLE * around
        weight[clean & ~self.was_clean[rows] & (self.trust[rows] < _REJECTED)] = 0
        np.copyto(self.was_clean[rows], clean, where=seen > 0)
        totals += weight * values
        weights += weight
        surprise *= seen
        surprises[0] += seen
        surprises[1] += abs(surprise)
        surprises[2] += surprise

    def analysis(self) -> Analysis:
        totals, weights = self.totals, self.weights
        far = _filled(totals[2], weights[2])
        estimates = np.empty((ESTIMATES, *far.shape), np.float32)

        def estimate(index: int, memory: int, sigma: float, wider: Field, pull: float) -> Field:
            total, weight = (_blur(sums[memory], sigma) for sums in (totals, weights))
            for rows in bands(far.shape):
                mean = estimates[index, rows]
                np.divide(total[rows] + pull * wider[rows], weight[rows] + pull, out=mean)
            return weight

        nearby = estimate(7, 2, 2.5, far, 0.003)
        estimate(6, 1, 2.5, estimates[7], 0.01)
        estimate(5, 0, 2.5, estimates[6], 0.01)
        estimate(4, 1, 1.0, estimates[6], 0.02)
        estimate(3, 0, 1.0, estimates[4], 0.02)
        estimate(2, 2, 0, estimates[4], 0.02)
        estimate(1, 1, 0, estimates[4], 0.02)
        estimate(0, 0, 0, estimates[1], 0.002)
        count, size, signed = (_blur(layer, 1.5) for layer in self.surprises)
        count += np.float32(0.2)
        level = estimates[6]
        return Analysis(
            estimates,
            thick=level / (level + _THICK),
            # It reaches 1, or the weights for gaps would be fitted to pixels that have none.
            fresh=np.minimum(1.25 * weights[0] / (weights[0] + np.float32(0.1)), 1),
            support=nearby / (nearby + np.float32(0.3)),
            variability=(size + np.float32(0.06) * (level + FAINT)) / count,
            growth=signed / count,
        )


def bands(shape: tuple[int, ...]) -> list[slice]:
    """Groups of rows that fit the processor's cache."""
    height = max(2**16 // shape[-1], 1)
    return [slice(top, top + height) for top in range(0, shape[-2], height)]


def _box(layer: Field) -> Field:
    sums = cv2.boxFilter(layer, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(sums, np.float32)


def _blur(layer: Field, sigma: float) -> Field:
    if not sigma:
        return layer
    side = 2 * int(2.5 * sigma + 0.5) + 1
    return np.asarray(cv2.GaussianBlur(layer, (side, side), sigma), np.float32)


def _filled(total: Field, weight: Field) -> Field:
    """The weighted mean over the smallest area that has weight, so a gap fills from its edge."""
    if max(total.shape) <= 2:
        return np.full_like(total, total.sum() / (weight.sum() + _TINY))
    halved = [np.asarray(cv2.pyrDown(layer), np.float32) for layer in (total, weight)]
    pull = np.float32(0.01) * weight.max() + _TINY
    mean = (halved[0] + pull * _filled(*halved)) / (halved[1] + pull)
    return np.asarray(cv2.pyrUp(mean, dstsize=total.shape[::-1]), np.float32)
