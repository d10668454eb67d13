"""Tables of sites as people type them, with their headings made regular."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gustfront.alerts.sites.columns import WITH_UNITS, meaning
from gustfront.alerts.sites.entries import Entry
from gustfront.core.errors import GustfrontError
from gustfront.io.settings import MAX_SETTINGS_BYTES
from gustfront.io.stations.columns import find_columns
from gustfront.io.tables import HEAD_BYTES, MISSING, find_header, read_bytes, read_table, read_text


def read_site_table(path: Path) -> pd.DataFrame | None:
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
    if _has_places(names):
        return names
    roles = find_columns(names, {})
    english = {roles[axis][0]: axis for axis in ("lat", "lon") if axis in roles}
    return [english.get(name, name) for name in names]


def _has_places(names: list[str]) -> bool:
    keys = {meaning(name)[0] for name in names}
    return keys >= {"lat", "lon"} or keys >= {"x", "y"} or keys >= {"name", "area"}


def _is_header(names: list[str]) -> bool:
    return _has_places(_headings(names))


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
