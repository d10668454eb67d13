"""Text tables as people save them: any common separator, titles, empty rows, decimal commas."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError

MAX_TABLE_BYTES = 2**30
"""Unpacked. That is some 20 million readings."""
HEAD_BYTES = 2**17
"""The header must lie within this much of the start."""
MISSING = frozenset(
    {"", "-", "--", "---", "m", "mm", "na", "n/a", "#n/a", "nan", "none", "null", "//", "///"}
)

_TITLE_LINES = 200
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".cwind", ".metar")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_skipped: ContextVar[list[str] | None] = ContextVar("skipped", default=None)


@contextmanager
def skipping_bad_rows() -> Iterator[list[str]]:
    """For a table that is followed unattended: one garbled row must not cost all later ones."""
    faults: list[str] = []
    token = _skipped.set(faults)
    try:
        yield faults
    finally:
        _skipped.reset(token)


def bad_rows(fault: str, hint: str | None = None) -> None:
    """Raises, unless such rows are being skipped. Then the caller goes on without them."""
    if (faults := _skipped.get()) is None:
        raise GustfrontError(fault, hint) from None
    faults.append(fault)


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()


def read_bytes(path: Path, limit: int, start: int = 0) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            file.seek(start)
            return file.read(limit)
    except (OSError, EOFError, zlib.error) as error:
        raise GustfrontError(
            f"cannot read {path}: {getattr(error, 'strerror', 0) or error}"
        ) from None


def decode(data: bytes) -> str:
    found = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf)
    # The library would rank Windows-1252 higher where UTF-8 gives symbols that are rare in prose.
    text = str(min(found, key=lambda match: match.encoding != "utf_8", default=""))
    return io.IncrementalNewlineDecoder(None, True).decode(text, True).replace("\xa0", " ")


def read_text(path: Path, limit: int) -> str:
    """The text of the first `limit` bytes."""
    return decode(read_bytes(path, limit))


def read_whole(path: Path, start: int = 0) -> bytes:
    if path.suffix.lower() in _SPREADSHEETS:
        raise GustfrontError(f"{path}: spreadsheet files are not read", "save the sheet as CSV")
    data = read_bytes(path, MAX_TABLE_BYTES + 1, start)
    if len(data) > MAX_TABLE_BYTES:
        raise GustfrontError(
            f"{path} is past the limit of 1 GB for a table", "split it into several files"
        )
    return data


@dataclass(frozen=True)
class Header:
    titles: list[str]
    """The lines above it."""
    separator: str
    names: list[str]
    has_rest: bool = False
    """Whether free text follows the named columns."""


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], *, growing: bool = True
) -> pd.DataFrame | None:
    """The rows under the first line that `is_header`; None if there is no such line.

    Columns are categories of stripped text, and the index holds line numbers.
    """
    text = decode(read_whole(path))
    header = find_header(text, is_header)
    return None if header is None else read_rows(text, header, path, growing=growing)


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> Header | None:
    lines = text[:HEAD_BYTES].replace("\0", "").split("\n", _TITLE_LINES)[:_TITLE_LINES]
    for number, line in enumerate(lines):
        for separator in sorted(filter(line.__contains__, ",;\t|"), key=line.count, reverse=True):
            if len(names := _split(line, separator)) > 1 and is_header(names):
                return Header(lines[:number], separator, names)
    # A title is words between spaces too, so this header must have rows of numbers that fit it.
    for number, line in enumerate(lines):
        names = _split(line.lstrip("#% ").rstrip(), " ")
        if len(names) < 2 or not is_header(names):
            continue
        # Names of places contain spaces, so no column after them can be told apart.
        last = next((i for i, n in enumerate(names) if i and n.lower().endswith("name")), None)
        below = (each.split() for each in lines[number + 1 : number + 6])
        if any(
            len(cells) >= len(names[:last])
            and 2 * sum(cell[-1].isdigit() for cell in cells[:last]) > len(cells[:last]) / 2
            for cells in below
            if not any(mark in "".join(cells[:last]) for mark in ";|")
        ):
            return Header(lines[:number], " ", names[:last], last is not None)
    return None


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:65_536]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def read_rows(
    text: str, header: Header, path: Path, *, growing: bool = True, numeric: Collection[str] = ()
) -> pd.DataFrame:
    """As `read_table`, of a text whose header is known.

    The `numeric` columns come as numbers if they hold nothing else, which is much faster.
    """
    names, first = header.names, len(header.titles) + 2
    rows = "".join(text.split("\n", first - 1)[first - 1 :]).replace("\0", "")
    last = rows[rows.rfind("\n") + 1 :]
    # A last line that lacks fields and its line break is still being written.
    if growing and len(_split(last, header.separator)) < len(names):
        rows = rows.removesuffix(last)
    try:
        cells = _cells(rows, header, numeric)
    except pd.errors.ParserError as error:
        bad_rows(f"{path}: {str(error).split('error: ')[-1].strip()}, counting from its header")
        cells = _cells(
            re.sub(r'(?m)^[^"\n]*(?:"[^"\n]*"[^"\n]*)*"[^"\n]*$', "", rows), header, numeric
        )
    spare = cells.pop()
    columns = [each if each.dtype.kind in "fiu" else _categories(each) for each in cells]
    slipped = (spare != "") & (not header.has_rest)
    slipped[slipped] = [not cell.isspace() for cell in spare[slipped]]
    for row in np.flatnonzero(slipped)[:1]:
        bad_rows(
            f"{path}, line {first + row}: has more fields than the header",
            "if numbers have a decimal comma, separate the columns with semicolons"
            if header.separator == ","
            else None,
        )
    is_data = ~slipped
    for row in _unusual_rows(columns[0], names[0]):
        is_data[row] &= not _is_no_data([str(column[row]) for column in columns], header)
    lines = pd.RangeIndex(first, first + len(spare))
    table = pd.DataFrame(dict(enumerate(columns)), lines, copy=False)
    table.columns = pd.Index(names, dtype=object)
    return table if is_data.all() else table[is_data]


def _unusual_rows(column: pd.Categorical | NDArray[Any], name: str) -> Iterable[int]:
    """Those whose first cell is empty, starts a remark, or repeats the header."""
    if not isinstance(column, pd.Categorical):
        return ()
    texts, name = column.categories.to_numpy(), name.casefold()
    joined = "\n".join(["", *texts, ""]).casefold()
    if not any(mark in joined for mark in ("\n\n", "#", f"\n{name}\n")):
        return ()
    unusual = np.array([text[:1] in "#" or text.casefold() == name for text in texts], bool)
    return np.flatnonzero(unusual[column.codes])


def _is_no_data(cells: list[str], header: Header) -> bool:
    """An empty row, a remark, or the header again."""
    texts = [cell.casefold().lstrip("#") for cell in cells]
    repeated = texts == [name.casefold().lstrip("#") for name in header.names]
    return repeated or (cells[0][:1] in "#" and not any(cells[1:]))


def _cells(rows: str, header: Header, numeric: Collection[str]) -> list[NDArray[Any]]:
    """By column. A spare column takes a trailing separator, or shows a surplus field."""
    names = [f"c{index}" for index in range(len(header.names) + 1)]
    inferred = {name for name, own in zip(names, header.names, strict=False) if own in numeric}
    table = pd.read_csv(
        io.BytesIO((header.separator.join(names) + "\n" + rows).encode()),
        sep=r"\s+" if header.separator == " " else header.separator,
        index_col=False,
        usecols=range(len(names)),
        dtype={name: object for name in names if name not in inferred},
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    return [column.to_numpy() for _, column in table.items()]


def _categories(cells: NDArray[np.object_]) -> pd.Categorical:
    codes, texts = pd.factorize(cells)
    merged, kind = _stripped(tuple(texts))
    return pd.Categorical.from_codes(merged[codes], dtype=kind, validate=False)


@lru_cache(maxsize=4)
def _stripped(texts: tuple[str, ...]) -> tuple[NDArray[np.intp], pd.CategoricalDtype]:
    """The results are kept, since a network's many files have the same times."""
    codes, stripped = pd.factorize(np.array(list(map(str.strip, map(str, texts))), object))
    return codes, pd.CategoricalDtype(pd.Index(stripped, dtype=object))


def distinct(column: pd.Series) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Each row's index among the column's distinct texts, and those texts."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype("category")
    codes, used = pd.factorize(column.array.codes)
    return codes, column.array.categories.to_numpy(object)[used]


def parsed(column: pd.Series, parse: Callable[[pd.Series], pd.Series], what: str) -> pd.Series:
    """A column through `parse`, which sees each distinct text once and gives NaN if it fails."""
    codes, texts = distinct(column)
    missing = np.array([text.lower() in MISSING for text in texts], bool)
    values = parse(pd.Series(np.where(missing, "", texts), dtype=str))
    refuse_unread(column, (values.isna().to_numpy() & ~missing)[codes], what)
    return values.take(codes).set_axis(column.index)


def refuse_unread(column: pd.Series, failed: NDArray[np.bool_], what: str) -> None:
    for row in np.flatnonzero(failed)[:1]:
        line, text = column.index[row], column.iloc[row]
        bad_rows(f"line {line}: {text!r:.60} under {column.name!r} is not {what}")


def to_number(text: str) -> float:
    """NaN for text that is no number. A comma is the decimal mark."""
    try:
        return float(
            unicodedata.normalize("NFKC", text)
            .replace(",", ".")
            .replace("\u2212", "-")
            .rstrip("° ")
        )
    except ValueError:
        return np.nan


def numbers(
    column: pd.Series,
    parse: Callable[[str], float] = to_number,
    what: str = "a number",
    *,
    coded: bool = False,
) -> NDArray[np.float64]:
    """For values under a thousand, in which a comma can only be the decimal mark.

    `parse` need not see a column of plain numbers, unless some of those are `coded`.
    """
    if column.dtype.kind in "fiu":
        return np.asarray(column.to_numpy(np.float64))
    codes, texts = distinct(column)
    if not coded:
        with suppress(ValueError):
            return np.asarray(texts.astype(np.float64)[codes])
    values = np.fromiter(map(parse, texts), np.float64, len(texts))
    failed = np.isnan(values)
    failed[failed] = [text.lower() not in MISSING for text in texts[failed]]
    refuse_unread(column, failed[codes], what)
    return values[codes]
