"""Site lists from spreadsheets, GIS programs and station tables."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gustfront.alerts.sites.columns import WITH_UNITS, known_cells, meaning, skipped_numbers
from gustfront.alerts.sites.entries import Entry, sites_from
from gustfront.alerts.sites.layers import is_layer
from gustfront.alerts.sites.shapes import read_features
from gustfront.alerts.sites.site import Site
from gustfront.core.errors import GustfrontError, NotObservations, log
from gustfront.io.settings import MAX_SETTINGS_BYTES
from gustfront.io.stations.columns import find_columns
from gustfront.io.stations.opening import station_positions
from gustfront.io.tables import HEAD_BYTES, MISSING, find_header, read_bytes, read_table, read_text

Entries = list[dict[str, Any]]


def read_sites(path: Path, rule: Mapping[str, Any]) -> list[Site]:
    """From any file but TOML. `rule` is for the sites that give none."""
    unused: dict[str, list[str]] = {}
    has_shapes = is_layer(path) or path.suffix.lower() in (".json", ".geojson")
    table = None if has_shapes else _table(path)
    listed = (read_features if has_shapes else _stations)(path) if table is None else []
    try:
        if table is None:
            entries = [_of_feature(each, unused) for each in listed] if has_shapes else listed
        else:
            rows = (zip(table, row, strict=True) for row in table.to_numpy(object))
            entries = [known_cells(row, unused) for row in rows]
        has_rules = any(entry.keys() & {"threshold", "total"} for entry in entries)
        skipped = skipped_numbers(unused, strict=has_rules and not has_shapes)
    except GustfrontError as error:
        raise error.within(path) from None
    if not entries:
        raise GustfrontError(f"{path} lists no sites")
    if is_layer(path):
        _name_uniquely(entries, listed, path.stem)
    sites = sites_from(entries, rule, path, [] if table is None else list(table.index))
    if skipped:
        log.warning("%s: these columns are not used: %s", path.name, ", ".join(skipped))
    return sites


def _table(path: Path) -> pd.DataFrame | None:
    """The rows of a table of sites. None for anything that may hold stations' readings."""
    if path.suffix.lower() in (".kml", ".kmz", ".zip"):
        raise GustfrontError(f"{path}: this format is not read", "save it as CSV or as GeoJSON")
    if path.is_dir() or path.suffix.lower() in (".nc", ".nc4"):
        return None
    if len(read_bytes(path, MAX_SETTINGS_BYTES + 1)) > MAX_SETTINGS_BYTES:
        header = find_header(read_text(path, HEAD_BYTES), _is_header)
        if header and _has_rules(header.names):
            raise GustfrontError(f"{path} is past the limit of 16 MB for a list of sites")
        return None
    if (table := read_table(path, _is_header, growing=False)) is None or table.empty:
        return table
    table = _with_names(_with_units_row(table.set_axis(_headings(list(table)), axis=1)))
    keys = [meaning(heading)[0] for heading in table]
    is_list = _has_rules(list(table)) or not {"name", "lat"} <= set(keys)
    if not is_list and not table.iloc[:, keys.index("name")].is_unique:  # a row for each time
        return None
    _refuse_thousands(table, path)
    return table


def _headings(names: list[str]) -> list[str]:
    """With positions under the names that lists of stations use, such as "Breite", in English."""
    if _places(names):
        return names
    roles = find_columns(names, {})
    english = {roles[axis][0]: axis for axis in ("lat", "lon") if axis in roles}
    return [english.get(name, name) for name in names]


def _places(names: list[str]) -> bool:
    keys = {meaning(name)[0] for name in names}
    return keys >= {"lat", "lon"} or keys >= {"x", "y"} or keys >= {"name", "area"}


def _is_header(names: list[str]) -> bool:
    return _places(_headings(names))


def _has_rules(names: list[str]) -> bool:
    return any(meaning(name)[0] in WITH_UNITS for name in names)


def _with_units_row(table: pd.DataFrame) -> pd.DataFrame:
    """A first row with no name and no digit gives the units of the columns."""
    units = [str(cell).strip("()[]") for cell in table.iloc[0]]
    if units[0].lower() not in MISSING or re.search(r"\d|\.\w", " ".join(units)):
        return table
    headings = [
        f"{heading} ({unit})" if unit.lower() not in MISSING - {"m", "mm"} else heading
        for heading, unit in zip(table, units, strict=True)
    ]
    return table.iloc[1:].set_axis(headings, axis=1)


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """Without a column `name`, the first one that names each place serves, such as `Town`."""
    keys = [meaning(heading)[0] for heading in table]
    if "name" in keys or table.empty:
        return table
    others = [i for i, key in enumerate(keys) if key not in Entry.model_fields]
    placing = [i for i, key in enumerate(keys) if key in ("lat", "lon", "x", "y", "area")]

    def is_naming(index: int) -> bool:
        named = table.iloc[:, [index, *placing]].drop_duplicates().iloc[:, 0]
        return named.is_unique and all(re.search(r"[^\W\d]{2}", cell) for cell in named)

    # A column of numbers may be part of a rule, so only the first can serve, as an id.
    naming = [*filter(is_naming, others), *others[: others[:1] == [0]]]
    headings = ["name" if [i] == naming[:1] else heading for i, heading in enumerate(table)]
    return table.set_axis(headings, axis=1)


def _stations(path: Path) -> Entries:
    try:
        return station_positions(path).dropna().reset_index(names="name").to_dict("records")
    except NotObservations:
        raise GustfrontError(
            f"{path} has no header with name, lat and lon", "give each site these three columns"
        ) from None


def _refuse_thousands(table: pd.DataFrame, path: Path) -> None:
    """Where the comma is the decimal mark, 1.500 is likely to be fifteen hundred."""
    keys = np.array([meaning(heading)[0] for heading in table.columns])
    amounts = np.isin(keys, (*WITH_UNITS, "x", "y"))
    numbers = table.loc[:, amounts | np.isin(keys, ("lat", "lon"))].to_numpy(object)
    if any(re.search(r"\d,\d", cell) for cell in numbers.flat):
        for line, row in zip(table.index, table.loc[:, amounts].to_numpy(object), strict=True):
            for cell in (cell for cell in row if re.match(r"-?[1-9]\d{0,2}\.\d{3}(?!\d)", cell)):
                raise GustfrontError(
                    f"{path}, line {line}: the point in {cell!r:.30} could mark decimals or "
                    "thousands, since other cells have decimal commas",
                    "write it with a decimal comma, or with no mark for thousands",
                )


def _of_feature(feature: Mapping[str, Any], unused: dict[str, list[str]]) -> dict[str, Any]:
    properties, geometry = feature.get("properties"), feature.get("geometry")
    cells = properties.items() if isinstance(properties, dict) else ()
    # Exports often have a property for the area's size, or its centre.
    own = (cell for cell in cells if meaning(cell[0])[0] not in ("area", "lat", "lon", "x", "y"))
    entry = known_cells(own, unused)
    if "id" in feature:
        entry.setdefault("name", feature["id"])
    match geometry:
        case {"type": "Point", "coordinates": [lon, lat, *_]} | {
            "type": "MultiPoint",
            "coordinates": [[lon, lat, *_]],
        }:
            return entry | {"lon": lon, "lat": lat}
    return entry | {"area": geometry if isinstance(geometry, dict) else {}}


def _name_uniquely(entries: Entries, features: Entries, stem: str) -> None:
    """A layer is seldom the user's own to edit, so a missing or repeated name is no mistake."""
    columns = {
        name: [f["properties"][name] for f in features] for name in features[0]["properties"]
    }
    keys = (
        values
        for values in columns.values()
        if all(isinstance(v, str | int) and v != "" for v in values)
        and len({*values}) == len(values)
    )
    fallback = next(keys, [f"{stem} {row + 1}" for row in range(len(entries))])
    first: dict[str, Any] = {}
    uses: Counter[str] = Counter()
    for entry, feature, other in zip(entries, features, fallback, strict=True):
        name = str(entry.get("name", other))
        if first.setdefault(name, feature["geometry"]) != feature["geometry"]:
            uses[name] += 1
            name = f"{name} ({uses[name] + 1})"
        entry["name"] = name
