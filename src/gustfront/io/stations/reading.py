"""From tables of readings and of positions to one checked `(time, station)` dataset."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations, log
from gustfront.core.frames import ReadOptions
from gustfront.core.quantities import get_quantity
from gustfront.core.readings import DIMS, DIRECTION, STATION
from gustfront.core.times import Times, format_time
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.stations.clock import refuse_unused, row_times
from gustfront.io.stations.columns import minutes_in, named_columns
from gustfront.io.stations.formats.aeronet import aeronet_table, is_aeronet
from gustfront.io.stations.formats.netcdf import is_netcdf, netcdf_table
from gustfront.io.stations.formats.text import text_table
from gustfront.io.stations.measurements import GRIDDED, MAX_CELLS, MEASUREMENTS, Measurement
from gustfront.io.stations.positions import (
    all_positions,
    locate,
    plain_names,
    station_names,
)
from gustfront.io.stations.quality import FAULTS, find_faults, report_faults
from gustfront.io.stations.rainfall import as_rates
from gustfront.io.stations.table import Table, measured
from gustfront.io.stations.values import MAY_BE_CODE, holds_totals, is_from_airports, read_values
from gustfront.io.tables import bad_rows, decode, distinct, read_whole

__all__ = ["Table", "load_table", "read_stations"]

_Rows = dict[str, NDArray[Any]]
"""Columns by role. A DataFrame for each of many small files would cost as much as reading it."""


def load_table(path: Path, options: ReadOptions, wanted: Collection[str] = GRIDDED) -> Table:
    """A table of positions, or of readings with one of the `wanted` roles, or of both."""
    if is_netcdf(path):
        if (table := netcdf_table(path, options, wanted)) is None:
            raise NotObservations(
                f"{path}: holds no series with a time, a latitude and a longitude"
            )
        return table
    if not set(wanted) <= set(GRIDDED) and is_aeronet(path):
        return aeronet_table(path)
    return text_table(decode(read_whole(path)), path, options, wanted)


def read_stations(tables: Sequence[Table], options: ReadOptions) -> xr.Dataset:
    """One quantity and what is read beside it, without the readings that fail a check."""
    readings = [table for table in tables if table.has_readings]
    lists = [table for table in tables if not table.has_readings]
    if not readings:
        raise GustfrontError(
            f"{tables[0].path}: has positions but no readings", "add the table of readings"
        )
    headers = {str(name).casefold() for table in tables for name in table.rows}
    for role, header in named_columns(options.columns).items():
        if header.casefold() not in headers:
            raise GustfrontError(
                f"no table has a column {header!r} for the {role}", "correct --columns"
            )
    target = _target(readings, options.quantity)
    parts, named = [], []
    for table in readings:
        with name_file_in_errors(table.path):
            names = station_names(table, lists)
            if (part := _rows(table, names, target, options)) is not None:
                parts.append(part)
            named.append((table, names))
    rows = _combined(parts, target, readings[0].path)
    refuse_unused(readings, options)
    if target.quantity.accumulates:
        with name_file_in_errors(readings[0].path):
            rows = as_rates(rows, target.role, options.period)
    stations = rows[STATION].cat.categories
    places = locate(stations, all_positions(named, lists, stations))
    return _checked(rows, places, target, all(map(is_from_airports, readings)))


def _target(readings: Sequence[Table], asked: str | None) -> Measurement:
    given = {role for table in readings for role in measured(table.roles)}
    if asked is None:
        return next(each for role, each in MEASUREMENTS.items() if role in given)
    quantity, path = get_quantity(asked), readings[0].path
    target = next((each for each in MEASUREMENTS.values() if each.quantity is quantity), None)
    if target is None:
        names = ", ".join(each.quantity.name for each in MEASUREMENTS.values())
        raise GustfrontError(f"{path}: stations do not measure {asked}", f"choose from {names}")
    if target.role not in given:
        raise GustfrontError(
            f"{path}: has no column of {quantity.name}",
            f"name it with --columns='{target.role}=HEADER'",
        )
    return target


def _rows(
    table: Table, names: pd.Series, target: Measurement, options: ReadOptions
) -> _Rows | None:
    """A row for each report: its time, its station and its values by role."""
    if not (values := read_values(table, target, options.unit)):
        return None
    codes, texts = distinct(names)
    times = row_times(table, codes, options)
    rows: _Rows = {"time": times, STATION: texts[codes], **values}
    reported, untimed = ~np.isnan(next(iter(values.values()))), np.isnat(times)
    unnamed = (texts == "")[codes]
    for row in np.flatnonzero(reported & unnamed)[:1]:
        bad_rows(f"line {names.index[row]}: a reading names no station")
    if count := int((reported & untimed).sum()):
        log.warning(
            "%s: dropped %d readings whose time is missing or unclear", table.path.name, count
        )
    kept = ~(unnamed | untimed)
    if is_from_airports(table):
        # Of the reports for one station and time, the last one that has any value counts.
        sent = kept & ~np.isnan(list(values.values())).all(axis=0)
        reports = times[sent].astype(np.int64) * len(texts) + codes[sent]
        kept[sent] = ~pd.Index(reports).duplicated(keep="last")
    if target.quantity.accumulates:
        stated = minutes_in(table.roles[target.role][0]) or np.nan
        periods = table["period"].to_numpy() if "period" in table else np.full(len(kept), stated)
        is_total = np.full(len(kept), holds_totals(table, target, options.unit))
        rows |= {"is_total": is_total, "period": periods}
    return rows if kept.all() else {name: column[kept] for name, column in rows.items()}


def _combined(parts: Sequence[_Rows], target: Measurement, path: Path) -> pd.DataFrame:
    """All the rows, with one spelling of each station that has a reading, in sorted order."""

    def joined(name: str) -> NDArray[Any]:
        return np.concatenate(
            [part[name] if name in part else np.full(len(part["time"]), np.nan) for part in parts]
        )

    rows = {name: joined(name) for name in {name: None for part in parts for name in part}}
    codes, names = pd.factorize(rows[STATION])
    reporting = pd.unique(codes[~np.isnan(rows[target.role])])
    if not len(reporting):
        raise GustfrontError(f"{path}: holds no readings")
    keys = plain_names(pd.Series(names, names))
    usual = keys.iloc[reporting].drop_duplicates().sort_index()
    codes = pd.Index(usual).get_indexer(keys)[codes]
    stations = pd.Categorical.from_codes(codes, usual.index)
    table = pd.DataFrame(rows | {STATION: stations}, copy=False)
    return table if len(usual) == len(names) else table[codes >= 0]


def _checked(
    rows: pd.DataFrame, places: pd.DataFrame, target: Measurement, from_airports: bool
) -> xr.Dataset:
    stations = places.index.get_indexer(rows[STATION].cat.categories)[rows[STATION].cat.codes]
    if (stations < 0).any():
        rows, stations = rows[stations >= 0], stations[stations >= 0]
    times, cells = _cells(rows, stations, places.index, target)
    lon, lat = places["lon"].to_numpy(), places["lat"].to_numpy()

    order = np.argsort(rows["time"].to_numpy(), kind="stable")
    cells = cells[order]

    def spread(role: str) -> Field:
        table = np.full((len(times), len(places)), np.nan, np.float32)
        if role in rows:
            values = rows[role].to_numpy()[order]
            known = ~np.isnan(values)
            table.ravel()[cells[known]] = values[known]
        return table

    def faults(values: Field, measurement: Measurement) -> NDArray[np.int8]:
        if from_airports:  # they check their reports, and send one just when the wind jumps
            measurement = replace(measurement, spike=np.inf)
        may_be_code = spread(MAY_BE_CODE + measurement.role) == 1
        return find_faults(values, may_be_code, times, lon, lat, measurement)

    own = spread(target.role)
    flags = faults(own, target)
    report_faults(flags, own, places.index)
    variables = {target.quantity.name: (own, {"units": target.quantity.unit})}
    for role in (role for role in target.beside if role in rows):
        values, other = spread(role), MEASUREMENTS.get(role)
        if other is None:
            variables[DIRECTION] = values, {"units": "degree"}
        else:
            values[faults(values, other) > 0] = np.nan
            variables[other.quantity.name] = values, {"units": other.quantity.unit}
    if "period" in rows:
        variables["period"] = spread("period"), {"long_name": "Minutes that a reading covers"}
    for values, _ in variables.values():
        values[flags > 0] = np.nan
    meanings = {
        "flag_values": np.arange(len(FAULTS) + 1, dtype=np.int8),
        "flag_meanings": " ".join(("sound", *FAULTS)),
    }
    return xr.Dataset(
        {name: (DIMS, *each) for name, each in variables.items()}
        | {"fault": (DIMS, flags, meanings)},
        {
            "time": times.astype("datetime64[ns]"),
            STATION: places.index.to_numpy(object),
            "lon": (STATION, lon, {"units": "degrees_east", "standard_name": "longitude"}),
            "lat": (STATION, lat, {"units": "degrees_north", "standard_name": "latitude"}),
        },
        {"Conventions": "CF-1.10", "featureType": "timeSeries"},
    )


def _cells(
    rows: pd.DataFrame, stations: NDArray[np.intp], names: pd.Index, target: Measurement
) -> tuple[Times, NDArray[np.intp]]:
    """The time axis, and each row's flat index in a table of those times by stations."""
    codes, exact = pd.factorize(rows["time"], sort=True)
    _refuse_conflicts(rows, codes * len(names) + stations, target)
    # Up to the minute, never down: a reading must not count before it was made.
    merged, times = pd.factorize(exact.ceil("min") if target.is_gridded else exact)
    if len(times) * len(names) > MAX_CELLS:
        raise GustfrontError(
            f"{len(times):,} times by {len(names):,} stations are past the limit of {MAX_CELLS:,}",
            "give a shorter period",
        )
    return times.to_numpy("datetime64[s]"), merged[codes] * len(names) + stations


def _refuse_conflicts(rows: pd.DataFrame, cells: NDArray[np.intp], target: Measurement) -> None:
    repeated = pd.Index(cells).duplicated(keep=False) & np.isfinite(rows[target.role].to_numpy())
    if not repeated.any():
        return
    twins = rows[repeated].groupby(["time", STATION])[target.role].agg(["min", "max"])
    differing = twins[twins["max"] - twins["min"] > target.tolerance]
    for (time, station), (low, high) in differing[:1].iterrows():
        bad_rows(
            f"conflicting duplicates: station {station} has both {low:.3g} and {high:.3g} "
            f"{target.quantity.unit_label} at {format_time(time.to_datetime64())} UTC",
            "remove the wrong reading, or check --timezone",
        )
