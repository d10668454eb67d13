"""ODIM HDF5 composites and nowcasts, also where providers depart from the standard."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.core.cf.layout import polar_scan
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, earth_in_metres
from gustfront.core.quantities import get_quantity, resolve_quantity
from gustfront.core.times import MINUTE
from gustfront.io.paths import time_in_name
from gustfront.io.readers.coding import Coding
from gustfront.io.readers.hdf5 import Hdf5File, load_hdf5
from gustfront.io.readers.radar.corners import CORNERS, Pair, place_grid, projection_for

# ODIM's names with our quantity and their unit, in order of preference.
_QUANTITIES = {
    "RATE": ("rain_rate", "mm h-1"),
    "ACRR": ("rain_rate", "mm"),
    **dict.fromkeys(("DBZH", "DBZ", "DBZV", "TH", "TV"), ("reflectivity", "dBZ")),
    "VIL": ("vil", "kg m-2"),
}
_SECOND = np.timedelta64(1, "s")
_UNLABELLED = "unlabelled data"
_LEAD_IN_NAME = re.compile(r"_ft(\d{1,3})(?![\da-z])|_(\d{3})-hd5$", re.IGNORECASE)
"""In minutes, as CHMI and DWD write it."""


@dataclass(frozen=True)
class _Layer:
    """One array, with the attributes that apply to it: the nearest group's win."""

    groups: tuple[str, ...]
    what: dict[str, Any]

    @property
    def array(self) -> str:
        return f"{self.groups[-1]}/data"

    @property
    def name(self) -> str:
        product = str(self.what.get("product")).upper()  # where DMI puts the quantity
        stated = str(self.what.get("quantity") or "").upper()
        return stated or (product if product in _QUANTITIES else _UNLABELLED)


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    with Hdf5File(path) as file:
        what = file.attributes("what")
        if "object" not in what:
            return None
        kind = str(what["object"]).upper()
        if kind in ("PVOL", "SCAN", "ELEV", "AZIM", "RAY"):
            raise polar_scan()
        if kind not in ("COMP", "IMAGE"):
            raise NotObservations(f"is an ODIM {kind}, not a composite")
        first, *others = _pick(list(_layers(file, what)), options)
        # Further layers are other heights or elevations, unless they are a forecast's leads.
        layers = [first, *(layer for layer in others if _is_simulated(file, layer))]
        frames = [_frame(path, file, layer, options) for layer in layers]
    return list({frame.time: frame for frame in reversed(frames)}.values())[::-1]


def _layers(file: Hdf5File, root: dict[str, Any]) -> Iterator[_Layer]:
    for dataset in file.numbered("", "dataset"):
        shared = root | file.attributes(f"{dataset}/what")
        for data in file.numbered(dataset, "data"):
            yield _Layer(("", dataset, data), shared | file.attributes(f"{data}/what"))


def _pick(layers: list[_Layer], options: ReadOptions) -> list[_Layer]:
    names = list(dict.fromkeys(layer.name for layer in layers))
    if options.variable is not None:
        known = [name for name in names if name == options.variable.upper()]
    else:
        known = [name for name in _QUANTITIES if name in names]
        if options.quantity:
            wanted = get_quantity(options.quantity).name
            known.sort(key=lambda name: _QUANTITIES[name][0] != wanted)
        known += [_UNLABELLED] * (_UNLABELLED in names)
    if not known:
        sought = options.variable or "rain or reflectivity"
        raise NotObservations(f"holds {', '.join(names) or 'nothing'}, not {sought}")
    return [layer for layer in layers if layer.name == known[0]]


def _frame(path: Path, file: Hdf5File, layer: _Layer, options: ReadOptions) -> Frame:
    what = layer.what
    label, unit = _QUANTITIES.get(layer.name, (layer.name, None))
    quantity = resolve_quantity([label], options.unit or unit, options.quantity)
    nominal, start, end = (_time(what, prefix) for prefix in ("", "start", "end"))
    period = options.period_of(quantity, unit, _period(start, end))
    time = (end or nominal) if period else (nominal or end or start)
    issued = None
    named = _LEAD_IN_NAME.search(path.name)
    if named or _is_simulated(file, layer):
        lead = int(named[1] or named[2]) * MINUTE if named else None
        time, issued = _forecast_times(path, nominal, None if period else start, end, lead)
    coding = Coding(
        quantity,
        options.factor(quantity, unit, period),
        float(what.get("gain") or 1),
        float(what.get("offset") or 0),
        unobserved=(float(what["nodata"]),) if "nodata" in what else (),
        nothing=(float(what["undetect"]),) if "undetect" in what else (),
    )
    where: dict[str, Any] = {}
    for group in layer.groups:
        where |= file.attributes(f"{group}/where")
    grid = _read_grid(file.shape(layer.array), where, options.crs)
    load = partial(load_hdf5, path, layer.array, coding)
    frame = Frame(time, grid, quantity, load, issued=issued, period=period)
    return frame if where.get("projdef") else frame.using("crs")


def _period(start: np.datetime64 | None, end: np.datetime64 | None) -> np.timedelta64 | None:
    if not (start and end):
        return None
    # CHMI's totals start one second after the minute.
    return end - start + _SECOND * int((end - start) % MINUTE == MINUTE - _SECOND)


def _is_simulated(file: Hdf5File, layer: _Layer) -> bool:
    marks = (file.attributes(f"{group}/how", ("simulated",)) for group in layer.groups[::-1])
    return str(next(filter(None, marks), {}).get("simulated")).lower() in ("true", "1")


def _forecast_times(
    path: Path,
    nominal: np.datetime64 | None,
    start: np.datetime64 | None,
    end: np.datetime64 | None,
    lead: np.timedelta64 | None,
) -> tuple[np.datetime64, np.datetime64 | None]:
    """When it is valid, and when it was issued. Lead 0 is an observation, with no such time.

    DWD's nominal time is that of the issue, and CHMI's names hold the valid time.
    """
    stated = [time for time in (nominal, start, end, time_in_name(path)) if time is not None]
    if not stated:
        raise GustfrontError("is a forecast, but states no time")
    valid = max(stated)
    if lead is None:
        return valid, nominal if nominal and nominal < valid else min(stated)
    return (valid, valid - lead) if lead else (nominal or valid, None)


def _time(what: dict[str, Any], prefix: str) -> np.datetime64 | None:
    """None where it is blank."""
    date, clock = (str(what.get(prefix + key, "")).strip() for key in ("date", "time"))
    if not (date.strip("0") and clock):
        return None
    if not isinstance(what[f"{prefix}time"], str):  # a number has lost its leading zeros
        clock = clock.zfill(6)
    digits = re.sub(r"\D", "", date + clock).ljust(14, "0")
    try:
        return np.datetime64(datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]}"), "s")
    except ValueError:
        raise GustfrontError(
            f"its {prefix}date and time, {date} {clock}, are not a valid time"
        ) from None


def _read_grid(shape: tuple[int, int], where: dict[str, Any], given_crs: str | None) -> Grid:
    def pair(x: str, y: str) -> Pair | None:
        return (float(where[x]), float(where[y])) if x in where and y in where else None

    if (size := pair("ysize", "xsize")) and size != shape:
        raise GustfrontError(
            "its array is {} x {}, but its ysize and xsize are {:g} x {:g}".format(*shape, *size)
        )
    stated = ((name, pair(f"{name}_lon", f"{name}_lat")) for name in CORNERS)
    corners = tuple((name, place) for name, place in stated if place and place != (0, 0))
    pixel = pair("xscale", "yscale")
    pixel = (abs(pixel[0]), abs(pixel[1])) if pixel and all(pixel) else None
    return _grid(shape, where.get("projdef") or given_crs, corners, pixel, pair("UL_x", "UL_y"))


@lru_cache(maxsize=16)
def _grid(
    shape: tuple[int, int],
    projection: str | None,
    corners: tuple[tuple[str, Pair], ...],
    pixel: Pair | None,
    origin: Pair | None,
) -> Grid:
    crs = earth_in_metres(projection) if projection else projection_for(shape, dict(corners), pixel)
    return place_grid(shape, crs, dict(corners), pixel, origin)
