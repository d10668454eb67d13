"""Faults of a satellite's scans or of gridded wind, where one source makes the whole frame.

No real field of these is zero everywhere, or repeats exactly. So two frames are enough to tell.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.times import Times
from gustfront.models.feed.blocks import Blocks
from gustfront.models.feed.faults import FROZEN_AFTER, TRACED_BACK, FeedFault, Kind

_FEWEST_PIXELS = 25
"""Fewer can be equal by chance, as at dusk."""
_SAMPLED = 5000


def whole_frame_faults(
    blocks: Blocks, times: Times, read: Callable[[int], Field], indices: Sequence[int]
) -> list[FeedFault]:
    """The runs of zeroed or frozen frames among `indices`."""
    read, everywhere = lru_cache(3)(read), np.ones(blocks.shape, bool)

    def kind_at(index: int) -> Kind | None:
        if _is_zeroed(frame := read(index)):
            return "zeroed"
        return "frozen" if index and _repeats(frame, read(index - 1)) else None

    faults = []
    for kind, group in itertools.groupby(indices, kind_at):
        first, *_, last = 2 * list(group)
        if kind is None:
            continue
        while first and times[last] - times[first] < TRACED_BACK and kind_at(first - 1) == kind:
            first -= 1
        if kind == "frozen" and times[last] - times[first - 1] < FROZEN_AFTER[True]:
            continue
        good = times[first - 1] if first and kind_at(first - 1) is None else None
        span = times[first], times[last], good
        faults.append(FeedFault(kind, True, *span, everywhere, everywhere, last < indices[-1]))
    return faults


def _is_zeroed(frame: Field) -> bool:
    if _sample(frame).max(initial=0, where=~np.isnan(_sample(frame))) > 0:
        return False
    return not (frame > 0).any() and int(np.count_nonzero(frame == 0)) >= _FEWEST_PIXELS


def _repeats(frame: Field, before: Field) -> bool:
    if not np.array_equal(_sample(frame), _sample(before), equal_nan=True):
        return False
    # A uniform field stays equal to itself when it moves.
    varies = np.fmin.reduce(frame, None) < np.fmax.reduce(frame, None)
    enough = np.count_nonzero(~np.isnan(frame)) >= _FEWEST_PIXELS
    return bool(varies and enough and np.array_equal(frame, before, equal_nan=True))


def _sample(frame: Field) -> Field:
    """A few pixels settle nearly every case."""
    skip = max(int((frame.size / _SAMPLED) ** 0.5), 1)
    return frame[::skip, ::skip]
