"""Scoring at stations: each one's own forecast, or else its pixel's, against its readings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.forecasts import Lead
from gustfront.core.grid import Grid
from gustfront.core.readings import STATION
from gustfront.core.station_forecasts import DISTRIBUTION
from gustfront.core.station_records import station_records
from gustfront.core.times import MINUTE
from gustfront.io.stations.geometry import check_on_grid, pixels_of
from gustfront.io.stations.gridding import gridded_again, with_readings
from gustfront.models.protocol import Model

Withheld = str | Sequence[str] | None
"""Station names, or a share such as "20%"."""


class StationReadings:
    """An event's stations, as a field of one row."""

    def __init__(self, event: xr.Dataset, step: np.timedelta64) -> None:
        self._rows, self._columns, inside = pixels_of(Grid.of(event), event["lon"], event["lat"])
        self._names = event.variables[STATION].values
        # A reading that was carried forward says nothing of the time that it stands in for.
        fresh = event["reading_age"].values < step / MINUTE
        self._readings = np.where(fresh & inside, event["reading"].values, np.float32(np.nan))

    def observed(self, index: int) -> Field:
        return self._readings[index][None]

    def sample(self, array: Field) -> Field:
        return array[..., self._rows, self._columns][..., None, :]

    def forecast(self, lead: Lead) -> Lead:
        """A lead as fields of one row."""
        given = lead.extras.get(DISTRIBUTION)
        if given is None or not np.array_equal(given.coords[STATION].values, self._names):
            return replace(lead, extras={}).map(self.sample)
        # A station that was silent at the start has only the map's forecast.
        silent = np.isnan(given.values[0])

        def own(name: str, mapped: Field | None) -> Any:
            if mapped is None:
                return None
            return np.where(silent, self.sample(mapped), lead.extras[name].values[..., None, :])

        row = replace(given, values=given.values[:, None], dims=("level", "y", "x"))
        return Lead(
            own("station_value", lead.field),
            own("station_probability", lead.probability),
            own("station_members", lead.members),
            {DISTRIBUTION: row},
        )


def records_for(
    models: Iterable[Model], events: Sequence[xr.Dataset], withheld: Sequence[str]
) -> list[xr.Dataset | None]:
    """For each event, the readings that the models may see. Gridded wind has an empty table."""
    wanted = [each for model in models if (each := model.needs.station_history) is not None]
    if not wanted:
        return [None] * len(events)
    return [
        record.drop_sel({STATION: list(withheld)}, errors="ignore") if record else xr.Dataset()
        for record in station_records(events, max(wanted))
    ]


def at_stations(
    event: xr.Dataset, stations: xr.Dataset | None, withheld: Sequence[str]
) -> xr.Dataset:
    """An event that carries the readings to score against, and is not gridded from `withheld`."""
    if stations is not None:
        check_on_grid(stations, Grid.of(event))
        return with_readings(event, stations)
    if not withheld:
        return event
    hidden = np.isin(_names(event), withheld)
    rest = np.where(hidden, np.float32(np.nan), event["reading"].values)
    return gridded_again(event, rest).isel({STATION: hidden})


def withheld_share(withhold: Withheld) -> float | None:
    """0.2 for "20%"; None if stations are named."""
    found = isinstance(withhold, str) and re.fullmatch(r"(\d+\.?\d*)\s*%", withhold.strip())
    return float(found[1]) / 100 if found else None


def pick_withheld(event: xr.Dataset, withhold: Withheld, seed: int) -> list[str]:
    """Also refuses observations that have no stations."""
    names = _names(event)
    if not withhold:
        return []
    if (share := withheld_share(withhold)) is not None:
        count = max(round(len(names) * share), 1)
        chosen = sorted(np.random.default_rng(seed).permutation(names)[:count].tolist())
    else:
        given = re.split("[,;]", withhold) if isinstance(withhold, str) else withhold
        known = {name.casefold(): name for name in names}
        for name in (name for name in given if name.strip().casefold() not in known):
            raise GustfrontError(f"there is no station {name!r} to withhold", suggest(name, names))
        chosen = sorted({known[name.strip().casefold()] for name in given})
    if len(chosen) >= len(names):
        raise GustfrontError("withholding every station leaves none to forecast from")
    return chosen


def _names(event: xr.Dataset) -> list[str]:
    if STATION not in event.dims:
        raise GustfrontError(
            "the input holds no station readings to score against", "add the table of stations"
        )
    return [str(name) for name in event[STATION].values]
