"""Frames in time: giving them times, putting them in order, and finding the latest."""

import filecmp
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Loader
from gustfront.core.cf.variables import NOMINAL_TIME
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.times import (
    DurationLike,
    TimeLike,
    Times,
    format_time,
    parse_duration,
    parse_time,
)
from gustfront.core.weather import valid_for

NOMINAL_START = np.datetime64("2000-01-01T00:00:00")


def frame_times(frames: Iterable[Frame]) -> Times:
    return np.array([frame.time for frame in frames], "datetime64[s]")


def space_evenly(
    frames: Sequence[Frame], first_time: TimeLike | None, step: DurationLike | None
) -> list[Frame]:
    """Give frames times in the order they come; nominal ones where the start is unknown."""
    if step is None and len(frames) > 1:
        raise GustfrontError("several frames need the time between them", "give --interval")
    start = NOMINAL_START if first_time is None else parse_time(first_time, "first time")
    interval = np.timedelta64(0, "s") if step is None else parse_duration(step, "step")
    marks = {NOMINAL_TIME} if first_time is None else set()
    counts: Counter[str] = Counter()
    spaced = []
    for frame in frames:
        time = start + counts[frame.quantity.name] * interval
        spaced.append(replace(frame, time=time, marks=frame.marks | marks))
        counts[frame.quantity.name] += 1
    return spaced


def latest_at(times: Times, frames: Sequence[Frame]) -> list[Loader]:
    """For each time the latest frame up to it, never a later one; unobserved if that is stale."""
    blank = unobserved(frames[0].grid)
    return [frames[index].load if index >= 0 else blank for index in latest_indices(times, frames)]


def latest_indices(times: Times, frames: Sequence[Frame]) -> NDArray[np.intp]:
    """Into frames that ascend in time. -1 where there is none, or where it is too old."""
    own = frame_times(frames)
    latest = np.searchsorted(own, times, "right") - 1
    return np.where(times - own[latest] <= valid_for(frames[0].quantity.name), latest, -1)


def unobserved(grid: Grid) -> Loader:
    return partial(np.full, grid.shape, np.nan, np.float32)


def in_time_order(frames: Sequence[Frame]) -> list[Frame]:
    """One frame for each time, ascending. Two that differ at one time are an error."""
    kept: dict[Any, Frame] = {}
    for frame in frames:
        twin = kept.setdefault(frame.time, frame)
        if twin is not frame and not _same_content(twin, frame):
            assert frame.time is not None
            where = " and ".join(dict.fromkeys(filter(None, (twin.source, frame.source))))
            raise GustfrontError(
                f"conflicting duplicates: two different frames for {format_time(frame.time)} "
                f"in {where or 'the data'}",
                "remove one of them",
            )
    return [kept[time] for time in sorted(kept)]


def _same_content(a: Frame, b: Frame) -> bool:
    # Comparing the files first spares decoding a whole folder that was copied twice.
    if a.source != b.source and filecmp.cmp(a.source, b.source, shallow=False):
        return True
    return np.array_equal(a.load(), b.load(), equal_nan=True)
