"""Members: noise picks each pixel's value from its distribution.

So members agree with the probabilities by construction, and the noise only lends them structure.
"""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.models.drift.cutoffs import log_odds
from gustfront.models.drift.noise import TOP_RANK, Ranks


class Distribution:
    """Of each pixel at one lead: the chances of reaching the signals `thresholds`."""

    def __init__(self, chances: Iterable[Field], thresholds: Field, unknown: np.ndarray) -> None:
        """The `unknown` pixels reach none."""
        self._thresholds, self._gaps = thresholds, np.diff(thresholds)
        # The last threshold is the most that is plausible, so nothing passes it.
        self._ranks = np.zeros((len(thresholds), unknown.size), np.uint16)
        self._reached = 0
        for ranks, chance in zip(self._ranks[:-1], chances, strict=False):
            cv2.multiply(chance, (TOP_RANK,), ranks.reshape(chance.shape), dtype=cv2.CV_16U)
            ranks[unknown.ravel()] = 0
            if not ranks.max():
                break
            self._reached += 1

    def pick(self, draws: Ranks) -> tuple[NDArray[np.intp], Field]:
        """The flat indices of the pixels whose draw reaches any threshold, and their signals.

        Between two thresholds, the signal is linear in the log odds of reaching it.
        """
        draws = draws.ravel()
        passed = np.less(draws, self._ranks[0])
        wet, count = np.flatnonzero(passed), np.zeros(len(draws), np.uint8)
        for ranks in self._ranks[1 : self._reached]:
            count += np.less(draws, ranks, out=passed).view(np.uint8)
        lower = count.take(wet).astype(np.intp)
        slots, odds, flat = lower * len(draws) + wet, _odds_of_ranks(), self._ranks.ravel()
        high = odds.take(flat.take(slots))
        low = odds.take(flat[len(draws) :].take(slots))
        share = high - odds.take(draws.take(wet))
        high -= low
        share /= np.maximum(high, 1e-6, out=high)
        share = share.clip(0, 1, out=share) * self._gaps.take(lower)
        return wet, np.add(share, self._thresholds.take(lower), out=share)


@cache
def _odds_of_ranks() -> Field:
    return log_odds(np.linspace(0, 1, TOP_RANK + 1, dtype=np.float32))
