"""The `coverage` option, for radar files that show the area beyond the radars' range as dry."""

import re
from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np
import pyproj
from numpy.typing import NDArray

from gustfront.core.arrays import Field, Loader
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, parse_length

_NUMBER = r"[+-]?\d+(?:\.\d+)?"
_CIRCLE = re.compile(rf"({_NUMBER})\s*,\s*({_NUMBER})\s*,\s*({_NUMBER}\s*[a-z]*)")
_BEARINGS = np.arange(0, 360, 0.5)
_FRACTION_BITS = 4


def unknown_range(cause: str) -> GustfrontError:
    return GustfrontError(
        f"{cause}, so places that the radar cannot see would count as dry",
        "give the radar's position and range, as in --coverage=14.28,46.07,200km, or give "
        "--coverage=all if it sees the whole map",
    )


def within_coverage(frames: list[Frame], options: ReadOptions) -> list[Frame]:
    """Observed radar frames become unknown outside the circles that the option lists."""
    if (text := str(options.coverage or "all").strip().lower()) == "all":
        return frames

    def applied(frame: Frame) -> Frame:
        _beyond_range(frame.grid, text)  # a mistake is refused before any work starts
        load = partial(_masked, frame.load, frame.grid, text)
        return replace(frame, load=load).using("coverage")

    return [
        applied(f) if f.quantity.hazard == "rain" and f.issued is None and not f.modelled else f
        for f in frames
    ]


def _masked(load: Loader, grid: Grid, text: str) -> Field:
    return np.where(_beyond_range(grid, text), np.float32(np.nan), load())


@lru_cache(maxsize=4)
def _beyond_range(grid: Grid, text: str) -> NDArray[np.bool_]:
    circles = _CIRCLE.findall(text)
    if not circles or _CIRCLE.sub("", text).strip(";, "):
        raise GustfrontError(
            f"the coverage {text!r} is not a list of radars' positions and ranges",
            "write --coverage like 14.28,46.07,200km, and put a semicolon between radars",
        )
    seen = np.zeros(grid.shape, np.uint8)
    for x, y, reach in circles:
        outline = np.stack(_outline(grid, float(x), float(y), reach), axis=1)
        own = np.zeros_like(seen)
        if (abs(outline) < 1e6).all():
            points = np.rint(outline * 2**_FRACTION_BITS).astype(np.int32)
            cv2.fillPoly(own, [points], (1,), shift=_FRACTION_BITS)
        if not own.any():
            first = "longitude" if grid.crs else "column"
            raise GustfrontError(
                f"the radar at {x},{y} with a range of {reach} sees no part of the map",
                f"in --coverage, give each radar's {first} first",
            )
        seen |= own
    return np.asarray(seen == 0)


def _outline(grid: Grid, x: float, y: float, reach: str) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows. On a map with no georeference, `x` and `y` are a column and a row too."""
    if grid.crs:
        lon, lat, metres = (
            np.full(len(_BEARINGS), v) for v in (x, y, parse_length(reach, "range"))
        )
        rows, columns = grid.place(*pyproj.Geod(ellps="WGS84").fwd(lon, lat, _BEARINGS, metres)[:2])
        return columns, rows
    if grid.spacing:
        height, width = (parse_length(reach, "range") / size for size in grid.spacing)
    elif re.fullmatch(_NUMBER, reach):
        height = width = float(reach)
    else:
        raise GustfrontError(
            f"the range {reach} cannot be drawn on a map whose pixel size is unknown",
            "give --pixel-size, or give the range as a number of pixels",
        )
    turn = np.radians(_BEARINGS)
    return x + width * np.sin(turn), y + height * np.cos(turn)
