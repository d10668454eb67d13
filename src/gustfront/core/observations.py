"""Observations: `(time, y, x)` float32 in physical units, north up, NaN where unobserved.

The first variable is the quantity to forecast. Any others are its companions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gustfront.core.arrays import Field, as_field, frame_at, lazy_frames
from gustfront.core.cf.frames import frames_of_dataset
from gustfront.core.cf.variables import NOMINAL_TIME, TARGET, read_marks
from gustfront.core.errors import GustfrontError
from gustfront.core.frame_times import frame_times, in_time_order, latest_at, space_evenly
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.quantities import (
    MARSHALL_PALMER,
    QUANTITIES,
    Quantity,
    get_quantity,
    rain_from_reflectivity,
    reflectivity_from_rain,
)
from gustfront.core.readings import as_coordinates, merge_readings, readings_of
from gustfront.core.times import (
    DurationLike,
    TimeLike,
    Times,
    infer_step,
    parse_duration,
    to_seconds,
)
from gustfront.core.weather import COMPANIONS, VARIABLES

CONVERSIONS: dict[str, tuple[str, Callable[..., Field]]] = {
    "rain_rate": ("reflectivity", rain_from_reflectivity),
    "reflectivity": ("rain_rate", reflectivity_from_rain),
}
"""What each quantity can be had from, and how."""


def as_observations(
    data: xr.Dataset | xr.DataArray | ArrayLike,
    *,
    quantity: str | None = None,
    step: DurationLike | None = None,
    first_time: TimeLike | None = None,
    unit: str | None = None,
    period: DurationLike | None = None,
    variable: str | None = None,
    resolution: float | None = None,
    crs: str | None = None,
    zr: tuple[float, float] | None = None,
) -> xr.Dataset:
    """Observations from a CF dataset, or from a `(time, y, x)` array whose row 0 is north.

    A plain array needs `quantity` and `step`, and may give its pixel size in metres as
    `resolution`. Without `first_time` its times are nominal. Masked values become NaN.
    """
    options = ReadOptions(variable, quantity, unit, period, first_time, step, crs=crs)
    is_plain = not isinstance(data, xr.Dataset | xr.DataArray)
    if resolution is not None and not is_plain:
        raise GustfrontError("a dataset's coordinates give its pixels", "leave out --resolution")
    if not isinstance(data, xr.Dataset | xr.DataArray):
        data = _wrap_array(data, resolution)
    return convert_as_asked(_from_dataset(data, options, is_plain), quantity, zr)


def _from_dataset(
    data: xr.Dataset | xr.DataArray, options: ReadOptions, is_plain: bool = False
) -> xr.Dataset:
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "values")
    step, first_time = options.interval, options.first_time
    by_step = is_plain and options.period is None
    frames = frames_of_dataset(data, replace(options, period=step) if by_step else options)
    if any(frame.issued is not None for frame in frames):
        raise GustfrontError(
            "the dataset is a forecast, not observations",
            "give it as --guidance beside observations",
        )
    used = {"quantity", "first_time", "interval"}.union(*(f.used_options for f in frames))
    options.refuse_unused(used | {"period" for frame in frames if frame.period is not None})
    if frames and frames[0].time is None:
        if step is None and (len(frames) > 1 or first_time is None):
            raise GustfrontError(
                "the data has no times", "give --step, and --first-time if it is known"
            )
        frames = space_evenly(frames, first_time, step)
    observations = assemble(frames)
    if step is not None:
        observations.attrs["step_seconds"] = parse_duration(step, "step").astype(int)
    observations.encoding = {"sources": sources_of(data)}
    return observations


def _wrap_array(array: ArrayLike, resolution: float | None) -> xr.Dataset:
    values = as_field(array)
    if values.ndim != 3:
        raise GustfrontError(f"the array has shape {values.shape}", "it must be (time, y, x)")
    coords = {}
    if resolution is not None:
        rows, columns = values.shape[1:]
        top = (rows - 0.5) * resolution
        coords = Grid((rows, columns), resolution / 2, top, resolution, resolution).coords()
    return xr.Dataset({"values": (("time", "y", "x"), values)}, coords)


def split_companions(frames: Sequence[Frame]) -> tuple[list[Frame], list[Frame]]:
    """The frames to forecast, and those that accompany them."""
    names = {frame.quantity.name for frame in frames}
    beside = {other for name in names for other in COMPANIONS.get(name, ())}
    return (
        [frame for frame in frames if frame.quantity.name not in beside],
        [frame for frame in frames if frame.quantity.name in beside],
    )


def assemble(frames: Sequence[Frame]) -> xr.Dataset:
    """Lazy observations from frames on one grid, in any order. Exact duplicates are dropped."""
    if not frames:
        raise GustfrontError("there are no frames")
    own, companions = split_companions(frames)
    if own[0].quantity.name not in QUANTITIES:
        raise GustfrontError(
            f"{own[0].source} holds only weather fields", "add the files to forecast"
        )
    first = own[0]
    beside = COMPANIONS.get(first.quantity.name, ())
    for frame in {(frame.grid, frame.quantity.name): frame for frame in frames}.values():
        if frame.quantity is not first.quantity and frame.quantity.name not in beside:
            raise GustfrontError(
                f"mixed quantities: {first.source} holds {first.quantity.name} but "
                f"{frame.source} holds {frame.quantity.name}",
                "give the files of only one quantity",
            )
        if not frame.grid.matches(first.grid):
            raise GustfrontError(
                f"mixed grids: {frame.source} ({frame.grid.describe()}) does not line up with "
                f"{first.source} ({first.grid.describe()})",
                "give only files that share one grid",
            )
    sources = sorted({frame.source for frame in frames} - {""})
    marks = {mark: "true" for frame in frames for mark in sorted(frame.marks)}
    own = in_time_order(own)
    times = frame_times(own)
    loaders = {first.quantity.name: [frame.load for frame in own]}
    for name in beside:
        if others := [frame for frame in companions if frame.quantity.name == name]:
            loaders[name] = latest_at(times, in_time_order(others))
    values = {name: lazy_frames(each, first.grid.shape) for name, each in loaders.items()}
    readings = merge_readings((frame.readings for frame in own), times)
    observations = make_observations(values, times, first.grid, marks, readings)
    observations.encoding["sources"] = sources
    return observations


def field_attributes(quantity: Quantity, grid: Grid) -> dict[str, str]:
    attributes = {"long_name": quantity.label, "units": quantity.unit}
    if quantity.standard_name:
        attributes["standard_name"] = quantity.standard_name
    if grid.crs:
        attributes["grid_mapping"] = "crs"
    return attributes


def make_observations(
    variables: Mapping[str, xr.Variable],
    times: Times,
    grid: Grid,
    attributes: dict[str, Any],
    readings: xr.Dataset | None = None,
) -> xr.Dataset:
    """From `(time, y, x)` variables in their own units, the forecast quantity first."""
    for name, values in variables.items():
        values.attrs = field_attributes(VARIABLES[name], grid)
    attributes = {key: value for key, value in attributes.items() if key != TARGET}
    if len(variables) > 1:
        attributes[TARGET] = next(iter(variables))
    time = xr.Variable("time", times.astype("datetime64[ns]"), {"standard_name": "time"})
    return xr.Dataset(
        dict(variables),
        {"time": time, **grid.coords(), **as_coordinates(readings)},
        {"Conventions": "CF-1.10", **attributes},
    )


def checked(data: xr.Dataset | xr.DataArray, quantity: str | None = None) -> xr.Dataset:
    """`data` itself if it has the form of observations, else brought into that form.

    `quantity` chooses a variable or names an unlabelled one. It converts nothing.
    """
    if isinstance(data, xr.Dataset) and _conforms(data):
        return data
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise GustfrontError(
            f"expected observations, not {type(data).__name__}",
            "use gustfront.open for files or gustfront.as_observations for arrays",
        )
    return _from_dataset(data, ReadOptions(quantity=quantity))


def _conforms(data: xr.Dataset) -> bool:
    if not data.data_vars or not {"time", "y", "x"} <= set(data.coords):
        return False
    name, *others = map(str, data.data_vars)
    return (
        name in QUANTITIES
        and set(others) <= set(COMPANIONS.get(name, ()))
        and data.attrs.get(TARGET, name) == name
        and all(
            data.variables[each].attrs.get("units") == VARIABLES[each].unit
            and data.variables[each].dims == ("time", "y", "x")
            and data.variables[each].dtype == np.float32
            and data.variables[each].size > 0
            for each in (name, *others)
        )
        and data["time"].dtype.kind == "M"
        and data["x"].attrs.get("units") in ("m", "degrees", "degrees_east", "1")
        and ("crs" in data.coords or data["x"].attrs["units"] in ("m", "1"))
        and all((np.diff(axis) > 0).all() for axis in (data["time"], data["x"], -data["y"]))
    )


def quantity_of(data: xr.Dataset) -> Quantity:
    """The quantity that observations or a forecast hold."""
    for name in (data.attrs.get(TARGET), *data.data_vars):
        if name in QUANTITIES and name in data.data_vars:
            return QUANTITIES[str(name)]
    raise GustfrontError(f"the dataset holds none of {', '.join(QUANTITIES)}")


def times_of(observations: xr.Dataset) -> Times:
    return to_seconds(observations["time"].values)


def step_of(observations: xr.Dataset) -> np.timedelta64 | None:
    """The time between frames. It comes from the times, so it stays right after slicing."""
    step = infer_step(times_of(observations))
    if step is None and "step_seconds" in observations.attrs:
        return np.timedelta64(int(observations.attrs["step_seconds"]), "s")
    return step


def has_nominal_time(data: xr.Dataset) -> bool:
    return NOMINAL_TIME in read_marks(data.attrs)


def marks_of(data: xr.Dataset) -> dict[str, str]:
    """The attributes that anything made from `data` must carry on."""
    return dict.fromkeys(sorted(read_marks(data.attrs)), "true")


def sources_of(data: xr.Dataset) -> list[str]:
    """The files and stores behind a dataset, which no output may replace."""
    opened_by_xarray = [data.encoding["source"]] if "source" in data.encoding else []
    return [*data.encoding.get("sources", ()), *opened_by_xarray]


def on_forecast_grid(observations: xr.Dataset, grid: Grid) -> xr.Dataset:
    """The part of the observations that a forecast on `grid` covers."""
    if (region := Grid.of(observations).find(grid)) is None:
        raise GustfrontError("the observations are not on the forecast's grid")
    return observations.isel(y=region[0], x=region[1])


def map_frames(
    observations: xr.Dataset, change: Callable[[Quantity, Field], Field], grid: Grid
) -> xr.Dataset:
    """Observations on `grid`, whose every variable's frames pass through `change` when read."""
    variables = {
        name: _mapped(partial(change, VARIABLES[name]), observations.variables[name], grid)
        for name in map(str, observations.data_vars)
    }
    return _like(observations, variables, grid, readings_of(observations))


def _mapped(change: Callable[[Field], Field], variable: xr.Variable, grid: Grid) -> xr.Variable:
    loaders = [partial(_changed, change, variable, index) for index in range(len(variable))]
    return lazy_frames(loaders, grid.shape)


def _like(
    observations: xr.Dataset,
    variables: Mapping[str, xr.Variable],
    grid: Grid,
    readings: xr.Dataset | None,
) -> xr.Dataset:
    times = times_of(observations)
    result = make_observations(variables, times, grid, observations.attrs, readings)
    result.encoding = dict(observations.encoding)
    return result


def keep_decoded(observations: xr.Dataset, frames: int) -> xr.Dataset:
    """Observations that remember the last few frames that were read."""

    def remembering(variable: xr.Variable) -> xr.Variable:
        read = lru_cache(frames)(partial(frame_at, variable))
        cached = lazy_frames([partial(read, i) for i in range(len(variable))], variable.shape[1:])  # type: ignore[arg-type]
        cached.attrs = variable.attrs
        return cached

    variables = observations.variables
    return observations.assign({n: remembering(variables[n]) for n in observations.data_vars})


def _changed(change: Callable[[Field], Field], variable: xr.Variable, index: int) -> Field:
    return change(frame_at(variable, index))


def convert(
    observations: xr.Dataset, quantity: str, zr: tuple[float, float] | None = None
) -> xr.Dataset:
    """Observations as `quantity`. Rain rate and reflectivity convert by Z = a R^b."""
    held, wanted = quantity_of(observations), get_quantity(quantity)
    if held is wanted:
        return observations
    source = source_of(observations, wanted.name)
    if source is None:
        raise GustfrontError(f"the input holds {held.name}, which does not give {wanted.name}")
    zr = zr_of(observations) if zr is None else _checked_zr(zr)
    grid, variable = Grid.of(observations), observations.variables[source]
    if source == wanted.name:
        return _like(observations, {source: variable.copy(deep=False)}, grid, None)
    values = _mapped(partial(CONVERSIONS[wanted.name][1], zr=zr), variable, grid)
    converted = _like(observations, {wanted.name: values}, grid, None)
    return converted.assign_attrs(zr=[float(value) for value in zr])


def convert_as_asked(
    observations: xr.Dataset, quantity: str | None, zr: tuple[float, float] | None
) -> xr.Dataset:
    """As `convert`. A user's `zr` is applied, or kept with reflectivity for later, or refused."""
    result = convert(observations, quantity, zr) if quantity else observations
    if zr is None or tuple(result.attrs.get("zr", ())) == _checked_zr(zr):
        return result
    if quantity is None and "reflectivity" in list(result.data_vars)[:1]:
        return result.assign_attrs(zr=list(_checked_zr(zr)))
    raise GustfrontError(
        "the Z-R relation is not used, since nothing is converted between reflectivity and rain",
        "leave out --zr",
    )


def _checked_zr(zr: tuple[float, float]) -> tuple[float, float]:
    if len(zr) != 2 or not min(zr) > 0:
        raise GustfrontError(f"zr must be two positive numbers, a and b of Z = a R^b, not {zr}")
    return float(zr[0]), float(zr[1])


def source_of(observations: xr.Dataset, name: str) -> str | None:
    """The variable that holds `name` or converts to it."""
    choices = (name, *CONVERSIONS.get(name, ())[:1])
    return next((str(each) for each in choices if each in observations.data_vars), None)


def zr_of(data: xr.Dataset) -> tuple[float, float]:
    """The relation that `data` was converted by, so that its observations can be too."""
    a, b = data.attrs.get("zr", MARSHALL_PALMER)
    return float(a), float(b)


def default_target(observations: xr.Dataset) -> str:
    """The quantity to forecast by default. For reflectivity it is the rain rate."""
    held = quantity_of(observations).name
    return "rain_rate" if held == "reflectivity" else held
