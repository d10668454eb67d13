"""The recent frames moved to where their weather is now, and the motion of each size of feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity
from gustfront.models.drift.pyramid import CELL_KM, NODE, Pyramid, for_each, resize
from gustfront.models.drift.signal import to_signal
from gustfront.motion import Motion, estimate_motion
from gustfront.motion.scales import mismatch, refine

_SECOND_GUESS = 1, 2.0
_FLOWS = ((1, 1.0), (1, 4.0), (2, 1.5), (2, 5.0), (3, 3.0), (4, 5.0))
"""The level that each further flow follows, and its window in nodes."""
_STEPS_AN_HOUR = 6
"""Steps of ten minutes set how fast the first guess forgets."""


@dataclass(frozen=True)
class Track:
    """Signals on cells, newest first."""

    unmoved: Sequence[Field]
    moved: Sequence[Field]
    pyramids: Sequence[Pyramid]
    """Of `moved`."""
    hours: Sequence[float]
    """Each frame's age."""
    flow: Field
    """`(2, y, x)` on the lattice: cells an hour, east and south."""

    @classmethod
    def along(
        cls, flow: Field, signals: Sequence[Field], hours: Sequence[float], finest: int = 0
    ) -> "Track":
        motion = Motion(np.dstack(list(flow / _STEPS_AN_HOUR)), NODE)
        paths = list(motion.trace(-age * _STEPS_AN_HOUR for age in hours[1:]))

        def move(index: int) -> tuple[Field, Pyramid]:
            frame = paths[index - 1].fetch(signals[index]) if index else signals[0]
            # Only the newest two and the oldest are ever compared cell by cell.
            return frame, Pyramid(frame, max(finest, 1 < index < len(signals) - 1))

        moved, pyramids = zip(*for_each(move, range(len(signals)), signals[0]), strict=True)
        return cls(signals, moved, pyramids, hours, flow)

    def equations(self, level: int) -> Field:
        """Of the motion that is left at one level, on the lattice and in the flow's units."""
        images, seen = zip(*((p.own[level], p.shares[level]) for p in self.pyramids), strict=True)
        sums = mismatch(images, seen, self.hours)
        sums[:3] /= 4**level
        sums[3:] /= 2**level
        return np.stack([resize(plane, self.flow.shape[1:]) for plane in sums])

    def other_flows(self) -> tuple[list[Field], list[Field]]:
        """Each scale's departure from the flow, and the evidence for some of them."""
        equations = {level: self.equations(level) for level in dict(_FLOWS)}
        fits = [refine(self.flow, equations[level], window) for level, window in _FLOWS]
        departures = [_bounded(velocity - self.flow) for velocity, _ in fits]
        return departures, [np.log(weight + 1e-5) / 3 + 3 for _, weight in fits[::2]]


def follow(
    cells: Sequence[Field], hours: Sequence[float], quantity: Quantity, moves: bool
) -> tuple[Field, list[Field]]:
    """The flow, and the signals newest first. From frames on cells and their ages, oldest first."""
    signals = for_each(partial(to_signal, quantity=quantity), cells[::-1], cells[0])
    rows, columns = cells[0].shape
    if not moves:
        return np.zeros((2, rows // NODE, columns // NODE), np.float32), signals
    clutter = _standing_out(reduce(np.minimum, signals))
    guess = _first_guess(
        [_without(clutter, frame, quantity.nothing) for frame in cells], hours, quantity
    )
    level, window = _SECOND_GUESS
    first = Track.along(guess, [_without(clutter, s, 0) for s in signals], hours[::-1], level)
    first = replace(first, unmoved=(), moved=())
    return guess + _bounded(refine(guess, first.equations(level), window)[0] - guess), signals


def _first_guess(cells: Sequence[Field], hours: Sequence[float], quantity: Quantity) -> Field:
    rows, columns = cells[0].shape
    motion = estimate_motion(cells, np.multiply(hours, _STEPS_AN_HOUR), quantity, 1000 * CELL_KM)
    parts: Sequence[Any] = cv2.split(motion.dense((rows, columns)))
    return (
        np.stack([resize(part, (rows // NODE, columns // NODE)) for part in parts]) * _STEPS_AN_HOUR
    )


def _without(clutter: np.ndarray, frame: Field, nothing: float) -> Field:
    frame = frame.copy()
    frame[clutter] = nothing
    return frame


def _bounded(departure: Field) -> Field:
    """Growth can pass for any speed where the image is nearly flat."""
    return 40 * np.tanh(departure / 40)


def _standing_out(signal: Field) -> np.ndarray:
    return signal - cv2.blur(np.nan_to_num(signal), (7, 7)) > 1.5
