"""The station readings that observations keep when they were gridded from stations.

They are coordinates, `reading` and `reading_age` by `(time, station)` with each station's `lon`
and `lat`, so they follow any slice in time. A frame is made from its own row alone.
"""

from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from gustfront.core.times import Times

STATION = "station"


def readings_of(data: xr.Dataset) -> xr.Dataset | None:
    """The readings as a dataset of their own."""
    if "reading" not in data.variables or STATION not in data.dims:
        return None
    columns = {name: data.variables[name] for name in ("reading", "reading_age")}
    places = {name: data.variables[name] for name in ("time", STATION, "lon", "lat")}
    return xr.Dataset(columns, places)


def as_coordinates(readings: xr.Dataset | None) -> dict[Hashable, xr.Variable]:
    return {} if readings is None else {k: v for k, v in readings.variables.items() if k != "time"}


def merge_readings(parts: Iterable[xr.Dataset | None], times: Times) -> xr.Dataset | None:
    """One table at `times`, from tables that may cover other times and other stations."""
    tables = list({id(part): part for part in parts if part is not None}.values())
    if not tables:
        return None
    merged, *others = (table.reset_coords(["lon", "lat"]) for table in tables)
    for other in others:
        merged = merged.combine_first(other)
    return merged.reindex(time=times.astype(np.dtype("datetime64[ns]"))).set_coords(["lon", "lat"])
