"""The service's clock, which follows either real time or an archive."""

import time

import numpy as np

from gustfront.alerts.freshness import CLOCK_TOLERANCE
from gustfront.core.errors import GustfrontError
from gustfront.core.times import MAX_GAP, Times, infer_step


class Clock:
    replay = False
    ended = False
    tolerance = CLOCK_TOLERANCE
    """How far ahead of the clock a frame may be dated. One from 2099 must not become the latest."""

    def now(self) -> np.datetime64:
        return np.datetime64("now", "s")

    def tick(self, times: Times) -> float:
        """Called when all work is done, with the frames' times. Gives the seconds to wait."""
        return np.inf


class Replay(Clock):
    """Moves from frame to frame, `speed` times faster than they came, and waits for the work."""

    replay = True
    tolerance = np.timedelta64(0, "s")

    def __init__(self, speed: float, start: np.datetime64 | None = None) -> None:
        if not speed > 0:
            raise GustfrontError(f"the speed must be above 0, not {speed}")
        self.start, self._speed = start, speed
        self._now: np.datetime64 | None = None
        self._moved = 0.0

    def now(self) -> np.datetime64:
        return np.datetime64(0, "s") if self._now is None else self._now

    def tick(self, times: Times) -> float:
        if not len(times):
            return np.inf
        if self._now is None:
            index = 0 if self.start is None else int(np.searchsorted(times, self.start))
            index = min(index, len(times) - 1)
        else:
            index = int(np.searchsorted(times, self._now, "right"))
            self.ended = index == len(times)
            if self.ended:
                return np.inf
            gap = times[index] - self._now
            # A long gap, such as a night with no AOD, is shortened.
            gap = min(gap, MAX_GAP * (infer_step(times[max(index - 12, 0) : index + 12]) or gap))
            due = self._moved + float(gap / np.timedelta64(1, "s")) / self._speed
            if time.monotonic() < due:
                return due - time.monotonic()
        self._now, self._moved = times[index], time.monotonic()
        return 0.0
