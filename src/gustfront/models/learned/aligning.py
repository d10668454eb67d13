"""From a window's frames to a network's input: moved to one time, scaled, and holes filled."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.quantities import QUANTITIES
from gustfront.core.tiles import Region
from gustfront.models.learned.scaling import Scaling
from gustfront.motion import Motion


def align(
    frames: Sequence[Field],
    offsets: Sequence[float] | NDArray[np.float64],
    motion: Motion | None,
    region: Region,
    *,
    nearest: bool = False,
) -> Field:
    """A region of frames from `offsets` steps after the reference time, moved to that time.

    Offsets run away from 0, all on one side of it. With no motion, nothing moves.
    """
    if motion is None:
        return np.stack([frame[region] for frame in frames])
    traced = zip(frames, motion.trace(offsets), strict=True)
    return np.stack([path.fetch(frame, region, nearest=nearest) for frame, path in traced])


def value_and_mask(
    newest_first: Field, ages: NDArray[np.float64], history: int, scaling: Scaling
) -> Field:
    """`(history, 2, y, x)`, oldest first, from aligned frames whose ages may have holes."""
    values = scaling.apply(newest_first)
    observed = ~np.isnan(values)
    fallback = scaling.apply(np.array(QUANTITIES[scaling.quantity].nothing, np.float32))
    for frame, seen in zip(values, observed, strict=True):
        # An unobserved pixel takes its value from the next frame in which it was observed.
        np.copyto(frame, fallback, where=~seen)
        fallback = frame
    return regular(np.stack([values, observed], axis=1, dtype=np.float32), ages, history)


def regular(newest_first: Field, ages: NDArray[np.float64], history: int) -> Field:
    """`(history, channel, y, x)`, oldest first. An absent frame is drawn from its neighbours."""
    stacked = newest_first
    if not np.array_equal(ages, np.arange(history)):
        position = np.interp(np.arange(history), ages, np.arange(len(ages)))
        below = position.astype(int)
        share = (position - below).astype(np.float32)[:, None, None, None]
        stacked = (1 - share) * stacked[below] + share * stacked[np.ceil(position).astype(int)]
    return np.ascontiguousarray(stacked[::-1])


def random_flip(arrays: Sequence[Field], rng: np.random.Generator) -> list[Field]:
    """All mirrored in one random way; square ones may be transposed too."""
    axes = tuple(axis for axis in (-1, -2) if rng.random() < 0.5)
    turned = [np.flip(array, axes) for array in arrays]
    if arrays[0].shape[-1] == arrays[0].shape[-2] and rng.random() < 0.5:
        return [array.swapaxes(-1, -2) for array in turned]
    return turned
