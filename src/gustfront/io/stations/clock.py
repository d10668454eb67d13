"""From dates and times as tables spell them to UTC."""

import datetime as dt
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError
from gustfront.core.frames import ReadOptions
from gustfront.core.times import Times, time_zone
from gustfront.io.stations.columns import zone_in
from gustfront.io.stations.table import Table
from gustfront.io.tables import MISSING, bad_rows, distinct, refuse_unread

_YEAR_LAST = re.compile(
    r"(?i)^(?:(?:mo|tu|we|th|fr|sa|su)[a-z]*\.?,? )?"
    r"(\d{1,2})[-/. ](\d{1,2})[-/. ](\d{4}|\d{2})(?![\d:])\.?,?"
)
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d/.-])\d\d?([-/.])\d\d?\1\d\d")
_ORDERS = {"dmy": (3, 2, 1), "mdy": (3, 1, 2), "ymd": (1, 2, 3)}
"""Which of a date's three numbers are the year, the month and the day."""
_DATE = re.compile(r"(19|20)\d{6}|\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}(\d\d){1,2}")
_CLOCK = re.compile(r"\d\d?:\d\d.*|(\d\d){1,3}(?:Z|[+-][\d:]+)?")
_OFFSET = re.compile(r"(?i)(?<=[\dm ])(?:\s*(?:z|utc|gmt)|\s*(?:utc|gmt)?[+-]\d{1,2}(?::?\d\d)?)$")
_HAS_CLOCK = re.compile(r"\d:\d|\dT\d|^\d{10,14}|\d \d{4}$")
_HAS_DATE = re.compile(r"(?i)^\d{4}[-/.]\d+[-/.]\d|[a-z]{3}.*\d{4}|\d-[a-z]{3}-\d")
_SINCE_1970 = re.compile(r"1[0-8]\d{8}(\d{3})?")
_SERIAL_DAY = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "s")
_ANY_DAY = "2000-01-01"
_NAT = np.datetime64("NaT", "s")


@dataclass(frozen=True)
class _Texts:
    """A column as its distinct texts. There are few dates and few times of day, however long a
    table is, so the two are parsed apart."""

    codes: NDArray[np.intp]
    texts: tuple[str, ...]

    @classmethod
    def of(cls, column: pd.Series) -> "_Texts":
        codes, texts = distinct(column)
        return cls(codes, tuple(texts))

    def map(self, change: Callable[[str], str]) -> "_Texts":
        codes, texts = pd.factorize(np.array(list(map(change, self.texts)), object))
        return _Texts(codes[self.codes], tuple(texts))

    def joined(self, other: "_Texts", mark: str) -> "_Texts":
        """Empty where either is."""
        codes, pairs = pd.factorize(self.codes * len(other.texts) + other.codes)
        parts = (
            (self.texts[a], other.texts[b])
            for a, b in zip(*divmod(pairs, len(other.texts)), strict=True)
        )
        return _Texts(codes, tuple(f"{a}{mark}{b:0>2}" if a and b else "" for a, b in parts))

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        return np.array([bool(test(text)) for text in self.texts], bool)[self.codes]


def row_times(table: Table, stations: NDArray[np.intp], options: ReadOptions) -> Times:
    """The time of each row, in UTC."""
    columns = [table[role] for role in ("time", "date", "year") if role in table]
    if columns[0].dtype.kind == "M":
        return np.asarray(columns[0].to_numpy("datetime64[s]"))
    stated = next(filter(None, (zone_in(str(column.name)) for column in columns)), None)
    zone = options.timezone or stated or table.conventions.timezone
    order = options.date_order or table.conventions.date_order
    return _to_utc(*_dates_and_clocks(table), columns[:2], stations, zone, order)


def to_utc(
    column: pd.Series, stations: NDArray[np.intp], zone: str | None, order: str | None
) -> Times:
    """NaT where there is no time, or where it is not clear which of a repeated hour is meant."""
    return _to_utc(*_split(_Texts.of(column)), [column], stations, zone, order)


def _dates_and_clocks(table: Table) -> tuple[_Texts, _Texts]:
    def texts(role: str) -> _Texts:
        own = _Texts.of(table[role])
        # A program that read them as numbers writes 2024.0 and 202406011200.0.
        as_numbers = any(text.endswith(".0") and text[:-2].isdigit() for text in own.texts[:10])
        return own.map(lambda text: text.removesuffix(".0")) if as_numbers else own

    if "time" not in table and "date" in table:
        return _split(texts("date"))
    clocks = texts("time") if "time" in table else texts("day").map(lambda _: "0")
    if not ("date" in table or "year" in table) or any(map(_DATE.match, clocks.texts[:100])):
        return _split(clocks)
    if "date" in table:  # a spreadsheet adds midnight to a date
        dates = texts("date").map(lambda text: re.sub(r"[ T]0?0:00(:00)?$", "", text))
    else:
        dates = texts("year").map(_whole_year).joined(texts("month"), "-").joined(texts("day"), "-")
    for role in (role for role in ("minute", "second") if role in table):
        clocks = clocks.joined(texts(role), ":")
    if all(re.fullmatch(r"\d{0,4}", text) for text in clocks.texts):
        # Bare digits count hours, or else are HHMM.
        width = 2 if all(len(text) < 3 and int(text or 0) <= 24 for text in clocks.texts) else 4
        clocks = clocks.map(lambda text: text and text.zfill(width))
    untimed = clocks.where(lambda text: text.lower() in MISSING)
    return _Texts(np.where(untimed, len(dates.texts), dates.codes), (*dates.texts, "")), clocks


def _whole_year(year: str) -> str:
    return ("20" if year < "70" else "19") + year if len(year) == 2 else year


def _split(whole: _Texts) -> tuple[_Texts, _Texts]:
    dates, clocks = _split_texts(whole.texts)
    return _Texts(dates.codes[whole.codes], dates.texts), _Texts(
        clocks.codes[whole.codes], clocks.texts
    )


@lru_cache(maxsize=1)
def _split_texts(texts: tuple[str, ...]) -> tuple[_Texts, _Texts]:
    """Each text's date and time of day. One that is not cut like the first stays whole."""
    whole = _Texts(np.arange(len(texts)), texts)
    first = next((text for text in whole.texts[:10] if _DATE.match(text)), "")
    if " " in first:
        dates = whole.map(lambda text: text.partition(" ")[0])
        clocks = whole.map(lambda text: text.partition(" ")[2])
    else:
        length = found.end() if (found := _DATE.match(first)) else 0
        dates, clocks = whole.map(lambda t: t[:length]), whole.map(lambda t: t[length:])
        clocks = clocks.map(lambda text: text.removeprefix("T"))
    uncut = ~(dates.where(_DATE.fullmatch) & clocks.where(_CLOCK.fullmatch))
    if not uncut.any():
        return dates, clocks

    def replaced(part: _Texts, others: _Texts) -> _Texts:
        codes, used = pd.factorize(np.where(uncut, len(part.texts) + others.codes, part.codes))
        texts = (*part.texts, *others.texts)
        return _Texts(codes, tuple(texts[index] for index in used))

    return replaced(dates, whole), replaced(clocks, _Texts(np.zeros_like(whole.codes), ("",)))


def _to_utc(
    dates: _Texts,
    clocks: _Texts,
    columns: Sequence[pd.Series],
    stations: NDArray[np.intp],
    zone: str | None,
    order: str | None,
) -> Times:
    days, day_has_zone = _parse(dates.texts, order)
    hours, clock_has_zone = _parse_clocks(clocks.texts)
    times = days[dates.codes] + hours[clocks.codes]
    if np.isnat(times).any():
        given = dates.where(lambda text: text.lower() not in MISSING)
        refuse_unread(columns[-1], np.isnat(days)[dates.codes] & given, "a date and time")
        refuse_unread(columns[0], np.isnat(hours)[clocks.codes] & given, "a date and time")
    local = ~(day_has_zone[dates.codes] | clock_has_zone[clocks.codes] | np.isnat(times))
    if not local.any():
        return times
    if zone is None:
        raise GustfrontError(
            f"{columns[0].name!r} states no time zone",
            "give --timezone, such as UTC or Europe/Zurich",
        )
    if (offset := time_zone(zone).utcoffset(None)) is not None:
        times[local] -= np.timedelta64(int(offset.total_seconds()), "s")
    else:
        written = pd.Series(times[local], columns[0].index[local])
        times[local] = _localised(written, stations[local], time_zone(zone))
    return times


def refuse_unused(tables: Sequence[Table], options: ReadOptions) -> None:
    """A time zone or an order of dates must settle some time, or agree with what the times say."""

    def any_text(test: Callable[[str], object]) -> str | None:
        columns = (table[role] for table in tables for role in ("date", "time") if role in table)
        texts = (text for c in columns if c.dtype.kind != "M" for text in distinct(c)[1])
        return next((text for text in texts if text.lower() not in MISSING and test(text)), None)

    if options.date_order is not None and not any_text(_YEAR_LAST.match):
        raise GustfrontError(
            "the dates in these tables can be read in only one way", "leave out --date-order"
        )
    if options.timezone is None or any_text(lambda text: not _states_zone(text)):
        return
    first = any_text(bool) or f"{_ANY_DAY}T00:00Z"
    own, bare = (
        to_utc(pd.Series([text]), np.zeros(1, np.intp), options.timezone, options.date_order)
        for text in (first, _OFFSET.sub("", first))
    )
    if own != bare:
        raise GustfrontError(
            f"these times state their own time zone, which is not {options.timezone}",
            "leave out --timezone",
        )


def _states_zone(text: str) -> bool:
    return bool(_SINCE_1970.fullmatch(text) or (_HAS_CLOCK.search(text) and _OFFSET.search(text)))


def _with_colons(found: re.Match[str]) -> str:
    return f"{found[1]}:{found[2] or '00'}:{found[3] or '00'}"


@lru_cache(maxsize=4)
def _parse_clocks(texts: tuple[str, ...]) -> tuple[NDArray[np.timedelta64], NDArray[np.bool_]]:
    clocks = (re.sub(r"^(\d\d)(\d\d)?(\d\d)?(?=$|[Z+-])", _with_colons, t or "00") for t in texts)
    times, has_zone = _parse(tuple(f"{_ANY_DAY} {clock}" for clock in clocks), None)
    return times - np.datetime64(_ANY_DAY, "s"), has_zone


@lru_cache(maxsize=4)
def _parse(texts: tuple[str, ...], order: str | None) -> tuple[Times, NDArray[np.bool_]]:
    """Times with an offset come out in UTC, and the others as they stand. Also which had one.

    The results are kept, since a network's many files have the same times.
    """
    has_zone = np.array([_states_zone(text) for text in texts], bool)
    texts = _year_first(texts, order or date_order_of(texts))
    plain = np.array([_plain(text) for text in texts], object)
    times = np.full(len(texts), _NAT)
    # Pandas lends one text's offset to the next that has none, so the two kinds go apart.
    for alike in (has_zone, ~has_zone):
        times[alike] = _times(plain[alike], "ISO8601")
        # Pandas would complete a date from today's, and guess the order of day and month.
        rest = [
            index
            for index in np.flatnonzero(alike & np.isnat(times))
            if _HAS_DATE.search(plain[index]) and not _DAY_OR_MONTH_FIRST.search(plain[index])
        ]
        times[rest] = _times(plain[rest], "mixed")
    for index, text in enumerate(texts):
        if " 24:00" in text or "T24:00" in text:
            times[index] += np.timedelta64(1, "D")
        elif _SERIAL_DAY.fullmatch(text):
            times[index] = _SPREADSHEET_EPOCH + round(float(text.replace(",", ".")) * 86_400)
        elif _SINCE_1970.fullmatch(text):
            times[index] = np.datetime64(int(text[:10]), "s")
    known = (times >= np.datetime64("1900")) & (times < np.datetime64("2201"))
    return np.where(known, times, _NAT), has_zone


def _plain(text: str) -> str:
    text = text.replace(" 24:00", " 00:00").replace("T24:00", "T00:00")
    if text.isdigit():
        return f"{text[:8]}T{text[8:]}" if len(text) > 8 else text if len(text) == 8 else ""
    text = re.sub(r"(?<=-\d\d )(\d\d?)\.(\d\d)(?:\.(\d\d))?$", _with_colons, text)
    # dateutil would turn the sign of "UTC+1" round.
    return re.sub(r"(?i)\s*(?:utc|gmt)(?=[+-])|(\s*(?:utc|gmt|z)$)", _as_offset, text)


def _as_offset(found: re.Match[str]) -> str:
    return "+00:00" if found[1] else ""


def _times(texts: NDArray[np.object_], form: str) -> Times:
    if not len(texts):
        return np.empty(0, "datetime64[s]")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        read = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    return np.asarray(read.tz_localize(None).round("s").to_numpy("datetime64[s]"))


def date_order_of(texts: Sequence[str]) -> str | None:
    """One of `_ORDERS`, if the dates settle it."""
    dates = {tuple(map(int, found.groups())) for found in map(_YEAR_LAST.match, texts) if found}
    if not dates:
        return None
    first, second, last = (set(numbers) for numbers in zip(*dates, strict=True))
    # Readings are a day apart, and not a year.
    if len(last) > len(first) and max(last) <= 31 and max(second) <= 12:
        return "ymd"
    return "dmy" if max(first) > 12 else "mdy" if max(second) > 12 else None


def _year_first(texts: tuple[str, ...], order: str | None) -> tuple[str, ...]:
    hint = "give --date-order as dmy, mdy or ymd"
    if order is not None and order.lower() not in _ORDERS:
        raise GustfrontError(f"unknown order of dates {order!r}", hint)

    def rewrite(found: re.Match[str]) -> str:
        if order is None and int(found[1]) != int(found[2]):
            raise GustfrontError(f"{found.string!r} could have the day or the month first", hint)
        year, month, day = found.group(*_ORDERS[(order or "dmy").lower()])
        return f"{_whole_year(year)}-{month:0>2}-{day:0>2}"

    return tuple(_YEAR_LAST.sub(rewrite, text) for text in texts)


def _localised(times: pd.Series, stations: NDArray[np.intp], zone: dt.tzinfo) -> pd.Series:
    summer, winter = (
        times.dt.tz_localize(zone, ambiguous=np.full(len(times), first), nonexistent="NaT")
        .dt.tz_convert("UTC")
        .dt.tz_localize(None)
        for first in (True, False)
    )
    for line in times.index[summer.isna()][:1]:
        bad_rows(
            f"line {line}: there was no {times[line]} in {zone}, as the clocks went forward",
            "if the logger keeps standard time, give its offset, such as --timezone='UTC+1'",
        )
    repeated = (summer < winter).to_numpy()
    utc = summer.copy()
    for station in np.unique(stations[repeated]):
        own = times[stations == station]
        own = own[::-1] if own.iloc[0] > own.iloc[-1] else own
        twice = own[(summer < winter)[own.index]]
        for _, hour in twice.groupby(twice.dt.date):
            second = _second_pass(hour, own.max() == hour.max())
            utc[hour.index] = pd.NaT if second is None else winter[hour.index].where(second, summer)
    return utc


def _second_pass(hour: pd.Series, is_latest: bool) -> pd.Series | None:
    """Which of a station's rows in the repeated hour came after the clocks went back."""
    turns = (hour.diff() <= pd.Timedelta(0)).cumsum()
    if turns.iloc[-1] == 1 or (turns.iloc[-1] == 0 and is_latest):
        return turns == 1
    return hour.duplicated() if (hour.value_counts() == 2).all() else None
