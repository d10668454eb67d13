"""AOD and its weather onto one box, grid and clock, as `ingest` stores them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.arrays import in_threads
from gustfront.core.cf.variables import NEAREST_WEATHER
from gustfront.core.errors import GustfrontError, log, suggest
from gustfront.core.frame_times import frame_times, in_time_order, latest_indices, unobserved
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid, satellite_height
from gustfront.core.observations import times_of
from gustfront.core.progress import track
from gustfront.core.times import Times, format_time, parse_duration
from gustfront.core.weather import (
    LAND_COVER,
    NEAREST_WITHIN,
    RETRIEVAL_QUALITY,
    TAKLIMAKAN,
    WEATHER,
)
from gustfront.io.joining import join, onto, where
from gustfront.io.readers.satellite import fy4b
from gustfront.io.regrid import coverage, grid_at_resolution, on_step, overlaps

_MATCHES = ("latest", "nearest")
_SLOT = np.timedelta64(300, "s")
"""Geostationary satellites start their scans at multiples of this."""
_EARLY = np.timedelta64(30, "s")
_KEPT_BYTES = 2**28
_BATCH = 16


def collocate(frames: Sequence[Frame], settings: Mapping[str, Any], stored: Times) -> xr.Dataset:
    """Observations by a store's settings. Frames at `stored` times are known to be daylight."""
    scans = [frame for frame in frames if frame.quantity.companions == "weather"]
    others = [frame for frame in frames if frame.quantity.companions != "weather"]
    flags = [frame for frame in others if frame.quantity.name == RETRIEVAL_QUALITY]
    others = [frame for frame in others if frame.quantity.name != RETRIEVAL_QUALITY]
    match = settings.get("weather", "latest")
    if match not in _MATCHES:
        raise GustfrontError(f"unknown weather match {match!r}", suggest(match, _MATCHES))
    grid = _target(scans, settings.get("bbox"), settings.get("resolution"))
    scans = _snapped(in_time_order(scans))
    if "step" in settings:
        kept = on_step(frame_times(scans), parse_duration(settings["step"]))
        scans = [scan for scan, keep in zip(scans, kept, strict=True) if keep]
        if not scans:
            raise GustfrontError(
                f"no scan starts on a whole {settings['step']}", "give another --step"
            )
    scans = [onto(scan, grid) for scan in scans]
    others = _nearest(others) if match == "nearest" else others
    join([*scans, *others])  # what does not fit is refused before anything is decoded
    flags = [onto(frame, grid) for frame in _snapped(in_time_order(flags))]
    observations = join([*_daylight(scans, stored), *flags, *others])
    _report_gaps(times_of(observations), others)
    _report_edges(grid, others)
    observations.encoding["sources"] = sorted({frame.source for frame in frames} - {""})
    return observations


def _target(scans: Sequence[Frame], bbox: Sequence[float] | None, resolution: str | None) -> Grid:
    """A box cut from a satellite's view becomes a grid of longitude and latitude."""
    own = scans[0].grid
    if bbox is None and fy4b.is_its_grid(own):
        bbox, resolution = TAKLIMAKAN.bounds, resolution or "x".join(map(str, TAKLIMAKAN.shape))
    shape = re.fullmatch(r"(\d+)\s*x\s*(\d+)", str(resolution).strip().lower())
    if bbox is None or not (own.crs and (shape or satellite_height(own.crs))):
        for scan in {scan.grid: scan for scan in scans}.values():
            if not scan.grid.matches(own):
                raise GustfrontError(
                    f"mixed grids: {scan.source} does not line up with {scans[0].source}",
                    "give only files that share one grid",
                )
        grid = own if bbox is None else own.around(bbox)
        return grid if resolution is None else grid_at_resolution(grid, resolution)
    own.around(bbox)  # for its errors
    west, south, east, north = bbox
    width, height = (east - west) % 360 or 360, north - south
    box = Grid.from_corner((2, 2), west, north, width / 2, height / 2, "EPSG:4326")
    grid = grid_at_resolution(box, resolution or f"{round(own.dx, -2)}m")
    if not overlaps(own, grid):
        raise GustfrontError(f"{scans[0].source} does not see {where(grid)}", "give another --bbox")
    return grid


def _snapped(scans: Sequence[Frame]) -> list[Frame]:
    """Scans start a minute or two into their slot. Of two in one slot, the first stays."""
    slots: dict[Any, Frame] = {}
    for scan in scans:
        time = scan.time
        if time is not None and scan.grid.crs and satellite_height(scan.grid.crs):
            time = time + _EARLY
            time = time - (time - np.datetime64(0, "s")) % _SLOT
        slots.setdefault(time, replace(scan, time=time))
    return list(slots.values())


def _daylight(scans: Sequence[Frame], stored: Times) -> list[Frame]:
    """Without the scans that retrieved nothing, so that each night ends an event."""
    known = np.isin(frame_times(scans), stored)
    kept = [scan for scan, there in zip(scans, known, strict=True) if there]
    new = [scan for scan, there in zip(scans, known, strict=True) if not there]
    room = _KEPT_BYTES // (4 * math.prod(scans[0].grid.shape))
    size = int(np.clip(room // 4, 1, _BATCH))
    batches = [new[start : start + size] for start in range(0, len(new), size)]
    for batch in track(batches, "Finding daylight", len(batches)):
        for scan, field in zip(batch, in_threads(lambda s: s.load(), batch), strict=True):
            if not np.isnan(field).all():
                room -= 1
                kept.append(replace(scan, load=partial(np.copy, field)) if room >= 0 else scan)
    if not kept:
        first, last = (format_time(time) for time in frame_times(scans)[[0, -1]])
        raise NothingRetrieved(
            f"no AOD was retrieved in the box from {first} to {last} UTC: it is all night or cloud",
            "give daytime files",
        )
    if len(kept) < len(scans):
        log.info("left out %d scans with no retrieval, as at night", len(scans) - len(kept))
    return kept


class NothingRetrieved(GustfrontError):
    """Every scan is blank."""


def _nearest(frames: Sequence[Frame]) -> list[Frame]:
    """Retimed so that the latest frame at any time is the nearest one, or blank if none is near."""
    retimed = [
        frame for frame in frames if frame.quantity.name not in WEATHER.keys() - {LAND_COVER}
    ]
    for name in {frame.quantity.name for frame in frames} & WEATHER.keys() - {LAND_COVER}:
        series = in_time_order([frame for frame in frames if frame.quantity.name == name])
        times, second = frame_times(series), np.timedelta64(1, "s")
        halves = np.diff(times) // 2
        before = np.minimum(np.append(NEAREST_WITHIN, halves - second), NEAREST_WITHIN)
        after = np.append(halves, 2 * NEAREST_WITHIN)
        for frame, time, early, late in zip(series, times, before, after, strict=True):
            frame = replace(frame, marks=frame.marks | {NEAREST_WEATHER})
            retimed.append(replace(frame, time=time - early))
            if late > NEAREST_WITHIN:
                blank = unobserved(frame.grid)
                retimed.append(replace(frame, time=time + NEAREST_WITHIN + second, load=blank))
    return retimed


def _report_gaps(times: Times, others: Sequence[Frame]) -> None:
    lacking: dict[int, list[str]] = {}
    for name in dict.fromkeys(frame.quantity.name for frame in others):
        series = [frame for frame in others if frame.quantity.name == name]
        series.sort(key=lambda frame: frame.time)  # type: ignore[arg-type, return-value]
        count = int(np.count_nonzero(latest_indices(times, series) < 0))
        lacking.setdefault(count, []).append(name)
    for count, names in lacking.items():
        if count:
            log.warning("%d of %d frames have no %s", count, len(times), ", ".join(names))


def _report_edges(grid: Grid, others: Sequence[Frame]) -> None:
    for own, frame in {frame.grid: frame for frame in others}.items():
        if not own.matches(grid) and (share := coverage(own, grid)) < 0.99:
            log.warning("%s covers only %.0f%% of the box", frame.source, 100 * share)
