"""A window with its feed's faults taken out, and what a forecast from it must leave unknown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.observations import times_of
from gustfront.core.readings import readings_of
from gustfront.core.times import MINUTE, Times, format_time
from gustfront.core.windows import Window, history_indices, read_frame, read_window, spans
from gustfront.models.feed.blocks import Blocks, Mask
from gustfront.models.feed.faults import FeedFault
from gustfront.models.feed.monitor import FeedMonitor
from gustfront.models.protocol import Needs
from gustfront.motion import estimate_motion

FAULT = "feed_fault"
"""The attribute that names every fault in the frames that a forecast started from."""
FAULT_STATE = "feed_status"
"""Beside it: "failed" or "incomplete" while a fault lasts, and "recovered" after it."""
_BRIDGED = 20 * MINUTE
"""For so long the last good frames stand in, just as a forecast stays current for so long."""
_MOTION_FRAMES = 4


@dataclass(frozen=True)
class Screened:
    window: Window
    attributes: dict[str, str] = field(default_factory=dict)
    unknown: Mask | None = None
    """The pixels where a lasting fault leaves the present unknown."""


def without_unknown(lead: Lead, unknown: Mask, everywhere: bool) -> Lead:
    """Models give a low chance where they see nothing, which would read as `clear`.

    `lead` and `unknown` may be one tile. `everywhere` says whether the whole grid is unknown.
    """

    def without(pixels: Mask) -> Lead:
        return lead.map(lambda array: np.where(pixels, np.float32(np.nan), array))

    if everywhere:
        return without(unknown)
    # Rain that moves in from a working radar is known when it arrives, but a total is not.
    depths = without(unknown).depths if lead.depths else ()
    return replace(without(unknown & np.isnan(lead.field)), depths=depths)


def screen(
    observations: xr.Dataset,
    indices: list[int],
    window: Window,
    needs: Needs,
    monitor: FeedMonitor | None,
) -> Screened:
    """`window` was read from the frames `indices`. Stations have checks of their own."""
    if readings_of(observations) is not None:
        return Screened(window)
    times, blocks = times_of(observations)[: indices[-1] + 1], Blocks.of(window.grid)
    held = dict(zip(indices, window.frames, strict=True))

    def read(index: int) -> Field:
        return held[index] if index in held else read_frame(observations, index)

    found = (monitor or FeedMonitor()).check(blocks, window.quantity, times, read, indices)
    faults = [f for f in found if any(map(f.covers, times[indices])) and _matters(f)]
    if not faults:
        return Screened(window)
    # A frame from a fault that is over counts as absent, unless too little history would be left.
    chosen = _history(
        times,
        [f for f in found if f.ended and _matters(f)],
        window.step,
        needs.history_for(window.quantity, window.step),
    )
    if chosen != indices and spans((window.time - times[chosen]) / window.step, needs.min_history):
        window, indices = read_window(observations, chosen, window.step, window.others), chosen

    frames, notes = list(window.frames), []
    unknown = np.zeros(window.grid.shape, bool)
    for fault in faults:
        region, outcome = blocks.pixels(fault.region), "those frames are left out"
        estimate = None if fault.ended else _bridge(fault, found, times, read, window)
        for position, time in enumerate(times[indices]):
            if fault.covers(time):
                instead = np.float32(np.nan) if estimate is None else estimate(time)
                frames[position] = np.where(region, instead, frames[position])
        if estimate is not None and fault.last_good is not None:
            outcome = f"the forecast starts from the frame of {format_time(fault.last_good)} UTC"
        elif not fault.ended:
            unknown |= region
            outcome = f"the forecast{' there' * (not fault.whole)} is unknown"
        if not (fault.ended and fault.kind == "nodata"):  # that is only an absent frame
            notes.append(f"{fault.describe(blocks, window.quantity)}, so {outcome}")
    attributes = {FAULT: "; ".join(notes), FAULT_STATE: _state(faults)} if notes else {}
    return Screened(replace(window, frames=frames), attributes, unknown if unknown.any() else None)


def _matters(fault: FeedFault) -> bool:
    """A past hole in the coverage misleads no model."""
    return not (fault.ended and fault.kind == "nodata" and not fault.whole)


def _state(faults: Sequence[FeedFault]) -> str:
    lasting = [fault for fault in faults if not fault.ended]
    if any(fault.whole or fault.kind != "nodata" for fault in lasting):
        return "failed"
    return "incomplete" if lasting else "recovered"


def _history(
    times: Times, faults: Sequence[FeedFault], step: np.timedelta64, count: int
) -> list[int]:
    """Up to the last of `times`, without the frames of `faults`."""
    sound = np.ones(len(times), bool)
    for fault in faults:
        sound[:-1] &= (times[:-1] < fault.since) | (times[:-1] > fault.until)
    kept = np.flatnonzero(sound)
    return kept[history_indices(times[kept], len(kept) - 1, step, count)].tolist()


def _bridge(
    fault: FeedFault,
    faults: Sequence[FeedFault],
    times: Times,
    read: Callable[[int], Field],
    window: Window,
) -> Callable[[np.datetime64], Field] | None:
    """What stands in for a faulty frame. For rain it is the last good frame, moved to that time.

    None if that frame is too old, or if there are too few to give a motion.
    """
    good = fault.last_good
    if good is None or window.time - good > _BRIDGED:
        return None
    if window.quantity.has_gaps:  # its models look back by themselves, and say that they did
        return lambda _: np.full(window.grid.shape, np.nan, np.float32)
    if window.quantity.hazard != "rain":
        return lambda _: read(int(np.searchsorted(times, good)))
    overlapping = [f for f in faults if (f.region & fault.region).any()]
    picked = _history(times[times <= good], overlapping, window.step, _MOTION_FRAMES)
    if len(picked) < 2 or any(other.covers(good) for other in overlapping):
        return None
    frames, ages = list(map(read, picked)), (good - times[picked]) / window.step
    minutes = float(window.step / MINUTE)
    motion = estimate_motion(frames, ages, window.quantity, window.grid.resolution, minutes)
    return lambda time: next(motion.advect(frames[-1], [float((time - good) / window.step)]))
