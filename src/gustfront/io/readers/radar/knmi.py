"""KNMI's HDF5 radar composites and nowcasts."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.core.cf.layout import polar_scan
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import FINEST_METRES, Grid, earth_in_metres
from gustfront.core.quantities import resolve_quantity
from gustfront.io.readers.coding import Coding
from gustfront.io.readers.hdf5 import Hdf5File, load_hdf5
from gustfront.io.readers.radar.corners import check_corners

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?"
# Not strptime: its month names follow the locale.
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_PERIOD = ("product_datetime_start", "product_datetime_end")
_PARAMETER, _VALID = "image_geo_parameter", "image_datetime_valid"
_CALIBRATION = ("calibration_formulas", "calibration_missing_data", "calibration_out_of_image")
_PLACEMENT = ("pixel_size_x", "pixel_size_y", "column_offset", "row_offset", "product_corners")
_LATE_SECONDS = 10
_QUANTITIES = {"PRECIP": "rain_rate", "ACCUMULAT": "rain_rate", "RAIN": "rain_rate", "REFL": "dbz"}
"""By how the name of an image's parameter starts."""


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    with Hdf5File(path) as file:
        if "overview" not in file:
            return None
        if "scan1" in file:
            raise polar_scan()
        start, end = map(_time, file.required("overview", *_PERIOD))
        images = _pick(file, options)
        grid = _read_grid(file, file.shape(f"{next(iter(images))}/image_data"))
        times = [_time(about[_VALID]) for about in images.values() if _VALID in about]
        if len(set(times)) < 2:
            image, about = next(iter(images.items()))
            return [_frame(path, file, image, about, grid, end, end - start, options)]
        # A nowcast. Its totals state no period, but they follow one another.
        step = np.diff(np.unique(times)).min()
        frames = [
            _frame(path, file, image, about, grid, time, step, options)
            for (image, about), time in zip(images.items(), times, strict=True)
        ]
    # Even lead 0 is no observation, since it reads as dry where no radar sees.
    return [replace(frame, issued=start) for frame in frames]


def _pick(file: Hdf5File, options: ReadOptions) -> dict[str, dict[str, Any]]:
    """The images of the first parameter that we read. Others hold its quality, for example."""
    images = {
        name: file.attributes(name, (_PARAMETER, _VALID)) for name in file.numbered("", "image")
    }
    held = list(dict.fromkeys(str(about.get(_PARAMETER)) for about in images.values()))
    known = [name for name in held if name.upper().startswith(tuple(_QUANTITIES))]
    if not (known or (held and options.quantity and options.unit)):
        raise NotObservations(f"holds {', '.join(held) or 'nothing'}, not rain or reflectivity")
    return {k: about for k, about in images.items() if about.get(_PARAMETER) == (known or held)[0]}


def _frame(
    path: Path,
    file: Hdf5File,
    image: str,
    about: dict[str, Any],
    grid: Grid,
    time: np.datetime64,
    period: np.timedelta64,
    options: ReadOptions,
) -> Frame:
    name, _, unit = about[_PARAMETER].rstrip("]").partition("_[")
    labels = [label for start, label in _QUANTITIES.items() if name.upper().startswith(start)]
    quantity = resolve_quantity(labels, options.unit or unit, options.quantity)
    formula, *codes = file.required(f"{image}/calibration", *_CALIBRATION)
    # Code 0 is declared as missing in many files, but it is what they store where it is dry.
    unobserved = {code for code in codes if code}
    if file.dtype(f"{image}/image_data") == np.uint8:  # some declare the codes of 16 bits
        unobserved = {code % 256 for code in unobserved}
    coding = Coding(
        quantity,
        options.factor(quantity, unit, period),
        *parse_calibration(formula),
        unobserved=tuple(unobserved),
        nothing=(0,) if 0 in codes else (),
    )
    load = partial(load_hdf5, path, f"{image}/image_data", coding)
    return Frame(time, grid, quantity, load, period=options.period_of(quantity, unit, period))


def parse_calibration(formula: str) -> tuple[float, float]:
    """Gain and offset from text such as "GEO = 0.5 * PV + -32". It is never evaluated."""
    compact = "".join(formula.upper().split())
    found = re.fullmatch(rf"GEO=({_NUMBER})\*PV(?:([+-])({_NUMBER}))?", compact)
    if found is None:
        raise GustfrontError(f"its calibration {formula[:60]!r} is not GEO=a*PV+b")
    return float(found[1]), float(found[3] or 0) * (-1 if found[2] == "-" else 1)


def _time(text: str) -> np.datetime64:
    """Some products' times are a few seconds past their minute."""
    day, month, year, clock = re.split(r"[-;]", text.upper())
    hours, minutes, seconds = (int(float(part)) for part in clock.split(":"))
    elapsed = 3600 * hours + 60 * minutes + (seconds if seconds > _LATE_SECONDS else 0)
    date = np.datetime64(f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2}", "s")
    return date + np.timedelta64(elapsed, "s")


def _read_grid(file: Hdf5File, shape: tuple[int, int]) -> Grid:
    (projection,) = file.required("geographic/map_projection", "projection_proj4_params")
    return _grid(shape, projection, *file.required("geographic", *(f"geo_{k}" for k in _PLACEMENT)))


@lru_cache(maxsize=16)
def _grid(
    shape: tuple[int, int],
    projection: str,
    dx: float,
    dy: float,
    column_offset: float,
    row_offset: float,
    corners: tuple[float, ...],
) -> Grid:
    terms = (term.lstrip("+") for term in earth_in_metres(projection).split())
    crs = " ".join([*(f"+{term}" for term in terms if not term.startswith("units=")), "+units=m"])
    metres = 1000 if abs(dx) < FINEST_METRES else 1
    dx, dy = dx * metres, dy * metres
    grid = Grid.from_corner(shape, column_offset * dx, row_offset * dy, dx, -dy, crs)
    places = zip(corners[::2], corners[1::2], strict=True)
    stated = dict(zip(("LL", "UL", "UR", "LR"), places, strict=True))
    check_corners(grid, stated, "geo_product_corners")
    return grid
