"""Times (UTC, to the second), durations, and the step of a time axis."""

import datetime as dt
import re
import zoneinfo
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError

Times = NDArray[np.datetime64]
TimeLike = str | dt.datetime | np.datetime64
DurationLike = str | dt.timedelta | np.timedelta64

MINUTE = np.timedelta64(60, "s")
HOUR = 60 * MINUTE
MAX_GAP = 3
"""Frames more than this many steps apart belong to different events."""

JITTER = 0.25
"""How far, in steps, a frame may be from its slot: scans do not start on the second."""

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_TERM = r"(\d{1,6}(?:\.\d+)?)\s*([a-z]+)\s*"


def parse_duration(value: DurationLike, what: str = "duration") -> np.timedelta64:
    """A positive duration from "90min", "1.5h", "1h30min" or a timedelta."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        seconds = pd.Timedelta(value).total_seconds()
    else:
        text = str(value).strip().lower()
        terms = re.findall(_TERM, text) if re.fullmatch(f"(?:{_TERM})+", text) else []
        if not terms or any(unit not in _SECONDS for _, unit in terms):
            raise GustfrontError(f"{what} {value!r} is not a duration", "write it like 30min or 2h")
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in terms)
    if not seconds >= 1:
        raise GustfrontError(f"{what} must be at least one second, not {value}")
    return np.timedelta64(round(seconds), "s")


def parse_time(value: TimeLike, what: str = "time") -> np.datetime64:
    """A UTC time. Text starts with the year, since 01/02/2024 is two different days."""
    mistake = GustfrontError(f"{what} {value!r} is not a time", "write it like 2024-06-30T14:05")
    if isinstance(value, str):
        if not re.match(r"\s*(\d{4}[-/.]\d|\d{8})", value):
            raise mistake
    elif not isinstance(value, dt.date | np.datetime64):
        raise mistake
    try:
        stamp = pd.Timestamp(value.upper() if isinstance(value, str) else value)
    except ValueError:
        raise mistake from None
    if pd.isna(stamp):
        raise mistake
    return np.datetime64(stamp.round("s").to_datetime64(), "s")


@lru_cache
def time_zone(name: str) -> dt.tzinfo:
    """From "Europe/Zurich", "UTC" or "UTC+2", in any letter case."""
    fixed = re.fullmatch(r"(?:utc|gmt)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?", name.strip().lower())
    if fixed:
        offset = dt.timedelta(hours=int(fixed[2] or 0), minutes=int(fixed[3] or 0))
        return dt.timezone(-offset if fixed[1] == "-" else offset)
    for key in zoneinfo.available_timezones():
        if key.lower() == name.strip().lower().replace(" ", "_"):
            return zoneinfo.ZoneInfo(key)
    raise GustfrontError(f"unknown time zone {name!r}", "write it like Europe/Zurich or UTC+2")


def parse_period(
    start: TimeLike | None, end: TimeLike | None
) -> tuple[np.datetime64, np.datetime64]:
    """Both ends are included, and so is the whole day of an end that is a bare date."""
    first = np.datetime64("1000", "s") if start is None else parse_time(start, "start")
    last = np.datetime64("3000", "s") if end is None else parse_time(end, "end")
    if isinstance(end, str) and re.fullmatch(r"\d{8}|\d+[-/.]\d+[-/.]\d{1,2}", end.strip()):
        last = last + np.timedelta64(86399, "s")
    if last < first:
        raise GustfrontError(f"the period ends ({end}) before it starts ({start})")
    return first, last


def to_seconds(times: np.ndarray) -> Times:
    """Rounded, not cut: times stored as fractions of a day fall just short of the second."""
    return (times.astype("datetime64[ms]") + np.timedelta64(500, "ms")).astype("datetime64[s]")


def format_time(time: np.datetime64) -> str:
    return str(time.astype("datetime64[s]")).removesuffix(":00")


def format_duration(duration: np.timedelta64) -> str:
    seconds = int(duration / np.timedelta64(1, "s"))
    if seconds % 60:
        return f"{seconds}s"
    return f"{seconds // 3600}h" if seconds and seconds % 3600 == 0 else f"{seconds // 60}min"


def infer_step(times: Times) -> np.timedelta64 | None:
    """The usual step of ascending times, despite absent frames, an extra one, or jitter."""
    if len(times) < 2:
        return None
    intervals = np.diff(times) / np.timedelta64(1, "s")
    short = np.percentile(intervals, 20, method="lower")
    seconds = float(np.median(intervals[np.abs(intervals - short) <= 2 * JITTER * short]))
    minutes = round(seconds / 60)
    if minutes and abs(seconds - 60 * minutes) <= min(0.1 * seconds, 25):
        seconds = 60 * minutes
    return np.timedelta64(round(seconds), "s")


def split_at_gaps(times: Times, step: np.timedelta64, max_gap: float = MAX_GAP) -> list[slice]:
    """Runs of frames in which neighbours are at most `max_gap` steps apart."""
    starts = np.flatnonzero(np.diff(times) / step > max_gap + JITTER) + 1
    edges = [0, *starts.tolist(), len(times)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def match_times(times: Times, wanted: Times, step: np.timedelta64 | None) -> NDArray[np.intp]:
    """As `locate`, but within a minute, so that the frame of 12:00 never stands for 11:50."""
    widest = np.timedelta64(int(59 / JITTER), "s")
    return locate(times, wanted, widest if step is None or step > widest else step)


def locate(times: Times, wanted: Times, step: np.timedelta64) -> NDArray[np.intp]:
    """Index of the frame at each wanted time, give or take the jitter; -1 where it is absent."""
    after = np.searchsorted(times, wanted).clip(0, len(times) - 1)
    before = (after - 1).clip(0)
    nearest = np.where(abs(times[before] - wanted) <= abs(times[after] - wanted), before, after)
    return np.where(abs(times[nearest] - wanted) / step <= JITTER, nearest, -1)
