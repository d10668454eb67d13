"""Time series at stations in NetCDF: one station, stations by times, or CF's ragged arrays."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gustfront.core.cf.packing import unpack
from gustfront.core.cf.times import stated_period
from gustfront.core.errors import GustfrontError, NotObservations, suggest
from gustfront.core.frames import ReadOptions
from gustfront.core.times import MINUTE, to_seconds
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.netcdf_files import open_raw
from gustfront.io.stations.columns import find_columns, named_columns
from gustfront.io.stations.measurements import MAX_CELLS, MEASUREMENTS
from gustfront.io.stations.table import Conventions, Table, measured

_VALUES = (*MEASUREMENTS, "direction", "u", "v")
# The other CF standard names are among the usual headers.
_STANDARD_NAMES = {
    "lwe_thickness_of_precipitation_amount": "rain",
    "thickness_of_rainfall_amount": "rain",
    "lwe_precipitation_rate": "rain",
    "precipitation_flux": "rain",
}


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() in (".nc", ".nc4", ".cdf") and path.is_file()


def series_among(paths: Iterable[Path]) -> list[Path]:
    """The files of series at stations. Of files whose names differ only in their digits, one is
    looked into, since a radar's folder holds thousands."""
    alike: dict[str, list[Path]] = {}
    for path in filter(is_netcdf, paths):
        alike.setdefault(re.sub(r"\d+", "", path.name), []).append(path)
    found = []
    for first, *others in alike.values():
        # The reader of grids reports a damaged file.
        with suppress(GustfrontError), name_file_in_errors(first), open_raw(first) as data:
            found += [first, *others] if _is_series(data, _roles(data, {})) else []
    return found


def netcdf_table(path: Path, options: ReadOptions, wanted: Collection[str]) -> Table | None:
    """None if the file holds no series at stations."""
    with name_file_in_errors(path), open_raw(path) as data:
        named = named_columns(options.columns)
        roles = _roles(data, named)
        if options.variable is not None:
            roles = _roles(data, named | _chosen(data, options, wanted))
        if not _is_series(data, roles):
            return None
        if not any(role in wanted for role in measured(roles)):
            noun = MEASUREMENTS[next(iter(wanted))].noun
            raise NotObservations(
                f"holds series at stations, but no {noun}",
                "name it with --variable, or give rain gauges with --gauges",
            )
        return replace(_table(data, roles, path), used_options=("variable",))


def _roles(data: xr.Dataset, named: Mapping[str, str]) -> dict[str, list[str]]:
    names = [str(name) for name in data.variables]
    roles = find_columns(names, named)
    by_standard_name: dict[str, list[str]] = {}
    for name in names:
        attributes = data.variables[name].attrs
        standard = str(attributes.get("standard_name", ""))
        role = _STANDARD_NAMES.get(standard) or next(iter(find_columns([standard], {})), None)
        if attributes.get("cf_role") == "timeseries_id":
            role = "station"
        if role and role not in named:
            by_standard_name.setdefault(role, []).append(name)
    for role, candidates in by_standard_name.items():
        roles[role] = [name for name in roles.get(role, ()) if name in candidates] or candidates
    kept = ("time", "station", "lon", "lat", *_VALUES)
    return {role: names for role, names in roles.items() if role in kept}


def _chosen(data: xr.Dataset, options: ReadOptions, wanted: Collection[str]) -> dict[str, str]:
    name = str(options.variable)
    if name not in data.variables:
        raise GustfrontError(f"has no variable {name!r}", suggest(name, map(str, data.variables)))
    own = [role for role, names in _roles(data[[name]], {}).items() if name in names]
    asked = [r for r, each in MEASUREMENTS.items() if each.is_called(options.quantity)]
    return {next(iter((*asked, *own, *wanted))): name}


def _is_series(data: xr.Dataset, roles: Mapping[str, list[str]]) -> bool:
    """Grids have two dimensions of place, and stations have at most one."""
    if not {"time", "lon", "lat"} <= roles.keys():
        return False
    time, lon, lat = (
        set(data[roles[r][0]].variable.squeeze().dims) for r in ("time", "lon", "lat")
    )
    values = [set(data.variables[n].squeeze().dims) for r in _VALUES for n in roles.get(r, ())]
    fitting = any(dims <= time | lon for dims in values) and all(len(dims) < 3 for dims in values)
    return lon == lat and len(lon) <= 1 and fitting


def _table(data: xr.Dataset, roles: Mapping[str, list[str]], path: Path) -> Table:
    names = [name for role, each in roles.items() if role in _VALUES for name in each]
    if any(data.variables[name].size > MAX_CELLS for name in names):
        raise GustfrontError(f"its times by stations are past the limit of {MAX_CELLS:,}")
    columns = {name: _unpacked(data, name) for name in names}
    columns |= _times(data, roles["time"][0])
    lon, lat = (_unpacked(data, roles[role][0]) for role in ("lon", "lat"))
    labels = _labels(data, roles, lon, path)
    columns["station"] = _station_index(data, lon)
    sizes = dict(next(iter(columns.values())).sizes) | dict(columns["time"].sizes)
    for dim in sizes.keys() - {*columns["time"].dims, *columns["station"].dims}:
        raise GustfrontError(f"its readings have a further dimension, {dim}", "keep one level")
    rows = pd.DataFrame(
        {
            name: column.set_dims(sizes).transpose(*sizes).values.ravel()
            for name, column in columns.items()
            if set(column.dims) <= sizes.keys()
        }
    )
    codes, unique = pd.factorize(labels)
    rows["station"] = pd.Categorical.from_codes(codes[rows["station"]], unique)
    listed = zip(labels, lon.values.ravel(), lat.values.ravel(), strict=True)
    places = [(name, x, y) for name, x, y in listed if not np.isnan(x + y)]
    units = {name: str(unit) for name in names if (unit := data[name].attrs.get("units"))}
    if "period" not in rows:
        for period in filter(None, (stated_period(data[name].attrs) for name in names)):
            rows["period"] = period / MINUTE
    own = {role: [role] for role in ("time", "station", "period") if role in rows}
    own |= {r: each for r, each in roles.items() if r in _VALUES and set(each) <= set(rows)}
    return Table(path, rows, own, Conventions(units), places=places)


def _unpacked(data: xr.Dataset, name: str) -> xr.Variable:
    variable = data.variables[name].squeeze()
    values = np.array(unpack(variable), float)
    # NetCDF's default fill is 9.97e36, and files rarely declare it.
    return xr.Variable(variable.dims, np.where(values > 1e19, np.nan, values))


def _times(data: xr.Dataset, name: str) -> dict[str, xr.Variable]:
    """A value with bounds is known at their end."""
    bounds = data.variables[name].attrs.get("bounds")
    decoded = xr.decode_cf(data[[name, bounds] if bounds in data.variables else [name]])
    time = decoded.variables[name].to_base_variable()
    if time.dtype.kind != "M":
        raise GustfrontError(f"its {name!r} has no unit such as 'seconds since 1970-01-01'")
    if bounds not in decoded.variables:
        return {"time": xr.Variable(time.dims, to_seconds(time.values))}
    start, end = np.moveaxis(to_seconds(decoded[bounds].values), -1, 0)
    return {
        "time": xr.Variable(time.dims, end),
        "period": xr.Variable(time.dims, (end - start) / MINUTE),
    }


def _labels(
    data: xr.Dataset, roles: Mapping[str, list[str]], lon: xr.Variable, path: Path
) -> np.ndarray:
    """A name for each position."""
    candidates: list[Hashable] = [*roles.get("station", ()), *lon.dims]
    for name in (name for name in candidates if name in data.variables):
        values = xr.decode_cf(data[[name]], mask_and_scale=False)[name].values.ravel()
        if len(values) == lon.size:
            texts = (each.decode() if isinstance(each, bytes) else str(each) for each in values)
            return np.array([text.strip().removesuffix(".0") for text in texts], object)
    if lon.size == 1:
        return np.array([str(data.attrs.get("station", path.name.split(".")[0]))], object)
    return np.arange(1, lon.size + 1).astype(str).astype(object)


def _station_index(data: xr.Dataset, lon: xr.Variable) -> xr.Variable:
    """Which position each reading has. Ragged arrays give an index, or a count for each station."""
    for variable in data.variables.values():
        if "instance_dimension" in variable.attrs:
            return xr.Variable(variable.dims, variable.values.astype(int))
        if dim := variable.attrs.get("sample_dimension"):
            return xr.Variable(dim, np.repeat(np.arange(lon.size), variable.values.astype(int)))
    return xr.Variable(lon.dims, np.arange(lon.size).reshape(lon.shape))
