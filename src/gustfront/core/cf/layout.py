"""Which axes of a CF variable are its grid, and how its values turn north up."""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.cf.mappings import fitting_grid, stated_systems
from gustfront.core.cf.packing import unpack
from gustfront.core.cf.times import time_variable
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import (
    FINEST_METRES,
    METRES,
    Grid,
    axes_of_positions,
    crs_from,
    in_metres,
    satellite_height,
)
from gustfront.core.quantities import normalise_unit

_AXIS_NAMES = {
    "X": {"x", "xc", "lon", "longitude", "rlon", "grid_longitude", "easting", "nx", "column"}
    | {"projection_x_coordinate", "degrees_east", "degree_east", "xlong", "nav_lon", "degrees_e"},
    "Y": {"y", "yc", "lat", "latitude", "rlat", "grid_latitude", "northing", "ny", "row"}
    | {"projection_y_coordinate", "degrees_north", "degree_north", "xlat", "nav_lat", "degrees_n"},
}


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
    westernmost: int = 0
    """The column to start from, where a region across a seam is stored in order of longitude."""
    member: tuple[Hashable, int] | None = None
    """The dimension of an ensemble, and the member to read."""
    uses_given_crs: bool = False

    def place(self, index: int) -> dict[Hashable, int]:
        return dict([(self.along, index), *([self.member] if self.member else [])])

    def frame(self, variable: xr.Variable, index: int) -> xr.Variable:
        """One frame, still lazy and in the dataset's own orientation."""
        spare = (dim for dim in variable.dims if dim not in (self.y, self.x))
        place = self.place(index)
        return variable.isel({dim: place.get(dim, 0) for dim in spare})

    def orient(self, frame: xr.Variable) -> np.ndarray:
        return self.north_up(frame.values, frame.dims)

    def north_up(self, values: np.ndarray, dims: tuple[Hashable, ...]) -> np.ndarray:
        values = values.transpose(dims.index(self.y), dims.index(self.x))
        values = np.roll(values, -self.westernmost, 1) if self.westernmost else values
        return values[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def axis_of(name: Hashable, attributes: Mapping[Hashable, Any]) -> str | None:
    labels = (name, *(attributes.get(key) for key in ("axis", "standard_name", "units")))
    words = {str(label).lower() for label in labels}
    return next((axis for axis, names in _AXIS_NAMES.items() if words & names), None)


def _axis_coordinate(data: xr.Dataset, dim: Hashable) -> tuple[Hashable, xr.Variable | None]:
    """The variable that gives positions along `dim`, which need not share its name."""
    if dim in data.variables:
        return dim, data.variables[dim]
    for name, variable in data.variables.items():
        if variable.dims == (dim,) and axis_of(name, variable.attrs):
            return name, variable
    return dim, None


def read_layout(data: xr.Dataset, name: str, crs: str | None = None) -> Layout:
    """Find a variable's axes and grid. `crs` stands in where the dataset has no grid mapping."""
    variable = data.variables[name]
    if {"azimuth", "range"} & {str(dim).lower() for dim in variable.dims}:
        raise polar_scan()
    time = time_variable(data, name)
    timed = data.variables[time].dims if time is not None else ()
    found: dict[str | None, Hashable] = {}
    for dim in variable.dims:
        label, coordinate = _axis_coordinate(data, dim)
        found[axis_of(label, coordinate.attrs if coordinate is not None else {})] = dim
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
            f"{name} has the extra dimension {extra[-1]!r} of length {variable.sizes[extra[-1]]}",
            "select one level first",
        )
    Grid((variable.sizes[y], variable.sizes[x]), 0, 0, 1, 1)  # refuse a huge grid before reading
    in_km = _unit_of(_axis_coordinate(data, x)[1]) == "km"
    systems, given = stated_systems(data, variable, in_km), crs
    stated = next(systems, None)
    crs, planes = stated or given, _position_planes(data, x, y)
    xs, ys, unit = _positions(data, x, y, crs)
    first = 0
    if unit == "degrees":
        if abs(ys).max() > 90.001:
            raise GustfrontError(f"its latitudes reach {abs(ys).max():g}", "are x and y swapped?")
        first, xs = _in_one_piece(xs)
    crs = in_metres(crs)[0] if crs else "EPSG:4326" if unit == "degrees" else None
    grid = Grid.from_centres(xs, ys, crs, unit).from_greenwich()
    along = long[0] if long else None
    flip_y, flip_x = bool(ys[0] < ys[-1]), bool(xs[0] > xs[-1])
    checked = grid
    if planes and crs and not first:
        order = {
            y: slice(None, None, -1 if flip_y else 1),
            x: slice(None, None, -1 if flip_x else 1),
        }
        north_up = planes[0].isel(order), planes[1].isel(order)
        others = itertools.chain([given] if given else [], systems)
        checked = fitting_grid(
            grid, others, north_up, None if given else data.encoding.get("source")
        )
    uses_given = not stated or bool(given and checked.crs == in_metres(given)[0] != grid.crs)
    return Layout(name, checked, y, x, along, flip_y, flip_x, first, uses_given_crs=uses_given)


def _in_one_piece(longitudes: np.ndarray) -> tuple[int, np.ndarray]:
    """The column that follows a gap, if there is one, and the longitudes from it with no jump."""
    steps = abs(np.diff(np.unwrap(longitudes, period=360)))
    first = int(steps.argmax()) + 1 if steps.max() > 1.5 * steps.min() else 0
    longitudes = np.unwrap(np.roll(longitudes, -first), period=360)
    west = longitudes.min()
    return first, longitudes - 360 * (int(west >= 180) - int(west < -181))


class PolarScan(GustfrontError):
    """A reader of grids met a radar's own scan, which it leaves to the reader of volumes."""


def polar_scan() -> PolarScan:
    return PolarScan(
        "is a polar radar scan in a format that gustfront does not read",
        "convert it to ODIM or CfRadial",
    )


def _unit_of(axis: xr.Variable | None) -> str:
    return "" if axis is None else normalise_unit(str(axis.attrs.get("units", "")))


def _positions(
    data: xr.Dataset, x: Hashable, y: Hashable, crs: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    """Pixel centres, and their unit as a `Grid` has it."""
    (x_name, x_axis), (_, y_axis) = _axis_coordinate(data, x), _axis_coordinate(data, y)
    if x_axis is None or y_axis is None or _only_count(data, x_axis, x, y, crs):
        return _positions_without_axes(data, x, y, crs)
    xs, ys = (unpack(axis).values.astype(float) for axis in (x_axis, y_axis))
    unit, system = _unit_of(x_axis), crs_from(crs) if crs else None
    by_name = not unit and str(x_name).lower() in ("lon", "longitude")
    if unit.startswith("deg") or by_name or (system and system.is_geographic):
        if system and not system.is_geographic:
            raise GustfrontError("the axes are in degrees but the grid mapping is projected")
        if unit in METRES:
            raise GustfrontError(f"the axes are in {unit} but the grid mapping is in degrees")
        return xs, ys, "degrees"
    if unit.startswith("rad") and crs and (height := satellite_height(crs)):
        return xs * height, ys * height, "m"  # scan angles
    if unit in METRES:
        return xs * METRES[unit], ys * METRES.get(_unit_of(y_axis), METRES[unit]), "m"
    if crs is None:
        return xs, ys, "1"
    if unit not in ("", "1"):
        raise GustfrontError(f"unknown unit {unit!r} on the x axis", "use m, km or degrees")
    metres = in_metres(crs)[1]
    if abs(xs[1] - xs[0]) * metres < FINEST_METRES:
        raise GustfrontError(
            f"x states no unit, and its step of {abs(xs[1] - xs[0]):g} is too small to be in "
            "metres",
            "give x and y a units attribute",
        )
    return xs * metres, ys * metres, "m"


def _only_count(
    data: xr.Dataset, axis: xr.Variable, x: Hashable, y: Hashable, crs: str | None
) -> bool:
    """Whether the axes merely number the pixels, while longitudes and latitudes place them."""
    if _unit_of(axis) not in ("", "1") or not (planes := _position_planes(data, x, y)):
        return False
    is_straight = not np.ptp(planes[0][:, 0].values) and not np.ptp(planes[1][0].values)
    return bool((abs(np.diff(axis.values)) == 1).all() and (crs or is_straight))


def _position_planes(
    data: xr.Dataset, x: Hashable, y: Hashable
) -> tuple[xr.Variable, xr.Variable] | None:
    """The longitude and latitude of every pixel, `(y, x)`, where the dataset has them."""
    planes = {
        axis_of(name, variable.attrs): variable.transpose(y, x)
        for name, variable in data.variables.items()
        if set(variable.dims) == {x, y}
        and (_unit_of(variable).startswith("deg") or str(name).lower().startswith(("lon", "lat")))
    }
    return (planes["X"], planes["Y"]) if "X" in planes and "Y" in planes else None


def _positions_without_axes(
    data: xr.Dataset, x: Hashable, y: Hashable, crs: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    if planes := _position_planes(data, x, y):
        lon, lat = (unpack(plane).values.astype(float) for plane in planes)
        if crs:
            xs, ys = axes_of_positions(lon, lat, in_metres(crs)[0])
            return xs, ys, "degrees" if crs_from(crs).is_geographic else "m"
        if not (np.allclose(lon, lon[:1]) and np.allclose(lat, lat[:, :1])):
            raise GustfrontError(
                "the grid is given only by curved longitudes and latitudes",
                "give the projection in which it is regular with --crs",
            )
        return lon[0], lat[:, 0], "degrees"
    if crs:
        raise GustfrontError("has a grid mapping but no x and y coordinates")
    rows = np.arange(float(data.sizes[y]))
    return np.arange(float(data.sizes[x])), rows if y == "south_north" else rows[::-1], "1"
