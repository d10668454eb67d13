"""Which station each row belongs to, and where that station stands."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError
from gustfront.core.readings import STATION
from gustfront.io.degrees import is_south_or_west, parse_degrees
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.stations.geometry import check_positions
from gustfront.io.stations.table import Place, Table
from gustfront.io.tables import bad_rows, distinct, numbers

_WHOLE_NUMBER = re.compile(r"^0*(\d+)(?:\.0)?$")
_SAME_PLACE = 0.01
"""In degrees. Lists round positions differently."""


def plain_names(names: pd.Series) -> pd.Series:
    """One spelling, whatever the leading zeros, the letter case and the way accents are stored."""
    plain = (unicodedata.normalize("NFKC", name).casefold() for name in names.to_numpy(object))
    bare = [_WHOLE_NUMBER.sub(r"\1", name) for name in plain]
    return pd.Series(bare, names.index, dtype=object)


def station_names(table: Table, lists: Sequence[Table]) -> pd.Series:
    """Each row's station, as categories."""
    listed = {str(name).casefold() for other in lists for name in other.rows}
    used = {name for names in table.roles.values() for name in names}
    shared = [
        name for name in table.rows if name and name.casefold() in listed and name not in used
    ]
    if "station" in table or shared:
        names = table["station"] if "station" in table else table.rows[shared[0]]
    elif "lon" in table and "lat" in table:
        names = table["lat"].astype(str) + " " + table["lon"].astype(str)
    else:  # a file for each station
        only = [_only_name(table, lists)]
        codes = np.zeros(len(table.rows), np.int8)
        names = pd.Series(pd.Categorical.from_codes(codes, only), table.rows.index)
    return names.astype("category")


def _only_name(table: Table, lists: Sequence[Table]) -> str:
    """The file's name, unless the lists of positions know the station by another of its names."""
    stem = table.path.name.split(".")[0]
    if not table.own_names:
        return stem
    cells = pd.Series([c for each in lists for c in each.rows.to_numpy(object).flat], dtype=str)
    names = pd.Series([stem, *table.own_names], dtype=str)
    return str(next(iter(names[plain_names(names).isin(plain_names(cells))]), stem))


def all_positions(
    named: Sequence[tuple[Table, pd.Series]], lists: Sequence[Table], names: pd.Index
) -> list[Place]:
    """From tables with the station of each row, and from lists that should hold these `names`."""
    places = [place for table, _ in named for place in table.places]
    for table, own in (*named, *((each, _listed_names(each, names)) for each in lists)):
        if "lon" in table and "lat" in table:
            with name_file_in_errors(table.path):
                places += _positions(table, own)
    return places


def _listed_names(listing: Table, names: pd.Index) -> pd.Series:
    """The column of a list of positions that has the most of these names."""
    wanted = set(plain_names(names.to_series()))
    columns = (listing.rows.iloc[:, i].astype(str) for i in range(listing.rows.shape[1]))
    return max(columns, key=lambda column: len(wanted & set(plain_names(column))))


def _positions(table: Table, names: pd.Series) -> list[Place]:
    """Each one that the rows give, once."""
    lon, lat = (_degrees(table[axis], axis) for axis in ("lon", "lat"))
    codes, texts = distinct(names)
    known = np.isfinite(lon) & np.isfinite(lat)
    known[1:] &= (lon[1:] != lon[:-1]) | (lat[1:] != lat[:-1]) | (codes[1:] != codes[:-1])
    rows = np.flatnonzero(known)
    if len(rows) > len(texts):
        places = pd.factorize(lon[rows] + 1j * lat[rows])[0]
        rows = rows[~pd.Index(places * len(texts) + codes[rows]).duplicated()]
    return list(zip(texts[codes[rows]], lon[rows], lat[rows], strict=True))


def _degrees(column: pd.Series, axis: str) -> NDArray[np.float64]:
    header = str(column.name)

    def parse(text: str) -> float:
        try:
            return parse_degrees(text, axis, header)
        except ValueError:
            return np.nan

    return numbers(column, parse, "a position in degrees", coded=is_south_or_west(header))


def locate(names: pd.Index, places: Sequence[Place]) -> pd.DataFrame:
    """`lon` and `lat` by name. Where bad rows are skipped, so are stations with no position."""
    known = pd.DataFrame(list(places), columns=[STATION, "lon", "lat"])
    which = pd.Index(plain_names(names.to_series())).get_indexer(plain_names(known[STATION]))
    points = np.c_[known["lon"], known["lat"]].astype(np.float64)[which >= 0]
    which, found = which[which >= 0], np.full((len(names), 2), np.nan)
    found[which[::-1]] = points[::-1]  # the first that is given
    is_placed = ~np.isnan(found[:, 0])
    if len(lost := names[~is_placed]):
        more = f" and {len(lost) - 3} more" if len(lost) > 3 else ""
        cause = f"no position for station {', '.join(lost[:3])}{more}"
        hint = "add a table with the columns station, lat and lon, or name those with --columns"
        if len(lost) == len(names):
            raise GustfrontError(cause, hint)
        bad_rows(cause, hint)
    for name in names[which[(abs(points - found[which]) > _SAME_PLACE).any(axis=1)][:1]]:
        bad_rows(f"station {name} is given two different positions", "remove the wrong one")
    check_positions(names[is_placed], *found[is_placed].T)
    return pd.DataFrame(found[is_placed], names[is_placed], ["lon", "lat"])
