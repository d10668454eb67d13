"""`info`: what some files hold, in a few lines."""

from pathlib import Path
from typing import Unpack

import numpy as np
import xarray as xr

from gustfront.core.errors import NotObservations
from gustfront.core.forecasts import is_forecast, reference_time
from gustfront.core.frames import Frame, ReadKeywords, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.observations import checked, marks_of, quantity_of, step_of, times_of
from gustfront.core.quantities import Quantity
from gustfront.core.readings import STATION
from gustfront.core.times import format_duration, format_time
from gustfront.core.weather import ALWAYS, WEATHER
from gustfront.io.forecasts.files import holds_forecast, open_forecast
from gustfront.io.joining import describe_box, join_events, weather_alone, where
from gustfront.io.opening import scan_all
from gustfront.io.paths import Inputs, find_files
from gustfront.io.scanning import NothingFound
from gustfront.io.selecting import observed_frames

_MAX_EVENTS = 12


def info(inputs: Inputs | xr.Dataset, **options: Unpack[ReadKeywords]) -> str:
    """Describe observations, event by event, or a forecast. Takes the options of `open`."""
    if isinstance(inputs, xr.Dataset):
        ReadOptions.of(options).refuse_unused(())
        return _describe(inputs if is_forecast(inputs) else checked(inputs))
    files: list[Path] = list(find_files(inputs))
    if len(files) == 1 and holds_forecast(files[0]):
        ReadOptions.of(options).refuse_unused(())
        with open_forecast(files[0]) as forecast:
            return _describe(forecast)
    try:
        frames = scan_all(inputs, **options)
    except (NotObservations, NothingFound) as error:
        from gustfront.io.stations.formats.aeronet import is_aeronet
        from gustfront.io.stations.formats.netcdf import series_among
        from gustfront.io.stations.opening import open_stations
        from gustfront.io.tables import is_table

        # Rain gauges and AERONET's sites have readings that give no grid.
        if not (any(map(is_table, files)) or any(map(is_aeronet, files)) or series_among(files)):
            raise
        try:
            return _describe_stations(open_stations(inputs, **options))
        except NotObservations:
            raise error from None
    if all(frame.issued is not None and not frame.modelled for frame in frames):
        return _describe_runs(frames)
    frames = observed_frames(frames)
    if all(frame.quantity.name in WEATHER for frame in frames):
        return _describe_weather(weather_alone(frames))
    archive = join_events(frames)
    if len(archive) == 1:
        return _describe(archive[0])
    blocks = [f"event     {e.attrs['id']}\n{_describe(e)}" for e in archive[:_MAX_EVENTS]]
    shown = f". These are the first {_MAX_EVENTS}" if len(archive) > _MAX_EVENTS else ""
    return "\n\n".join([f"{len(archive)} events{shown}:", *blocks])


def _describe_stations(stations: xr.Dataset) -> str:
    lon, lat = stations["lon"], stations["lat"]
    rows = {
        "quantity": _label(quantity_of(stations)),
        "time": f"{_span(times_of(stations))} UTC",
        "stations": str(stations.sizes[STATION]),
    }
    if lon.notnull().any():
        rows["covers"] = describe_box(
            [float(v) for v in (lon.min(), lat.min(), lon.max(), lat.max())]
        )
    return _lines(rows)


def _label(quantity: Quantity) -> str:
    return f"{quantity.name} ({quantity.unit_label or 'no unit'})"


def _describe_runs(frames: list[Frame]) -> str:
    issued, valid = np.unique([f.issued for f in frames]), np.unique([f.time for f in frames])
    rows = {
        "forecast": ", ".join(dict.fromkeys(frame.quantity.name for frame in frames)),
        "runs": f"{len(issued)}, from {_span(issued)} UTC",
        "valid": f"{_span(valid)} UTC",
    }
    return _lines(rows | {"grid": frames[0].grid.describe(), "covers": where(frames[0].grid)})


def _span(times: np.ndarray) -> str:
    return " to ".join(dict.fromkeys((format_time(times[0]), format_time(times[-1]))))


def _describe_weather(data: xr.Dataset) -> str:
    grid, times = Grid.of(data), times_of(data)
    rows = {"weather": ", ".join(map(str, data.data_vars))}
    if times[0] != ALWAYS:
        rows["time"] = f"{_span(times)} UTC, {len(times)} times"
    return _lines(rows | {"grid": grid.describe(), "covers": where(grid)})


def _describe(data: xr.Dataset) -> str:
    quantity, grid = quantity_of(data), Grid.of(data)
    rows = {"quantity": _label(quantity)}
    times = times_of(data)
    span = _span(times)
    if is_forecast(data):
        start = format_time(reference_time(data))
        rows["forecast"] = f"{data.attrs.get('model', 'unknown model')} from {start} UTC"
        rows["leads"] = f"{len(times)}, valid {span} UTC"
    else:
        rows["time"] = f"{span} UTC"
        rows["frames"] = str(len(times))
        if step := step_of(data):
            absent = max(round((times[-1] - times[0]) / step) + 1 - len(times), 0)
            rows["frames"] += f", every {format_duration(step)}, {absent} absent"
    rows["grid"] = grid.describe()
    if grid.footprint:
        rows["covers"] = where(grid)
    if others := [str(name) for name in data.data_vars if name != quantity.name]:
        rows["with"] = ", ".join(others)
    if STATION in data.dims:
        rows["stations"] = str(data.sizes[STATION])
    last = data.variables[quantity.name][-1].values
    seen = last[~np.isnan(last)]
    rows["newest"] = f"{seen.size / last.size:.0%} of pixels known"
    if seen.size:
        rows["newest"] += (
            f", from {seen.min():.4g} to {seen.max():.4g} {quantity.unit_label}".rstrip()
        )
    if marks := marks_of(data):
        rows["note"] = ", ".join(mark.replace("_", " ") for mark in marks)
    return _lines(rows)


def _lines(rows: dict[str, str]) -> str:
    return "\n".join(f"{label:<10}{text}" for label, text in rows.items())
