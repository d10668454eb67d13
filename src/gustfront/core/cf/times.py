"""The times of a CF dataset's frames, and the periods that its totals cover."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.times import Times, parse_duration, parse_time, to_seconds


def is_time(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "M" or " since " in str(variable.attrs.get("units", "")).lower()


def time_variable(data: xr.Dataset, name: str) -> Hashable | None:
    dims = set(data.variables[name].dims)
    candidates = [
        key
        for key, variable in data.variables.items()
        if is_time(variable) and set(variable.dims) <= dims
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
        if calendar == "julian" and re.search(r"since\s+(19(?!00)|20)\d\d", like.attrs["units"]):
            calendar = "standard"  # as in IMERG: from 1901 to 2099 both have the same leap days
        attributes = {"units": like.attrs["units"], "calendar": calendar}
        raw = xr.Variable("time", values.ravel(), attributes)
        try:
            decoded = xr.coders.CFDatetimeCoder(use_cftime=False).decode(raw).values
        except ValueError:
            raise GustfrontError(
                f"cannot read times in {like.attrs['units']!r} ({calendar} calendar)",
                "give them with --first-time and --interval",
            ) from None
        values = decoded.reshape(values.shape)
    if np.isnat(values).any():
        raise GustfrontError("a frame has no valid time")
    return to_seconds(values)


def read_times(data: xr.Dataset, name: str) -> tuple[Times | None, np.ndarray | None]:
    """Each frame's time, and the end points `(frame, 2)` of its period where they are given."""
    key = time_variable(data, name)
    if key is None:
        stamp = data.attrs.get("nominal_product_time")  # NWC SAF's
        is_one_frame = stamp and data.variables[name].ndim == 2
        return np.array([parse_time(str(stamp), "its time")]) if is_one_frame else None, None
    time = data.variables[key]
    times = decode_times(np.ravel(time.values), time)
    edges = time.attrs.get("bounds") or time.encoding.get("bounds")
    if edges in data.variables:
        bounds = data.variables[edges].transpose(*time.dims, ...)
        own_units = bounds if is_time(bounds) else time
        return times, np.sort(decode_times(bounds.values.reshape(-1, 2), own_units), axis=1)
    start = data.variables.get("start_time")
    if key != "start_time" and start is not None and is_time(start) and start.dims == time.dims:
        return times, np.stack([decode_times(np.atleast_1d(start.values), start), times], axis=1)
    return times, None


def stated_period(attributes: Mapping[Hashable, Any]) -> np.timedelta64 | None:
    """The accumulation period in `cell_methods`, as in "time: sum (interval: 5 minutes)"."""
    found = re.search(r"sum\s*\(interval:\s*([\d.]+\s*\w+)", str(attributes.get("cell_methods")))
    return parse_duration(found[1], "the period in cell_methods") if found else None


def periods_of(bounds: np.ndarray) -> list[np.timedelta64 | None]:
    """The length of each total's period, from `read_times`' end points."""
    if len(np.unique(bounds[:, 0])) < len(np.unique(bounds[:, 1])):
        raise GustfrontError(
            "its totals all count from one start, so they do not give rates",
            "subtract each total from the next one first",
        )
    return list(bounds[:, 1] - bounds[:, 0])
