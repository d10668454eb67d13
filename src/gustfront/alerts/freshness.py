"""Whether a forecast is still current. `warn` and the service follow the same rule."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gustfront.core.times import format_duration, format_time

MIN_STALE_AFTER = np.timedelta64(1200, "s")
CLOCK_TOLERANCE = np.timedelta64(600, "s")
"""How far ahead of the clock a frame may be dated."""
REPLAY_AFTER = np.timedelta64(24, "h")
"""`warn` takes an older forecast for past weather, and a younger one for a feed that stopped."""


def current_time() -> np.datetime64:
    return np.datetime64("now", "s")


def usual_stale_after(
    step: np.timedelta64, lead: np.timedelta64, attributes: Mapping[str, Any] | None = None
) -> np.timedelta64:
    """Four of the input's steps, but not long past the forecast's end, and 20 minutes at least.

    Stations may report less often than the step. The forecast's `attributes` then say how often.
    """
    reports = np.timedelta64(int((attributes or {}).get("report_interval_seconds", 0)), "s")
    return max(min(max(4 * step, reports + 2 * step), lead + step), MIN_STALE_AFTER)


def why_not_current(
    reference_time: np.datetime64, now: np.datetime64, stale_after: np.timedelta64
) -> str | None:
    made = f"the newest forecast, from {format_time(reference_time)} UTC,"
    if reference_time - now > CLOCK_TOLERANCE:
        return f"{made} is dated in the future"
    if now - reference_time > stale_after:
        return f"{made} is over {format_duration(stale_after)} old"
    return None
