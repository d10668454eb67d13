"""Members: noise picks each pixel's value from its distribution.

So members agree with the probabilities by construction, and the noise only lends them structure.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.quantities import Quantity
from gustfront.models.drift.cutoffs import log_odds
from gustfront.models.drift.noise import TOP_RANK, Noise, Ranks
from gustfront.models.drift.signal import fixed_thresholds, physical, working

_VALUES = 400_000
"""Members times pixels at a time, so that they stay in cache."""


def draw_members(
    count: int, chances: Sequence[Field], noise: Noise, unknown: np.ndarray, quantity: Quantity
) -> Field:
    """`(member, y, x)`, from the chances of the fixed thresholds.

    Each pair shares a noise with opposite signs, so a few members span the distribution.
    """
    thresholds, columns = fixed_thresholds(working(quantity)), unknown.shape[1]
    members = np.empty((count, *unknown.shape), np.float32)
    height = max(_VALUES // (count * columns), 1)

    def draw_rows(top: int) -> None:
        rows = slice(top, top + height)
        hidden = unknown[rows].ravel()
        members[:, rows] = np.where(unknown[rows], np.float32(np.nan), np.float32(quantity.nothing))
        if hidden.all():
            return
        ranks = _ranks_of([chance[rows].ravel() for chance in chances[:-1]], hidden)
        draws = np.empty((count, len(hidden)), np.uint16)
        noise.draw(rows, out=draws[::2])
        np.invert(draws[: count - 1 : 2], out=draws[1::2])
        member, pixel, signals = _pick(ranks, draws, thresholds)
        member *= unknown.size
        member += pixel
        members.ravel()[top * columns :][member] = physical(signals, quantity)

    in_threads(draw_rows, range(0, len(unknown), height))
    return members


def _ranks_of(chances: list[Field], hidden: np.ndarray) -> Ranks:
    """`(threshold, pixel)`: a draw under that reaches the threshold. The last row is all 0."""
    scaled = np.array([*chances, np.zeros_like(chances[0])])
    scaled *= np.float32(TOP_RANK) * ~hidden
    scaled += 0.5
    ranks = scaled.astype(np.uint16)
    return ranks[: max(np.flatnonzero(ranks.max(1)), default=0) + 2]


def _pick(
    ranks: Ranks, draws: Ranks, thresholds: Field
) -> tuple[NDArray[np.intp], NDArray[np.intp], Field]:
    """The member, the pixel and the signal of each draw that reaches any threshold.

    Between two thresholds, the signal is linear in the log odds of reaching it.
    """
    passed, pixels = np.less(draws, ranks[0]), ranks.shape[1]
    wet, count = np.flatnonzero(passed), np.zeros(draws.shape, np.uint8)
    for each in ranks[1:-1]:
        count += np.less(draws, each, out=passed).view(np.uint8)
    member = wet // pixels
    pixel, lower = wet - member * pixels, count.take(wet).astype(np.intp)
    slots, odds, flat = lower * pixels + pixel, _odds_of_ranks(), ranks.ravel()
    high, low = odds.take(flat.take(slots)), odds.take(flat[pixels:].take(slots))
    share = high - odds.take(draws.take(wet))
    high -= low
    share /= high.clip(1e-6, np.inf, out=high)
    share = share.clip(0, 1, out=share) * np.diff(thresholds).take(lower)
    return member, pixel, np.add(share, thresholds.take(lower), out=share)


@cache
def _odds_of_ranks() -> Field:
    return log_odds(np.linspace(0, 1, TOP_RANK + 1, dtype=np.float32))
