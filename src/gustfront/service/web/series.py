"""The API's time series: of one pixel, and of the stations themselves."""

from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from gustfront.alerts.records import to_datetime
from gustfront.core.times import MINUTE
from gustfront.service.outputs.store import StoredFile
from gustfront.service.state import ServiceState
from gustfront.service.web.schemas import About, about

Values = list[float | None]
Basis = Literal["observed", "estimated", "unknown"]

_ALL = slice(None)


class Series(BaseModel):
    times: list[datetime]
    values: Values = Field(description="Null means unknown. It never means zero.")


class Present(BaseModel):
    value: float | None
    basis: Basis = Field(description="Whether it was measured at this place and time.")


class Totals(BaseModel):
    """Rain in mm, in periods that follow each other from the reference time."""

    ends: list[datetime]
    expected: Values
    quantiles: dict[str, Values]
    probability: dict[str, Values] = Field(description="The chance of reaching each total in mm.")


class Point(About, Series):
    lat: float | None
    lon: float | None
    x: float
    y: float
    probability: dict[str, Values] = Field(description="The chance of reaching each threshold.")
    present: Present
    observed: Series
    totals: Totals | None


class Reading(Present):
    direction: float | None
    age_minutes: float | None


class Station(BaseModel):
    name: str
    lat: float
    lon: float
    present: Reading = Field(description="Its last reading.")
    values: Values | None = Field(description="Null if the model forecasts only the grid.")
    direction: Values | None = Field(description="Where the wind is from, in degrees.")
    quantiles: dict[str, Values]
    probability: dict[str, Values] = Field(description="The chance of reaching each threshold.")


class Stations(About):
    times: list[datetime]
    stations: list[Station]


def point(
    service: ServiceState, stored: StoredFile, past: list[StoredFile], row: int, column: int
) -> Point:
    grid, name = stored.grid, stored.quantity.name
    x, y = grid.west + column * grid.dx, grid.north - row * grid.dy
    lon, lat = np.round(grid.lonlat(x, y), 5).tolist() if grid.crs else (None, None)
    chances = stored.read("probability", _ALL, _ALL, row, column) if stored.thresholds else ()
    seen = _numbers(np.array([frame.read(name, 0, row, column) for frame in past]))
    now = seen[-1] if past and past[-1].time == stored.time else None
    return Point.model_validate(
        about(service, stored)
        | {"lat": lat, "lon": lon, "x": x, "y": y}
        | {
            "times": list(map(to_datetime, stored.times)),
            "values": _numbers(stored.read(name, _ALL, row, column)),
            "probability": _by_level(stored.thresholds, chances),
            "present": _present(stored, now, row, column),
            "observed": {"times": [to_datetime(frame.time) for frame in past], "values": seen},
            "totals": _totals(stored, row, column) if "accumulation" in stored.variables else None,
        }
    )


def _present(stored: StoredFile, observed: float | None, row: int, column: int) -> Present:
    """`observed` is the pixel at the reference time. It is None where the feed was faulty."""
    value = observed
    if "present" in stored.variables:
        value = _numbers(np.asarray(stored.read("present", row, column)))
    if "present_observed" in stored.variables:
        is_measured = bool(stored.read("present_observed", row, column) > 0.5)
    else:  # a map that is drawn from stations is an estimate everywhere
        is_measured = observed is not None and "station" not in stored.variables
    basis: Basis = "unknown" if value is None else "observed" if is_measured else "estimated"
    return Present(value=value, basis=basis)


def _totals(stored: StoredFile, row: int, column: int) -> Totals:
    def read(name: str) -> Any:
        return stored.read(name, _ALL, _ALL, row, column) if name in stored.variables else ()

    return Totals(
        ends=list(map(to_datetime, stored.total_ends)),
        expected=_numbers(stored.read("accumulation", _ALL, row, column)),
        quantiles=_by_level(stored.coordinates.get("quantile", ()), read("accumulation_quantile")),
        probability=_by_level(
            stored.coordinates.get("total", ()), read("accumulation_probability")
        ),
    )


def stations(service: ServiceState, stored: StoredFile, chosen: list[int]) -> dict[str, Any]:
    """In the shape of `Stations`. Building its models would take most of the time."""
    places, step = stored.coordinates, stored.input_step / MINUTE

    def by_station(name: str) -> list[Any]:
        if f"station_{name}" not in stored.variables:
            return [None] * len(chosen)
        return _numbers(np.moveaxis(stored.read(f"station_{name}")[..., chosen], -1, 0))

    def keyed(levels: Any, name: str) -> list[dict[str, Values]]:
        keys = [f"{level:g}" for level in levels]
        return [dict(zip(keys, rows or (), strict=False)) for rows in by_station(name)]

    def present(value: Any, direction: Any, age: Any, interval: Any) -> dict[str, Any]:
        """A reading counts as observed until the station's next report is due."""
        is_new = age is not None and (age == 0 or age < max(step, interval or 0))
        basis = "unknown" if value is None else "observed" if is_new else "estimated"
        return {"value": value, "basis": basis, "direction": direction, "age_minutes": age}

    columns = {
        "name": map(str, places["station"][chosen]),
        "lat": places["lat"][chosen].tolist(),
        "lon": places["lon"][chosen].tolist(),
        "present": map(
            present, *map(by_station, ("reading", "reading_direction", "age", "interval"))
        ),
        "values": by_station("value"),
        "direction": by_station("direction"),
        "quantiles": keyed(places.get("quantile", ()), "quantile"),
        "probability": keyed(stored.thresholds, "probability"),
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return about(service, stored) | {
        "times": list(map(to_datetime, stored.times)),
        "stations": rows,
    }


def _by_level(levels: Any, rows: Any) -> dict[str, Values]:
    listed = _numbers(np.asarray(rows))
    return {f"{level:g}": row for level, row in zip(levels, listed, strict=False)}


def _numbers(values: np.ndarray) -> Any:
    """As nested lists, with None for what is unknown."""
    rounded = values.astype(np.float64).round(4)
    unknown = np.isnan(rounded)
    return (np.where(unknown, np.array(None), rounded) if unknown.any() else rounded).tolist()
