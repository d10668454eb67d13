"""pysteps' arrays and metadata, in and out. pysteps itself need not be installed."""

import re
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gustfront.core.arrays import Field, as_field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import is_forecast, is_pysteps, reference_time
from gustfront.core.frame_times import space_evenly
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid, crs_from, in_metres
from gustfront.core.observations import assemble, convert_as_asked, zr_of
from gustfront.core.quantities import QUANTITIES, Quantity, to_physical, unit_factor
from gustfront.core.times import MINUTE, DurationLike, TimeLike, parse_time
from gustfront.io.atomic import PathLike, atomic_output
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.forecasts.files import open_forecast
from gustfront.io.netcdf_files import NETCDF_LOCK, open_raw

Metadata = Mapping[str, Any]

# By our quantity: pysteps' variable, unit and transform.
_EXPORTS = {
    "rain_rate": ("precip_intensity", "mm/h", None),
    "reflectivity": ("reflectivity", "dBZ", "dB"),
}


def from_pysteps(
    array: ArrayLike,
    metadata: Metadata,
    *,
    first_time: TimeLike | None = None,
    step: DurationLike | None = None,
) -> xr.Dataset:
    """Observations from what a pysteps importer or `read_timeseries` returns.

    `array` is `(y, x)` or `(time, y, x)`. Its transform is undone, totals become rates, and
    reflectivity keeps its `zr_a` and `zr_b`. `first_time` and `step` stand in for `timestamps`.
    With neither, times are nominal and `accutime` apart.
    """
    values = as_field(array)
    values = values[None] if values.ndim == 2 else values
    if values.ndim != 3 or "leadtimes" in metadata:
        raise GustfrontError(
            f"the array of shape {values.shape} is not (y, x) or (time, y, x) of observations",
            "wrap a nowcast with gustfront.as_forecast",
        )
    if absent := [
        key for key in ("unit", "yorigin", "x1", "x2", "y1", "y2") if key not in metadata
    ]:
        raise GustfrontError(f"the metadata lack {', '.join(absent)}")
    if metadata["yorigin"] not in ("upper", "lower"):
        raise GustfrontError(f"yorigin is 'upper' or 'lower', not {metadata['yorigin']!r}")
    values = values if metadata["yorigin"] == "upper" else values[:, ::-1]
    period = _minutes(metadata.get("accutime"))
    quantity, fields = _physical(values, metadata, period)
    grid = _grid(metadata, values.shape[1], values.shape[2])
    stamps = metadata.get("timestamps")
    if stamps is not None and (first_time is not None or step is not None):
        raise GustfrontError("the metadata have timestamps", "leave out --first-time and --step")
    if stamps is not None and np.size(stamps) != len(values):
        raise GustfrontError(f"there are {np.size(stamps)} timestamps for {len(values)} frames")
    times = [None] * len(values) if stamps is None else map(parse_time, np.ravel(stamps))
    frames = [
        Frame(t, grid, quantity, partial(np.copy, f)) for t, f in zip(times, fields, strict=True)
    ]
    if stamps is None:
        if step is None and period is None:
            raise GustfrontError("the metadata have no timestamps and no accutime", "give --step")
        frames = space_evenly(frames, first_time, period if step is None else step)
    if quantity.name == "reflectivity" and {"zr_a", "zr_b"} <= metadata.keys():
        return convert_as_asked(assemble(frames), None, (metadata["zr_a"], metadata["zr_b"]))
    return assemble(frames)


def _minutes(minutes: float | None) -> np.timedelta64 | None:
    return np.timedelta64(round(60 * float(minutes)), "s") if minutes else None


def _physical(
    values: Field, metadata: Metadata, period: np.timedelta64 | None
) -> tuple[Quantity, Field]:
    unit, transform = str(metadata["unit"]), metadata.get("transform")
    quantity = QUANTITIES["reflectivity" if unit.lower() == "dbz" else "rain_rate"]
    if unit == "mm" and period is None:
        raise GustfrontError("the metadata give rain in mm but no accutime")
    with np.errstate(all="ignore"):
        if quantity.name == "rain_rate":
            plain = _untransformed(values, metadata)
        elif transform == "dB" or (transform is None and not (values > 100).any()):
            plain = values
        else:  # pysteps calls Z itself "dBZ" too
            plain = 10 * np.log10(_untransformed(values, metadata))
    fields = to_physical(plain, quantity, unit_factor(quantity, unit, period))
    zero = np.float32(metadata.get("zerovalue", np.nan))
    if quantity.name == "reflectivity":
        # Importers give the least value of the first frame, even if that was all wet.
        fields[(values <= zero) & (fields < quantity.levels[1])] = quantity.nothing
    elif transform not in (None, "sqrt"):
        fields[values == zero if transform == "NQT" else values <= zero] = quantity.nothing
    return quantity, fields


def _untransformed(values: Field, metadata: Metadata) -> Field:
    power = metadata.get("BoxCox_lambda", 0.0)
    match metadata.get("transform"):
        case None:
            return values
        case "dB":
            return np.power(np.float32(10), values / 10)
        case "sqrt":
            return values**2
        case "BoxCox" | "log":
            return np.maximum(power * values + 1, 0) ** (1 / power) if power else np.exp(values)
        case "NQT" if "inqt" in metadata:
            return np.asarray(metadata["inqt"](values), np.float32)
        case other:
            raise GustfrontError(f"the transform {other!r} is not one of pysteps'")


def _grid(metadata: Metadata, rows: int, columns: int) -> Grid:
    crs = metadata.get("projection") or None
    factor = 1000.0 if metadata.get("cartesian_unit") == "km" else 1.0
    if crs and re.search(r"\+(a|R)=6\d{3}\b", crs):  # an Earth in km, and coordinates likewise
        lengths = r"\+(a|b|R|x_0|y_0)=(\S+)"
        crs, factor = re.sub(lengths, lambda m: f"+{m[1]}={1000 * float(m[2])}", crs), 1000.0
    elif crs and (unit := in_metres(crs)[1]) != 1:
        crs, factor = in_metres(crs)[0], unit
    (left, dx), (bottom, dy) = (_axis(metadata, *each) for each in (("x", columns), ("y", rows)))
    if crs and crs_from(crs).is_geographic:
        left = (left + 180) % 360 - 180
    left, top, dx, dy = (factor * each for each in (left, bottom + dy * rows, dx, dy))
    if crs is None and metadata.get("cartesian_unit") in ("m", "km"):
        return Grid((rows, columns), left + dx / 2, top - dy / 2, dx, dy)
    return Grid.from_corner((rows, columns), left, top, dx, dy, crs)


def _axis(metadata: Metadata, axis: str, count: int) -> tuple[float, float]:
    """The lower edge and the pixel size. Some importers give centres in place of edges."""
    low, high = sorted(float(metadata[f"{axis}{end}"]) for end in (1, 2))
    size = abs(float(metadata.get(f"{axis}pixelsize") or (high - low) / count))
    for stated in (size, size / 1000, size * 1000):  # not always in the unit of the bounds
        pixels = (high - low) / stated
        if abs(pixels - (count - 1)) < 0.25:
            return low - stated / 2, stated
        if abs(pixels - count) < max(1, 0.01 * count):
            return low, (high - low) / count
    raise GustfrontError(
        f"the metadata's {axis}1, {axis}2 and {axis}pixelsize do not fit {count} pixels",
        "after cutting the array, give the bounds of what is left",
    )


def to_pysteps(
    nowcast: xr.Dataset | PathLike, out: PathLike | None = None
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """A forecast of rain as pysteps' array and metadata.

    The array is `(lead, y, x)`, or `(member, lead, y, x)` if the forecast has members. With `out`,
    it is also written as NetCDF that pysteps' `import_netcdf_pysteps` opens.
    """
    data = nowcast if isinstance(nowcast, xr.Dataset) else open_forecast(nowcast)
    name = next((name for name in _EXPORTS if name in data), None)
    if name is None or not is_forecast(data):
        raise GustfrontError("pysteps takes only forecasts of rain rate or reflectivity")
    values = data["members" if "members" in data else name].transpose(..., "lead_time", "y", "x")
    array, grid, quantity = values.values.astype(np.float32), Grid.of(data), QUANTITIES[name]
    leads = data["lead_time"].values / MINUTE
    metadata = {
        "projection": grid.crs and _proj_string(grid.crs),
        **dict(zip(("x1", "y1", "x2", "y2"), grid.bounds, strict=True)),
        "xpixelsize": grid.dx,
        "ypixelsize": grid.dy,
        "cartesian_unit": grid.unit,
        "yorigin": "upper",
        "institution": f"gustfront, {data.attrs.get('model', 'forecast')}",
        **dict(zip(("unit", "transform"), _EXPORTS[name][1:], strict=True)),
        "accutime": float(np.diff(leads, prepend=0)[-1]),
        "zerovalue": quantity.nothing,
        "threshold": float(
            np.min(array, where=array > quantity.nothing, initial=quantity.levels[0])
        ),
        **dict(zip(("zr_a", "zr_b"), zr_of(data), strict=True)),
        "leadtimes": leads,
        "timestamps": data["time"].values.astype("datetime64[s]").astype(object),
    }
    if out is not None:
        _write(Path(out).expanduser(), _exported(array, name, metadata, grid, reference_time(data)))
    return array, metadata


def _proj_string(crs: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # that a PROJ string holds less than WKT
        return crs_from(crs).to_proj4()


def _exported(
    array: Field, name: str, metadata: Metadata, grid: Grid, start: np.datetime64
) -> xr.Dataset:
    coords = grid.coords()
    since = {"units": f"seconds since {str(start).replace('T', ' ')}", "long_name": "forecast time"}
    coords["time"] = xr.Variable(
        "time", np.rint(60 * metadata["leadtimes"]).astype(np.int32), since
    )
    if array.ndim == 4:
        numbers = np.arange(1, len(array) + 1, dtype=np.int32)
        coords["ens_number"] = xr.Variable("ens_number", numbers, {"standard_name": "realization"})
    described = {"long_name": QUANTITIES[name].label, "units": QUANTITIES[name].unit}
    variables = {}
    if (mapping := coords.pop("crs", None)) is not None:
        # pysteps looks for a variable that is named after the projection.
        described["grid_mapping"] = mapping.attrs.get("grid_mapping_name", "crs")
        variables[described["grid_mapping"]] = mapping
    dims = ("ens_number", "time", "y", "x")[-array.ndim :]
    variables[_EXPORTS[name][0]] = xr.Variable(
        dims, array, described, {"zlib": True, "complevel": 1}
    )
    about = {"Conventions": "CF-1.7", "title": "pysteps-generated nowcast"}
    about |= {"institution": metadata["institution"], "projection": metadata["projection"] or ""}
    return xr.Dataset(variables, coords, about)


def _write(path: Path, data: xr.Dataset) -> None:
    if path.suffix.lower() != ".nc":
        raise GustfrontError(f"{path}: the name of an export for pysteps ends in .nc")
    if path.exists():
        with name_file_in_errors(path), open_raw(path) as earlier:
            if not is_pysteps(earlier):
                raise GustfrontError(
                    "exists and is not a pysteps nowcast, so it is not overwritten"
                )
    with atomic_output(path) as scratch, NETCDF_LOCK:
        data.to_netcdf(scratch, engine="netcdf4")
