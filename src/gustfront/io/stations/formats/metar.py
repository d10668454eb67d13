"""The wind in METAR and SPECI reports, given as lines of text or as a column of a table."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from gustfront.core.errors import GustfrontError
from gustfront.core.frames import ReadOptions
from gustfront.core.times import parse_time
from gustfront.io.stations.formats.providers import NOT_REPORTED
from gustfront.io.stations.table import Conventions, Table
from gustfront.io.tables import bad_rows

_REPORT = re.compile(
    r"(?i)\b([A-Z][A-Z0-9]{3}) +(\d\d)(\d\d)(\d\d)Z(?: +(?:AUTO|COR|RTD|CC[A-Z]))*"
    r" +([\w/]{5,11}(?:KT|MPS|KMH))\b"
)
# As archives put it before a report: "2024/06/01 12:00", "202406011200" or "2024,06,01,12,00".
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-/,._]?(0[1-9]|1[0-2])(?:[-/,._]?([0-3]\d))?")
_ROLES = ("speed", "gust", "direction")


@lru_cache(maxsize=2**14)
def _wind(group: str) -> tuple[float, ...]:
    """In the order of `_ROLES`, in m/s and degrees."""
    from metar import Metar

    # The library would take "/////G16KT" apart wrongly, and it warns of what it cannot read.
    known = group.upper().replace("/////G", "///00G")
    try:
        report = Metar.Metar(f"XXXX 010000Z {known}")
    except Metar.ParserError:
        return (NOT_REPORTED,) * 3
    speed = report.wind_speed if known == group.upper() else None
    speeds = (each.value("MPS") if each else NOT_REPORTED for each in (speed, report.wind_gust))
    return (*speeds, report.wind_dir.value() if report.wind_dir else NOT_REPORTED)


def _decode(index: int, report: str) -> float:
    return _wind(found[5])[index] if (found := _REPORT.search(report)) else NOT_REPORTED


DECODERS: dict[str, Callable[[str], float]] = {
    role: partial(_decode, index) for index, role in enumerate(_ROLES)
}


def is_in_utc(report: str, time: str) -> bool:
    """Whether a time that a table writes beside a report is the report's own."""
    found = _REPORT.search(report)
    return bool(found and re.search(rf"{found[2]}[ T]{found[3]}:{found[4]}", time))


def has_reports(text: str) -> bool:
    return bool(_REPORT.search(text))


def metar_table(text: str, path: Path, options: ReadOptions) -> Table:
    """A report names only its day of the month. The month is the one that puts it nearest to the
    last date or report above it, or else to the date in the file's name."""
    near, rows = _first_date(path, options), {}
    for number, line in enumerate(text.split("\n"), start=1):
        found = _REPORT.search(line)
        if date := _DATE.search(line[: found.start()] if found else line[:20]):
            near = _as_day(*date.groups()) if date[3] else near
        if found is None:
            continue
        if near is None:
            raise GustfrontError(
                f"{path}: its reports state no year and month",
                "give the date of the first one with --first-time, or put it in the file's name",
            )
        day, hour, minute = map(int, found.group(2, 3, 4))
        if (nearest := _nearest_day(near, day)) is None or hour > 24 or minute > 59:
            bad_rows(f"{path}, line {number}: {found[0]!r} has no valid time")
            continue
        near = nearest
        rows[number] = (1440 * near + 60 * hour + minute, found[1].upper(), *_wind(found[5]))
    table = pd.DataFrame(list(rows.values()), list(rows), ["time", "station", *_ROLES])
    table["time"] = table["time"].to_numpy(np.int64).astype("datetime64[m]").astype("datetime64[s]")
    conventions = Conventions({"speed": "m/s", "gust": "m/s"}, from_airports=True)
    return Table(path, table, {r: [r] for r in table}, conventions, used_options=("first_time",))


def _first_date(path: Path, options: ReadOptions) -> int | None:
    """Days are counted from 1970 here, since plain numbers are much faster than NumPy's dates."""
    if options.first_time is not None:
        return int(parse_time(options.first_time, "first time").astype("datetime64[D]").astype(int))
    return _as_day(*found.groups()) if (found := _DATE.search(path.name)) else None


@lru_cache(maxsize=1024)
def _as_day(year: str, month: str, day: str | None) -> int:
    """The middle of a month is near to all its days."""
    return int(np.datetime64(f"{year}-{month}-01").astype(int)) + int(day or 16) - 1


@lru_cache(maxsize=1024)
def _nearest_day(near: int, day: int) -> int | None:
    months = np.datetime64(near, "D").astype("datetime64[M]") + np.array([0, 1, -1])
    days = months.astype("datetime64[D]") + (day - 1)
    valid = days[days.astype("datetime64[M]") == months].astype(int)
    return int(valid[np.argmin(abs(valid - near))]) if len(valid) else None
