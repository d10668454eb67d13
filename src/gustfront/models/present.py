"""What was observed at the reference time. Every forecast carries it, since warnings count it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from gustfront.core.forecasts import Extra, Lead
from gustfront.core.quantities import Quantity
from gustfront.core.readings import DIRECTION, STATION, latest_readings, stations_of
from gustfront.core.tiles import Region
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.io.stations.gridding import MAX_AGE
from gustfront.models.tiling import Drawing

_STATION_ROWS = 720
"""How many frames are searched for a station's last reading."""
_REPORTS = 24


def last_reports(observations: xr.Dataset, window: Window) -> xr.Dataset | None:
    """Each station's last reading and its usual `interval`. None if the input has no stations."""
    recent = observations.sel(time=slice(None, window.time)).isel(time=slice(-_STATION_ROWS, None))
    if (stations := stations_of(recent)) is None or window.quantity.name not in stations:
        return None
    latest = latest_readings(stations, window.time)
    return latest.assign(interval=(STATION, _report_intervals(stations)))


def adding_present(window: Window, reports: xr.Dataset | None) -> Callable[[Region], Drawing]:
    """The step for each tile. A model's own estimate of the present is kept."""
    quantity, frame = window.quantity, window.frames[-1]
    label = f"{quantity.label} at the reference time"
    at_stations = {} if reports is None else _at_stations(reports, quantity)

    def step(tile: Region) -> Drawing:
        present = {"present": Extra(frame[tile], label, quantity.unit, each_lead=False)}
        return partial(map, partial(_completed, present | at_stations))

    return step


def _completed(present: dict[str, Extra], lead: Lead) -> Lead:
    return replace(lead, extras=present | dict(lead.extras))


def report_attributes(reports: xr.Dataset | None) -> dict[str, int]:
    """How often most stations report, which tells when a forecast from them is stale."""
    if reports is None:
        return {}
    minutes = reports["interval"].values
    minutes = minutes[~np.isnan(minutes)]
    return (
        {"report_interval_seconds": round(60 * float(np.median(minutes)))} if len(minutes) else {}
    )


def _report_intervals(stations: xr.Dataset) -> np.ndarray:
    """In minutes. It is the upper quartile, because airports add special reports at any time."""
    times, ages = stations["time"].values, stations["age"].transpose("time", STATION).values
    made = ((times - times[:1]) / MINUTE)[:, None] - ages
    made = np.sort(-made, axis=0)[: _REPORTS + 1]  # newest first, and NaN last
    gaps = np.sort(np.diff(made, axis=0, append=np.nan), axis=0)
    quartile = (0.75 * np.count_nonzero(~np.isnan(gaps), axis=0)).astype(int)
    return np.minimum(gaps[quartile, np.arange(len(quartile))], MAX_AGE)


def _at_stations(latest: xr.Dataset, quantity: Quantity) -> dict[str, Extra]:
    coords = {name: latest.variables[name] for name in (STATION, "lon", "lat")}
    described = {
        "station_reading": (quantity.name, "The station's last reading", quantity.unit),
        "station_age": ("age", "Age of the station's last reading, in minutes", "1"),
        "station_interval": (
            "interval",
            "Usual time between the station's reports, in minutes",
            "1",
        ),
        "station_reading_direction": (DIRECTION, "Wind direction of the last reading", "degree"),
    }
    return {
        name: Extra(
            latest[source].values.astype(np.float32), label, unit, (STATION,), coords, False
        )
        for name, (source, label, unit) in described.items()
        if source in latest
    }
