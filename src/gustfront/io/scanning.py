"""From what the readers found to frames with times, and to a notice of what they skipped."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from gustfront.core.errors import GustfrontError, log
from gustfront.core.frame_times import space_evenly
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.weather import WEATHER
from gustfront.io.coverage import within_coverage
from gustfront.io.no_echo import read_missing
from gustfront.io.paths import hold_epoch_seconds
from gustfront.io.readers import timed_by_name
from gustfront.io.readers.offering import Scan
from gustfront.io.selecting import few


class NothingFound(GustfrontError):
    """No file of the input holds observations."""


def timed_frames(scan: Scan) -> list[Frame]:
    """All but those that the `finishers` make."""
    frames = [frame for _, listed in scan.events for frame in listed()] + scan.frames
    if not frames:
        return []
    frames = read_missing(_with_times(frames, scan.options), scan.options)
    return within_coverage(frames, scan.options)


def report_skipped(scan: Scan, found_any: bool, where: str) -> None:
    # A shell glob also names files that are not data, so only a single file must be data.
    lone = len(scan.files) == 1 and all(scan.files.values())
    for path, reason in () if found_any else scan.skipped.items():
        if lone or path.suffix.lower() == ".npy" or "has no readings" in reason.cause:
            raise reason
    names = few(path.name for path in scan.skipped if path.suffix.lower() != ".png")
    if not found_any:
        only = f" (only {names})" if names else ""
        raise NothingFound(
            f"{where}: no observations{only}",
            "run `gustfront info` on one file to see why it is not read",
        )
    if names:
        log.info("skipped these files, which are not observations: %s", names)


def _with_times(frames: list[Frame], options: ReadOptions) -> list[Frame]:
    if options.first_time is not None:
        spaced = space_evenly(frames, options.first_time, options.interval)
        return [frame.using("first_time", "interval") for frame in spaced]
    per_source = Counter((frame.source, frame.quantity.name) for frame in frames)
    frames = [
        timed_by_name(frame, options)
        if (frame.time is None or (options.time_format and not frame.event))
        and frame.quantity.name not in WEATHER
        and per_source[frame.source, frame.quantity.name] == 1
        else frame
        for frame in frames
    ]
    alone = {f.source for f in frames if not f.time and per_source[f.source, f.quantity.name] == 1}
    if options.interval is None and hold_epoch_seconds(list(map(Path, sorted(alone)))):
        epoch = replace(options, time_format="%s")
        frames = [timed_by_name(f, epoch) if f.source in alone else f for f in frames]
    untimed = [frame for frame in frames if frame.time is None]
    if len(untimed) == len(frames) and options.interval is not None:
        return [frame.using("interval") for frame in space_evenly(frames, None, options.interval)]
    if untimed:
        raise GustfrontError(
            f"{untimed[0].source}: states no time",
            "give --first-time and --interval, or --time-format to read it from the file's name",
        )
    return frames
