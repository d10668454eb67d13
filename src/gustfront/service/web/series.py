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
    values: Values = Field(description="Null is unknown, and never means none.")


class Present(BaseModel):
    value: float | None
    basis: Basis = Field(description="Whether it was measured at this place and time.")


class Totals(BaseModel):
    """Rain in mm, in periods that follow each other from the reference time."""

    ends: list[datetime]
    expected: Values
    quantiles: dict[str, Values]
    probability: dict[str, Values] = Field(description="By total in mm.")


class Point(About, Series):
    lat: float | None
    lon: float | None
    x: float
    y: float
    probability: dict[str, Values] = Field(description="By threshold, at `times`.")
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
    probability: dict[str, Values] = Field(description="By threshold.")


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
    """`observed` is the pixel of the frame at the reference time, less any fault of the feed."""
    value = observed
    if "present" in stored.variables:
        (value,) = _numbers(np.reshape(stored.read("present", row, column), 1))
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


def stations(service: ServiceState, stored: StoredFile, chosen: list[int]) -> Stations:
    places, step = stored.coordinates, stored.input_step / MINUTE
    names = "value", "direction", "quantile", "probability", "reading", "reading_direction", "age"
    held = {n: stored.read(f"station_{n}") for n in names if f"station_{n}" in stored.variables}

    def one(index: int) -> Station:
        own = {name: values[..., index] for name, values in held.items()}
        value, direction, age = _numbers(np.array([own.get(name, np.nan) for name in names[4:]]))
        is_new = age is not None and (age == 0 or age < step)
        basis: Basis = "unknown" if value is None else "observed" if is_new else "estimated"
        return Station(
            name=str(places["station"][index]),
            lat=places["lat"][index],
            lon=places["lon"][index],
            present=Reading(value=value, basis=basis, direction=direction, age_minutes=age),
            values=_numbers(own["value"]) if "value" in own else None,
            direction=_numbers(own["direction"]) if "direction" in own else None,
            quantiles=_by_level(places.get("quantile", ()), own.get("quantile", ())),
            probability=_by_level(stored.thresholds, own.get("probability", ())),
        )

    times = list(map(to_datetime, stored.times))
    return Stations.model_validate(
        about(service, stored) | {"times": times, "stations": list(map(one, chosen))}
    )


def _by_level(levels: Any, rows: Any) -> dict[str, Values]:
    return {f"{level:g}": _numbers(row) for level, row in zip(levels, rows, strict=False)}


def _numbers(values: np.ndarray) -> Values:
    return [v if v == v else None for v in values.astype(np.float64).round(4).tolist()]
