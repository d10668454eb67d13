"""Station tables in text, with whatever their provider puts above and below the header."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from gustfront.core.errors import NotObservations
from gustfront.core.frames import ReadOptions
from gustfront.io.degrees import is_south_or_west
from gustfront.io.stations.columns import find_columns, named_columns, unit_in, zone_in
from gustfront.io.stations.formats import metar
from gustfront.io.stations.formats.providers import Provider, plain_header, provider_of
from gustfront.io.stations.measurements import MEASUREMENTS
from gustfront.io.stations.table import Conventions, Place, Table, measured
from gustfront.io.tables import HEAD_BYTES, MISSING, Header, find_header, read_rows

_ROWS_UNDER_HEADER = 3
_KNMI_PLACE = re.compile(r"(?m)^# *(\d{3}):? +(-?\d+\.\d+) +(-?\d+\.\d+) ")
_NDBC_FILE = re.compile(r"^([a-z0-9]{5})[hc]\d{4}\.", re.IGNORECASE)


def text_table(
    text: str, path: Path, options: ReadOptions, wanted: Collection[str], all_text: bool = False
) -> Table:
    """A table of positions, or of readings with one of the `wanted` roles, or of both.

    With `all_text`, columns of plain numbers stay text, so that any later rows can be added.
    """
    named = tuple(named_columns(options.columns).items())

    def is_header(cells: list[str]) -> bool:
        if sum(cell[:1].isalpha() or cell[:1] == "#" for cell in cells) < 2:
            return False
        roles = _roles(tuple(cells), named)
        if given := measured(roles):
            return any(role in wanted for role in given)
        return "lon" in roles and "lat" in roles and "time" not in roles

    if (header := find_header(text, is_header)) is None:
        if "speed" in wanted and metar.has_reports(text[:HEAD_BYTES]):
            return metar.metar_table(text, path, options)
        if not text.strip():
            raise NotObservations(f"{path}: is empty")
        first, role = text[:200].strip().split("\n")[0][:100], next(iter(wanted))
        raise NotObservations(
            f"{path}: found no header with a time and a {MEASUREMENTS[role].noun} in this text, "
            f"which starts {first!r}",
            f"name them with --columns='time=HEADER,{role}=HEADER'",
        )
    if "lead_minutes" in header.names:
        raise NotObservations(f"{path}: is a forecast, not observations")
    roles = _roles(tuple(header.names), named)
    rows = read_rows(text, header, path, numeric=() if all_text else _numeric(roles, header))
    table = Table(path, rows, roles, own_names=_own_names(header, path))
    table = replace(table, conventions=_conventions(table), places=_places_in(header.titles))
    return _with_units_row(table)


@lru_cache(maxsize=256)
def _roles(headers: tuple[str, ...], named: tuple[tuple[str, str], ...]) -> dict[str, list[str]]:
    """The user's choice of columns comes first, then the provider's, then the usual names."""
    plain = {plain_header(header): header for header in headers}
    own = {
        role: plain[name]
        for role, names in (provider_of(headers) or Provider(())).columns.items()
        for name in reversed(list(names))
        if name in plain
    }
    roles = find_columns(headers, own | dict(named))
    if "metar" in roles and "speed" not in roles:
        roles |= dict.fromkeys(metar.DECODERS, roles["metar"])
    return roles


def _numeric(roles: Mapping[str, list[str]], header: Header) -> list[str]:
    """The headers of the columns in which a number means just that number."""
    coded = (provider_of(header.names) or Provider(())).decoders
    # Without a column of stations, the text of a position is the station's name.
    placing = ("lon", "lat") if "station" in roles and measured(roles) else ()
    plain = {*MEASUREMENTS, "direction", "u", "v", *placing} & roles.keys() - coded.keys()
    return [
        name
        for role in plain
        for name in roles[role]
        if role not in placing or not is_south_or_west(name)
    ]


def _conventions(table: Table) -> Conventions:
    provider = provider_of(list(table.rows)) or Provider((), timezone=None)
    units, decoders, zone = {}, {}, provider.timezone
    for role, (header, *_) in table.roles.items():
        unit = provider.columns.get(role, {}).get(plain_header(header))
        if role in metar.DECODERS and [header] == table.roles.get("metar"):
            units[header], decoders[role] = "m/s", metar.DECODERS[role]
        elif unit is not None and role in provider.decoders:
            decoders[role] = provider.decoders[role]
        if unit:
            units[header] = unit
    if "metar" in table and "time" in table:
        pairs = zip(table["metar"][:5], table["time"][:5], strict=True)
        zone = "UTC" if any(metar.is_in_utc(*pair) for pair in pairs) else zone
    return Conventions(units, decoders, zone, provider.date_order, provider.from_airports)


def _with_units_row(table: Table) -> Table:
    """Rows under the header that hold no reading may give units and the time zone."""
    roles = table.roles
    key = next(roles[role][0] for role in ("year", "date", "time", "lat") if role in roles)
    amounts = {roles[r][0]: r for r in (*MEASUREMENTS, "u", "v") if r in roles}
    units, zone, count = dict(table.conventions.units), table.conventions.timezone, 0
    columns = {name: table.column(name).array for name in (key, *amounts)}
    for row in range(min(len(table.rows), _ROWS_UNDER_HEADER)):
        cells = {name: str(column[row]) for name, column in columns.items()}
        if not _is_labels(cells, key):
            break
        zone, count = zone_in(cells[key]) or zone, row + 1
        for name, role in amounts.items():
            cell = cells[name].strip("()[]")
            if stated := unit_in(cell, role) or (row == 0 and "/" in cell.strip("/") and cell):
                units[name] = stated
    if not count:
        return table
    conventions = replace(table.conventions, units=units, timezone=zone)
    return replace(table, rows=table.rows.iloc[count:], conventions=conventions)


def _is_labels(cells: Mapping[str, str], key: str) -> bool:
    """It has no time or position, and no value that would be lost."""
    has_key = re.search(r"\d", re.sub(r"(?i)(utc|gmt)\s*[+-][\d:]+", "", cells[key]))
    others = (cell for name, cell in cells.items() if name != key and cell.lower() not in MISSING)
    return not has_key and not any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in others)


def _own_names(header: Header, path: Path) -> tuple[str, ...]:
    """A Campbell logger names itself in its first line, and NDBC adds the year to a name."""
    first = next(csv.reader(header.titles[:1]), [])
    if len(first) > 1 and first[0] == "TOA5":
        return (first[1],)
    return (found[1],) if (found := _NDBC_FILE.match(path.name)) else ()


def _places_in(titles: Sequence[str]) -> list[Place]:
    """KNMI lists its stations above the header."""
    text = "\n".join(titles)
    found = _KNMI_PLACE.findall(text) if "LON(east)" in text else []
    return [(name, float(lon), float(lat)) for name, lon, lat in found]
