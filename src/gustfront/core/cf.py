"""What a CF dataset means: which variable, which axes, which grid, which times."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError, NotObservations, suggest
from gustfront.core.grid import Grid, crs_from, crs_from_cf
from gustfront.core.quantities import (
    QUANTITIES,
    Quantity,
    get_quantity,
    normalise_unit,
    recognise,
    resolve_quantity,
)
from gustfront.core.readings import STATION
from gustfront.core.times import Times, parse_duration, to_seconds
from gustfront.core.weather import COMPANIONS, WEATHER

_AXIS_NAMES = {
    "X": {"x", "xc", "lon", "longitude", "rlon", "grid_longitude", "easting", "nx", "column"}
    | {"projection_x_coordinate", "degrees_east", "degree_east", "degrees_e"},
    "Y": {"y", "yc", "lat", "latitude", "rlat", "grid_latitude", "northing", "ny", "row"}
    | {"projection_y_coordinate", "degrees_north", "degree_north", "degrees_n"},
}
NOMINAL_TIME = "nominal_time"
NEAREST_WEATHER = "nearest_weather"
"""The weather beside a frame may be from after it."""
SIMULATED = "simulated"
TARGET = "gustfront_quantity"
"""The attribute that tells the forecast quantity from its companions."""
_DUST_ONLY = ("duexttau", "duaod550")
"""They give way to the total AOD, which is what satellites see."""
_METRES = {"m": 1.0, "km": 1000.0}


@dataclass(frozen=True)
class Layout:
    """How one variable of a dataset maps to frames on a north-up grid."""

    variable: str
    grid: Grid
    y: Hashable
    x: Hashable
    along: Hashable | None
    """The dimension that counts frames; None where the variable is one frame."""
    flip_y: bool
    flip_x: bool

    def frame(self, variable: xr.Variable, index: int) -> xr.Variable:
        """One frame, still lazy and in the dataset's own orientation."""
        spare = (dim for dim in variable.dims if dim not in (self.y, self.x))
        return variable.isel({dim: index if dim == self.along else 0 for dim in spare})

    def orient(self, frame: xr.Variable) -> np.ndarray:
        values = frame.transpose(self.y, self.x).values
        return values[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def pick_variable(
    data: xr.Dataset, variable: str | None, quantity: str | None, unit: str | None
) -> tuple[str, Quantity]:
    """The variable to read and the quantity it holds, from options, names and units."""
    gridded = [str(name) for name, array in data.data_vars.items() if _is_field(data, array)]
    stated = quantity or data.attrs.get(TARGET)
    wanted = get_quantity(str(stated)) if stated else None
    if variable is not None:
        if variable not in gridded:
            raise GustfrontError(f"no gridded variable {variable!r}; {suggest(variable, gridded)}")
        gridded = [variable]
    if not gridded:
        raise NotObservations("holds no gridded variable")
    if len(gridded) == 1:
        attributes = data.variables[gridded[0]].attrs
        labels = _labels(gridded[0], attributes)
        return gridded[0], resolve_quantity(labels, unit or attributes.get("units"), quantity)
    known = {}
    for name in gridded:
        attributes = data.variables[name].attrs
        if found := recognise(_labels(name, attributes), attributes.get("units")):
            known[name] = found
    if not known:
        raise GustfrontError(
            f"cannot tell which of {', '.join(gridded)} to read; give --variable and --quantity"
        )
    held = [q for q in QUANTITIES.values() if q in known.values()]
    best = wanted if wanted in held else held[0]
    names = [name for name, q in known.items() if q is best]
    names = [name for name in names if name.lower() not in _DUST_ONLY] or names
    if len(names) > 1 and best.name not in names:
        raise GustfrontError(f"{' and '.join(names)} both hold {best.name}; pick with --variable")
    return (best.name if best.name in names else names[0]), best


def find_companions(data: xr.Dataset, quantity: Quantity) -> dict[str, Quantity]:
    """The variables that go with `quantity`, by their names in the dataset."""
    wanted = COMPANIONS.get(quantity.name, ())
    found = {}
    for name, array in data.data_vars.items() if wanted else ():
        held = WEATHER.get(str(name)) or QUANTITIES.get(str(name))
        if held and held.name in wanted and _is_field(data, array):
            found[str(name)] = held
    return found


def _is_field(data: xr.Dataset, array: xr.DataArray) -> bool:
    if STATION in array.dims:
        return False
    bounds = {v.attrs.get("bounds") for v in data.variables.values()}
    position = _axis(array.name, array.attrs) is not None
    return array.ndim >= 2 and array.dtype.kind in "fiu" and not (position or array.name in bounds)


def _labels(name: str, attributes: Mapping[Hashable, Any]) -> list[str]:
    labels = (name, attributes.get("standard_name"), attributes.get("long_name"))
    return [str(label) for label in labels if label]


def _axis(name: Hashable, attributes: Mapping[Hashable, Any]) -> str | None:
    labels = (name, *(attributes.get(key) for key in ("axis", "standard_name", "units")))
    words = {str(label).lower() for label in labels}
    return next((axis for axis, names in _AXIS_NAMES.items() if words & names), None)


def _axis_coordinate(data: xr.Dataset, dim: Hashable) -> tuple[Hashable, xr.Variable | None]:
    """The variable that gives positions along `dim`, which need not share its name."""
    if dim in data.variables:
        return dim, data.variables[dim]
    for name, variable in data.variables.items():
        if variable.dims == (dim,) and _axis(name, variable.attrs):
            return name, variable
    return dim, None


def read_layout(data: xr.Dataset, name: str, crs: str | None = None) -> Layout:
    """Find a variable's axes and grid. `crs` stands in where the dataset has no grid mapping."""
    variable = data.variables[name]
    if {"azimuth", "range"} & {str(dim).lower() for dim in variable.dims}:
        raise polar_scan()
    time = _time_variable(data, name)
    timed = data.variables[time].dims if time is not None else ()
    found: dict[str | None, Hashable] = {}
    for dim in variable.dims:
        label, coordinate = _axis_coordinate(data, dim)
        found[_axis(label, coordinate.attrs if coordinate is not None else {})] = dim
    if "X" in found and "Y" in found:
        y, x = found["Y"], found["X"]
    else:
        plane = [dim for dim in variable.dims if dim not in timed and variable.sizes[dim] > 1]
        if len(plane) < 2:
            raise GustfrontError(f"{name} is not on a grid: its dimensions are {variable.dims}")
        y, x = plane[-2:]
    long = [dim for dim in variable.dims if dim not in (y, x) and variable.sizes[dim] != 1]
    if extra := ([dim for dim in long if dim not in timed] if timed else long[1:]):
        raise GustfrontError(
            f"{name} has the extra dimension {extra[-1]!r} of length "
            f"{variable.sizes[extra[-1]]}; select one level first"
        )
    Grid((variable.sizes[y], variable.sizes[x]), 0, 0, 1, 1)  # refuse a huge grid before reading
    crs = _grid_mapping(data, variable) or crs
    xs, ys, unit = _positions(data, x, y, crs)
    if unit == "degrees" and crs is None:
        crs = "EPSG:4326"
    grid = Grid.from_centres(xs, ys, crs, unit)
    return Layout(name, grid, y, x, long[0] if long else None, ys[0] < ys[-1], xs[0] > xs[-1])


def polar_scan() -> GustfrontError:
    return GustfrontError(
        "is a polar radar scan, not a composite; grid it first with xradar or wradlib"
    )


def _grid_mapping(data: xr.Dataset, variable: xr.Variable) -> str | None:
    named = variable.attrs.get("grid_mapping") or variable.encoding.get("grid_mapping", "")
    for name in (str(named).split(":")[0], *data.variables):
        attributes = data.variables[name].attrs if name in data.variables else {}
        if attributes and (name == named or {"grid_mapping_name", "crs_wkt"} & set(attributes)):
            return crs_from_cf({str(key): value for key, value in attributes.items()})
    return None


def _positions(
    data: xr.Dataset, x: Hashable, y: Hashable, crs: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    (x_name, x_axis), (_, y_axis) = _axis_coordinate(data, x), _axis_coordinate(data, y)
    if x_axis is None or y_axis is None:
        return _positions_without_axes(data, x, y, crs)
    xs, ys = (unpack(axis).values.astype(float) for axis in (x_axis, y_axis))
    unit = normalise_unit(str(x_axis.attrs.get("units", "")))
    by_name = not unit and str(x_name).lower() in ("lon", "longitude")
    system = crs_from(crs) if crs else None
    if unit.startswith("deg") or by_name or (system and system.is_geographic):
        if system and not system.is_geographic:
            raise GustfrontError("the axes are in degrees but the grid mapping is projected")
        xs = np.unwrap(xs, period=360)
        return (xs - 360 if xs.min() >= 180 else xs), ys, "degrees"
    if unit.startswith("rad") and crs and (height := satellite_height(crs)):
        return xs * height, ys * height, "m"  # scan angles
    if unit in _METRES:
        factor = _METRES[unit] / (system.axis_info[0].unit_conversion_factor if system else 1.0)
        return xs * factor, ys * factor, "m"
    if system and unit not in ("", "1"):
        raise GustfrontError(f"unknown unit {unit!r} on the x axis; use m, km or degrees")
    return xs, ys, "m" if system else "1"


@lru_cache(maxsize=16)
def satellite_height(crs: str) -> float | None:
    """In metres, if this is a geostationary satellite's view."""
    return crs_from(crs).to_cf().get("perspective_point_height")


def _positions_without_axes(
    data: xr.Dataset, x: Hashable, y: Hashable, crs: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    planes = {
        _axis(name, variable.attrs): variable
        for name, variable in data.variables.items()
        if set(variable.dims) == {x, y}
    }
    if "X" in planes and "Y" in planes:
        lon, lat = (planes[axis].transpose(y, x).values.astype(float) for axis in "XY")
        if not (np.allclose(lon, lon[:1]) and np.allclose(lat, lat[:, :1])):
            raise GustfrontError(
                "the grid is given only by curved longitudes and latitudes; "
                "add its x and y axes and grid mapping"
            )
        return np.unwrap(lon[0], period=360), lat[:, 0], "degrees"
    if crs:
        raise GustfrontError("has a grid mapping but no x and y coordinates")
    return np.arange(float(data.sizes[x])), np.arange(float(data.sizes[y]))[::-1], "1"


def _is_time(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "M" or " since " in str(variable.attrs.get("units", "")).lower()


def _time_variable(data: xr.Dataset, name: str) -> Hashable | None:
    dims = set(data.variables[name].dims)
    candidates = [
        key
        for key, variable in data.variables.items()
        if _is_time(variable) and set(variable.dims) <= dims
        # CAMS gives valid times by lead and by start, of which one may be long.
        if variable.ndim <= 1 or (key == "valid_time" and variable.size in variable.shape)
    ]

    def rank(key: Hashable) -> tuple[bool, ...]:
        variable = data.variables[key]
        standard = variable.attrs.get("standard_name") == "time"
        return variable.size > 1, key == "valid_time", key == "time", standard, key in dims

    return max(candidates, key=rank, default=None)


def decode_times(values: np.ndarray, like: xr.Variable) -> Times:
    if values.dtype.kind != "M":
        calendar = str(like.attrs.get("calendar", "standard")).lower()
        attributes = {"units": like.attrs["units"], "calendar": calendar}
        raw = xr.Variable("time", values.ravel(), attributes)
        try:
            decoded = xr.coders.CFDatetimeCoder(use_cftime=False).decode(raw).values
        except ValueError:
            raise GustfrontError(
                f"cannot read times in {like.attrs['units']!r} ({calendar} calendar); "
                "give them with --first-time and --interval"
            ) from None
        values = decoded.reshape(values.shape)
    if np.isnat(values).any():
        raise GustfrontError("a frame has no valid time")
    return to_seconds(values)


def read_times(data: xr.Dataset, name: str) -> tuple[Times | None, np.ndarray | None]:
    """Each frame's time, and the end points `(frame, 2)` of its period where they are given."""
    key = _time_variable(data, name)
    if key is None:
        return None, None
    time = data.variables[key]
    times = decode_times(np.ravel(time.values), time)
    edges = time.attrs.get("bounds") or time.encoding.get("bounds")
    if edges in data.variables:
        bounds = data.variables[edges].transpose(*time.dims, ...)
        own_units = bounds if _is_time(bounds) else time
        return times, np.sort(decode_times(bounds.values.reshape(-1, 2), own_units), axis=1)
    start = data.variables.get("start_time")
    if key != "start_time" and start is not None and _is_time(start) and start.dims == time.dims:
        return times, np.stack([decode_times(np.atleast_1d(start.values), start), times], axis=1)
    return times, None


def stated_period(attributes: Mapping[Hashable, Any]) -> np.timedelta64 | None:
    """The accumulation period in `cell_methods`, as in "time: sum (interval: 5 minutes)"."""
    found = re.search(r"sum\s*\(interval:\s*([\d.]+\s*\w+)", str(attributes.get("cell_methods")))
    return parse_duration(found[1], "the period in cell_methods") if found else None


def read_marks(attributes: Mapping[Hashable, Any]) -> frozenset[str]:
    """Which of the attributes that follow data wherever it goes are set."""
    marks = (NOMINAL_TIME, SIMULATED, NEAREST_WEATHER)
    return frozenset(m for m in marks if str(attributes.get(m)).lower() in ("true", "1", "yes"))


def unpack(variable: xr.Variable) -> xr.Variable:
    """Apply fill values, scale and offset, and the valid range that xarray ignores."""
    attributes = variable.attrs
    stored = variable.compute()
    decoded = xr.conventions.decode_cf_variable(
        "", stored, decode_times=False, decode_timedelta=False
    )
    low, high = attributes.get(
        "valid_range", (attributes.get("valid_min"), attributes.get("valid_max"))
    )
    if (low is None and high is None) or "scale_factor" in variable.encoding:
        return decoded
    # A range in the stored type is in stored units; otherwise its writer meant physical ones.
    packed = np.asarray(high if low is None else low).dtype.kind in "iu" or stored.dtype.kind == "f"
    values = stored.values if packed else decoded.values
    if packed and str(attributes.get("_Unsigned")).lower() == "true":
        unsigned = f"u{values.dtype.itemsize}"
        values = values.astype(unsigned)
        low, high = (None if v is None else np.asarray(v).astype(unsigned) for v in (low, high))
    valid = (values >= (-np.inf if low is None else low)) & (
        values <= (np.inf if high is None else high)
    )
    return xr.Variable(decoded.dims, np.where(valid, decoded.values, np.nan))
