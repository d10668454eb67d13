"""From a table's columns to readings in our units."""

import re
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError, log
from gustfront.core.quantities import is_accumulation, unit_factor
from gustfront.io.degrees import COMPASS
from gustfront.io.stations.columns import split_unit, unit_in
from gustfront.io.stations.formats.providers import NOT_REPORTED
from gustfront.io.stations.measurements import MEASUREMENTS, Measurement
from gustfront.io.stations.table import Table
from gustfront.io.tables import distinct, numbers, skipping_bad_rows, to_number

Values = NDArray[np.float64]

MAY_BE_CODE = "may_be_code_"
"""Before a role, it names the marks of its values that may be either readings or missing codes."""
_CODES = (999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)
_DOUBTFUL_CODES = (99, 99.9, 99.99, 255)
_COMMON_UP_TO, _RARE_FROM = 20.0, 60.0
"""In m/s or mm. A doubtful code is a reading under the first and a code over the second."""
_WITH_UNIT = re.compile(r"([-+]?[\d.,]+) *([A-Za-z/]+)")


def read_values(table: Table, target: Measurement, unit: str | None) -> dict[str, Values]:
    """By role: the target and what is read beside it, as far as the table has them.

    Totals come out as depths, and missing codes as infinity. A fault in another column than the
    target's costs only its cell.
    """
    values = _columns(table, target.role, target, unit)
    for role in target.beside:
        try:
            with skipping_bad_rows() as faults:
                values |= _columns(table, role, target, unit)
        except GustfrontError as error:
            log.info("%s: the %s is left out, because %s", table.path.name, role, error)
        for fault in faults[:1]:
            log.warning("%s: %s, and is taken as missing", table.path.name, fault)
    if "direction" in values and "speed" in values:
        values["direction"] = np.where(values["speed"] == 0, np.nan, values["direction"])
    if "speed" in values and "gust" in values and is_from_airports(table):
        none_reported = np.isnan(values["gust"]) & np.isfinite(values["speed"])
        for prefix in ("", MAY_BE_CODE):
            if prefix + "speed" in values:
                own = values.get(prefix + "gust", 0.0)
                values[prefix + "gust"] = np.where(none_reported, values[prefix + "speed"], own)
    return values


def is_from_airports(table: Table) -> bool:
    """By its provider, or by speeds in knots at stations that have ICAO's four letters."""
    if table.conventions.from_airports:
        return True
    in_knots = "speed" in table and "station" in table and table.unit("speed") == "kt"
    return in_knots and all(re.fullmatch("[A-Z]{4}|", n) for n in distinct(table["station"])[1])


def holds_totals(table: Table, target: Measurement, unit: str | None) -> bool:
    stated = _unit(table, target.role, target, unit) if target.quantity.accumulates else ""
    return is_accumulation(target.quantity, split_unit(stated)[1])


def _columns(table: Table, role: str, target: Measurement, unit: str | None) -> dict[str, Values]:
    if role == "direction" and role in table:
        return {role: _directions(table)}
    if role in table:
        values, doubtful = _scaled(table, role, target, unit)
        return {role: values} | (
            {MAY_BE_CODE + role: doubtful.astype(np.float64)} if doubtful.any() else {}
        )
    if role not in ("speed", "direction") or "u" not in table or "v" not in table:
        return {}
    u, v = (np.where(c, np.inf, p) for p, c in (_scaled(table, r, target, unit) for r in "uv"))
    if role == "speed":
        return {role: np.hypot(u, v)}
    return {role: np.where(np.isfinite(u + v), np.degrees(np.arctan2(-u, -v)) % 360, np.nan)}


def _scaled(
    table: Table, role: str, target: Measurement, unit: str | None
) -> tuple[Values, NDArray[np.bool_]]:
    scale, name = split_unit(_unit(table, role, target, unit))
    factor = scale * unit_factor(target.quantity, name, np.timedelta64(1, "h"))
    zeros = ("t", "trace") if target.quantity.accumulates else ("calm",)
    decoder, own = table.conventions.decoders.get(role), partial(_amount, zeros, role, name)
    stored = numbers(table[role], decoder or own, f"a number in {name}", coded=decoder is not None)
    values = np.where(stored == NOT_REPORTED, np.nan, stored * factor)
    doubtful = np.zeros(len(values), bool)
    large = np.flatnonzero(abs(stored) >= min(_DOUBTFUL_CODES))
    if not len(large):
        return values, doubtful
    # A code that was stored in single precision is a little off.
    codes, size = abs(stored[large]).round(2), abs(values[large])
    doubtful[large] = np.isin(codes, _DOUBTFUL_CODES) & (size > _COMMON_UP_TO)
    values[large[np.isin(codes, _CODES) | (doubtful[large] & (size > _RARE_FROM))]] = np.inf
    return values, doubtful


def _amount(zeros: tuple[str, ...], role: str, unit: str, text: str) -> float:
    """A cell may repeat the unit of its column."""
    if (found := _WITH_UNIT.fullmatch(text)) and unit_in(found[2], role) == unit:
        return to_number(found[1])
    return 0.0 if text.lower() in zeros else to_number(text)


def _unit_in_cells(table: Table, role: str) -> str | None:
    if table[role].dtype.kind in "fiu":
        return None
    found = filter(None, map(_WITH_UNIT.fullmatch, distinct(table[role])[1][:10]))
    return next(filter(None, (unit_in(each[2], role) for each in found)), None)


def _unit(table: Table, role: str, target: Measurement, given: str | None) -> str:
    """The user's unit is the target's. Columns of speeds that state none share the others'."""
    alike = [r for r in (target.role, *target.beside) if r in MEASUREMENTS and r in table]
    own = table.unit(role) or _unit_in_cells(table, role)
    targets = table.unit(target.role) if target.role in table else own
    if given and (own is None or own == targets):
        return given
    stated = own or next(filter(None, map(table.unit, alike)), None)
    if stated is None and set(target.quantity.factors.values()) != {1.0}:
        usual = "mm or mm/h" if target.quantity.accumulates else "m/s, km/h, knots or mph"
        raise GustfrontError(f"{table[role].name!r} states no unit", f"give --unit as {usual}")
    return stated or target.quantity.unit


def _directions(table: Table) -> Values:
    """Degrees, or points of the compass. Providers write 990 or 999 for a variable wind."""
    column: pd.Series = table["direction"]
    parse = table.conventions.decoders.get("direction")
    if parse is None and column.dtype.kind not in "fiu":
        words = map(str.lower, filter(str.isalpha, distinct(column)[1]))
        parse = partial(_degrees, set("".join(w for w in words if set(w) <= set("neoswz"))))
    degrees = numbers(column, parse or to_number, "a direction")
    if re.search(r"(?i)\brad(ians?)?\b", table.conventions.units.get(column.name, column.name)):
        degrees = np.degrees(degrees).round(1)
    return np.where((degrees >= 0) & (degrees < 360), degrees, np.where(degrees == 360, 0, np.nan))


def _degrees(letters: set[str], text: str) -> float:
    if not (word := text.lower()).isalpha():
        return to_number(text)
    if word in ("vrb", "var", "variable", "calm", "c"):
        return NOT_REPORTED
    # O is east in German and Dutch, which also have W, but west in French and Spanish.
    if letters & {"w", "e"}:
        word = word.replace("o", "e" if "w" in letters else "w")
    return COMPASS.get(word.replace("z", "s"), np.nan)
