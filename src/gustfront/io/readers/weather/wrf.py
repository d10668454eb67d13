"""WRF's own output files. Their rows run from the south, and attributes give the projection."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, Loader
from gustfront.core.cf.packing import unpack
from gustfront.core.cf.times import decode_times
from gustfront.core.cf.variables import GRID_RELATIVE
from gustfront.core.errors import GustfrontError, NotObservations, suggest
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import WGS84, Grid, axes_of_positions, to_lonlat
from gustfront.core.quantities import Quantity, find_quantity, resolve_quantity, to_physical
from gustfront.core.times import Times, parse_time
from gustfront.core.weather import VARIABLES
from gustfront.io.readers.products import Fetch

_Y, _X, _TIME = "south_north", "west_east", "Time"
_PROJECTIONS = {
    1: "+proj=lcc +lat_1={TRUELAT1} +lat_2={TRUELAT2} +lat_0={TRUELAT1} +lon_0={STAND_LON}",
    2: "+proj=stere +lat_0={pole} +lat_ts={TRUELAT1} +lon_0={STAND_LON}",
    3: "+proj=merc +lat_ts={TRUELAT1} +lon_0={STAND_LON}",
}
_EARTH = "+R=6370000"
_FIELDS = {
    "reflectivity": ("REFD_COM", "COMPOSITE_REFL_10CM", "REFL_10CM", "REFD_MAX", "REFD"),
    "wind_gust": ("WSPD10MAX",),
    "u10": ("U10",),
    "v10": ("V10",),
}
"""WRF's names for each, in order of preference."""
_RAIN = ("RAINNC", "RAINC", "RAINSH")
"""Totals since the start of the run, in mm. Each may have a count of full buckets beside it."""


def scan_dataset(data: xr.Dataset, options: ReadOptions, fetch: Fetch) -> list[Frame] | None:
    if "MAP_PROJ" not in data.attrs or not {_Y, _X} <= set(data.dims):
        return None
    grid, (times, start) = _read_grid(data), _read_times(data)
    frames: list[Frame] = []
    for name, quantity in _pick(data, options).items():
        if name in _RAIN:
            frames += _rain_frames(data, fetch, grid, times, start)
            continue
        factor = options.factor(quantity, quantity.unit, None) if options.variable else 1.0
        marks = frozenset([GRID_RELATIVE] * (name in ("U10", "V10") and grid.is_projected))
        for index, time in enumerate(times):
            if name.endswith("MAX") and time == start:  # a maximum over no time is written as 0
                continue
            load = partial(_decode, partial(_read, fetch, name, index), quantity, factor)
            frames.append(Frame(time, grid, quantity, load, marks=marks, modelled=True))
    used = (
        ("variable", "unit")
        if options.variable and options.variable not in _RAIN
        else ("variable",)
    )
    return [replace(frame, issued=start).using(*used) for frame in frames]


def _pick(data: xr.Dataset, options: ReadOptions) -> dict[str, Quantity]:
    """The variables to read. The first is the one to open as observations."""
    held = [str(name) for name, array in data.items() if {_Y, _X} <= set(array.dims)]
    known = {name: VARIABLES[ours] for ours, names in _FIELDS.items() for name in names}
    known |= dict.fromkeys(_RAIN, VARIABLES["rain_rate"])
    if (name := options.variable) is not None:
        if name not in held:
            raise GustfrontError(f"no gridded variable {name!r}", suggest(name, held))
        unit = options.unit or data[name].attrs.get("units")
        return {name: known.get(name) or resolve_quantity([name], unit, options.quantity)}
    chosen: dict[str, str] = {}
    for name in (name for name in (*_FIELDS["reflectivity"], *_RAIN, *known) if name in held):
        chosen.setdefault(known[name].name, name)
    if not chosen:
        raise NotObservations("is WRF output with no reflectivity, rain or wind at 10 m")
    asked = find_quantity(options.quantity or "")
    return {
        name: known[name] for name in sorted(chosen.values(), key=lambda n: known[n] is not asked)
    }


def _read_grid(data: xr.Dataset) -> Grid:
    numbers = {
        str(k): round(float(v), 5)
        for k, v in data.attrs.items()
        if isinstance(v, float | np.number)
    }
    crs = WGS84
    if template := _PROJECTIONS.get(int(data.attrs["MAP_PROJ"])):
        crs = f"{template.format(pole=np.copysign(90, numbers['TRUELAT1']), **numbers)} {_EARTH}"
    if not {"XLONG", "XLAT"} <= set(data.variables):
        if not template:
            raise GustfrontError("is WRF output that lacks XLAT and XLONG", "add them to it")
        x, y = to_lonlat(crs).transform(numbers["CEN_LON"], numbers["CEN_LAT"], direction="INVERSE")
        shape, dx, dy = (data.sizes[_Y], data.sizes[_X]), numbers["DX"], numbers["DY"]
        return Grid.from_corner(shape, x - dx * shape[1] / 2, y + dy * shape[0] / 2, dx, dy, crs)
    first, last = (
        [
            data.variables[name].isel({_TIME: i}, missing_dims="ignore").values
            for name in ("XLONG", "XLAT")
        ]
        for i in (0, -1)
    )
    if not np.allclose(first, last):
        raise GustfrontError(
            "its nest moves, so its frames do not share one grid", "give a fixed domain"
        )
    grid = Grid.from_centres(
        *axes_of_positions(first[0], first[1], crs), crs, "m" if template else "degrees"
    )
    if template and np.allclose((grid.dx, grid.dy), (numbers["DX"], numbers["DY"]), rtol=1e-3):
        return replace(grid, dx=numbers["DX"], dy=numbers["DY"])
    return grid


def _read_times(data: xr.Dataset) -> tuple[Times, np.datetime64]:
    """The frames' times, and the start of the run."""
    start = data.attrs.get("SIMULATION_START_DATE") or data.attrs.get("START_DATE")
    if "Times" in data.variables:
        rows = data.variables["Times"].values.reshape(data.sizes.get(_TIME, 1), -1)
        texts = (b"".join(np.char.encode(row) if row.dtype.kind == "U" else row) for row in rows)
        times = np.array([_parse(text.decode()) for text in texts])
    elif "XTIME" in data.variables:
        minutes = data.variables["XTIME"]
        times = decode_times(np.ravel(minutes.values), minutes)
        start = start or str(minutes.attrs.get("units", "")).partition("since")[2].strip()
    else:
        raise GustfrontError("is WRF output that lacks Times and XTIME", "add one of them to it")
    return times, _parse(start) if start else times[0]


def _parse(text: str) -> np.datetime64:
    return parse_time(text.strip().replace("_", "T"), "its time")


def _rain_frames(
    data: xr.Dataset, fetch: Fetch, grid: Grid, times: Times, start: np.datetime64
) -> list[Frame]:
    """The rain between times. The first total counts from the start, so it is only guidance."""
    weights = {name: 1.0 for name in _RAIN if name in data}
    bucket = max(float(data.attrs.get("BUCKET_MM", 0)), 0)
    weights |= {f"I_{name}": bucket for name in weights if f"I_{name}" in data}
    rain, frames = VARIABLES["rain_rate"], []
    for index, (time, period) in enumerate(zip(times, np.diff(times, prepend=start), strict=True)):
        if period > np.timedelta64(0):
            fallen = partial(_fallen, fetch, weights, index)
            load = partial(_decode, fallen, rain, float(np.timedelta64(1, "h") / period))
            frames.append(Frame(time, grid, rain, load, period=period, modelled=index > 0))
    return frames


def _fallen(fetch: Fetch, weights: dict[str, float], index: int) -> Field:
    def since_start(at: int) -> np.ndarray:
        return np.sum(
            [k * _read(fetch, name, at).astype(float) for name, k in weights.items()], axis=0
        )

    return (since_start(index) - (since_start(index - 1) if index else 0)).astype(np.float32)


def _read(fetch: Fetch, name: str, index: int) -> Field:
    """North up. Of a variable with levels, the highest value in each column."""
    values = unpack(fetch({name: {_TIME: index}})[0]).transpose(..., _Y, _X).values
    return values.reshape(-1, *values.shape[-2:]).max(axis=0)[::-1]


def _decode(read: Loader, quantity: Quantity, factor: float) -> Field:
    return to_physical(read(), quantity, factor)
