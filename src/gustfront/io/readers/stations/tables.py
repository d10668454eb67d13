"""Tables of wind readings and of positions, gridded onto the radar beside them if there is one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gustfront.core.errors import NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.weather import RADAR
from gustfront.io.readers.registry import Batch
from gustfront.io.stations.columns import unit_in
from gustfront.io.stations.formats.netcdf import series_among
from gustfront.io.stations.gridding import station_frames
from gustfront.io.stations.reading import Table, load_table, read_stations
from gustfront.io.tables import is_table

TABLE_OPTIONS = frozenset({"quantity", "unit", "columns", "timezone", "date_order"})


def scan_together(paths: Sequence[Path], options: ReadOptions) -> Batch:
    files = [*filter(is_table, paths), *series_among(paths)]
    tables, skipped = [], {}
    for path in files:
        try:
            tables.append(load_table(path, options))
        except NotObservations as error:
            skipped[path] = error
    if not any(table.has_readings for table in tables):
        skipped |= {t.path: NotObservations(f"{t.path}: has no readings") for t in tables}
        return Batch(files, skipped=skipped)
    finish = partial(_gridded, tables, options)
    return Batch(files, finish=finish, options_left=for_grids(options, tables), skipped=skipped)


def for_grids(options: ReadOptions, tables: Sequence[Table]) -> ReadOptions:
    """`options` without what is meant for the station tables that were given with the grids."""
    if not any(table.has_readings for table in tables):
        return options
    unit = None if unit_in(options.unit or "") else options.unit
    own: dict[str, Any] = {name: None for table in tables for name in table.used_options}
    return replace(options, quantity=None, unit=unit, timezone=None, **own)


def _gridded(tables: Sequence[Table], options: ReadOptions, others: Sequence[Frame]) -> list[Frame]:
    radar = [frame for frame in others if frame.quantity.name in RADAR]
    source = next(str(table.path) for table in tables if table.has_readings)
    used = TABLE_OPTIONS | {"interval", "radius"} | (set() if radar else {"pixel_size"})
    used |= {name for table in tables for name in table.used_options}
    return station_frames(read_stations(tables, options), source, options, radar, used)
