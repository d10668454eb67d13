"""A table that a logger appends to, read from where it was left."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gustfront.core.errors import GustfrontError
from gustfront.core.frames import ReadOptions
from gustfront.io.stations.clock import date_order_of, row_times
from gustfront.io.stations.formats.text import text_table
from gustfront.io.stations.measurements import GRIDDED
from gustfront.io.stations.positions import station_names
from gustfront.io.stations.reading import load_table
from gustfront.io.stations.table import Conventions, Table
from gustfront.io.tables import (
    decode,
    distinct,
    is_table,
    read_bytes,
    read_whole,
    skipping_bad_rows,
)

_COMPARED_BYTES = 2**18
"""This much before the place where reading stopped must be unchanged, or all is read again."""


def _joined(old: pd.Categorical, new: pd.Categorical) -> pd.Categorical:
    codes, texts = pd.factorize(
        np.r_[old.categories.to_numpy(object), new.categories.to_numpy(object)]
    )
    rows = np.r_[codes[old.codes], codes[len(old.categories) :][new.codes]]
    return pd.Categorical.from_codes(rows, pd.Index(texts, dtype=object), validate=False)


class GrowingTable:
    """`keep` forgets the rows that are this much older than the newest, but each station's last."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        wanted: Collection[str] = GRIDDED,
        keep: np.timedelta64 | None = None,
    ) -> None:
        self.path, self._options, self._wanted, self._keep = path, options, wanted, keep
        self._table: Table | None = None
        self._head = self._tail = b""
        """The lines above the first row, and the last bytes that were read."""
        self._offset = self._lines = 0
        self._ends_its_lines = False

    def read(self) -> Table:
        """All the rows so far. A file that was rewritten is read from its start."""
        if not is_table(self.path):
            return load_table(self.path, self._options, self._wanted)
        if self._table is None or (added := self._appended()) is None:
            return self._read_all()
        whole = added[: added.rfind(b"\n") + 1]
        if whole:
            self._table = self._recent(self._extended(self._table, whole))
            self._advance(whole)
        self._ends_its_lines |= whole == added
        # A writer that ends its lines has not finished this one: "1" may become "12.5".
        if self._ends_its_lines:
            return self._table
        return self._extended(self._table, added[len(whole) :])

    def _appended(self) -> bytes | None:
        data = read_whole(self.path, self._offset - len(self._tail))
        same = data.startswith(self._tail) and read_bytes(self.path, len(self._head)) == self._head
        return data[len(self._tail) :] if same else None

    def _read_all(self) -> Table:
        data, self._table = read_whole(self.path), None
        table = self._parsed(data)
        lines, is_narrow = data.count(b"\n"), b"\0" not in data[:4]
        rows = table.rows[table.rows.index <= lines]
        is_text = all(isinstance(kind, pd.CategoricalDtype) for kind in rows.dtypes)
        if len(rows) and is_narrow and is_text and table.has_readings:
            above = int(rows.index[0]) - 1
            self._head = b"".join(line + b"\n" for line in data.split(b"\n", above)[:above])
            self._table = self._recent(replace(table, rows=rows))
            self._tail, self._offset, self._lines = b"", 0, 0
            self._advance(data[: data.rfind(b"\n") + 1])
            self._ends_its_lines = data.endswith(b"\n")
            if self._ends_its_lines:
                return self._table
        return self._recent(table)

    def _advance(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
        self._offset += len(data)
        self._lines += data.count(b"\n")

    def _parsed(self, data: bytes) -> Table:
        """With every column as text, so that any later rows can be added."""
        return text_table(decode(data), self.path, self._options, self._wanted, True)

    def _extended(self, table: Table, data: bytes) -> Table:
        try:
            new = self._parsed(self._head + data).rows
        except GustfrontError:  # between spaces, a header is known only by the rows under it
            return self._parsed(read_bytes(self.path, self._offset + len(data)))
        index = np.r_[table.rows.index, new.index + self._lines - self._head.count(b"\n")]
        columns = {
            place: _joined(table.rows.iloc[:, place].array, new.iloc[:, place].array)
            for place in range(new.shape[1])
        }
        return replace(table, rows=pd.DataFrame(columns, index).set_axis(new.columns, axis=1))

    def _recent(self, table: Table) -> Table:
        if self._keep is None or not table.has_readings or table.rows.empty:
            return table
        stations = station_names(table, ()).cat.codes.to_numpy()
        try:
            with skipping_bad_rows():
                times = row_times(table, stations, self._options)
        except GustfrontError:  # it is reported when the readings are made
            return table
        # A garbled date in the future must not make all the others old.
        past = times[times <= np.datetime64("now") + np.timedelta64(1, "D")]
        if not len(past) or not (old := times < past.max() - self._keep).any():
            return table
        last = pd.Series(times).groupby(stations).transform("max").to_numpy() == times
        rows = table.rows[~old | last].copy()
        for place in np.flatnonzero(rows.dtypes == "category"):
            rows.isetitem(place, rows.iloc[:, place].cat.remove_unused_categories())
        return replace(table, rows=rows, conventions=self._with_date_order(table))

    @staticmethod
    def _with_date_order(table: Table) -> Conventions:
        """The rows that settled it may be among those that go."""
        columns = (table[role] for role in ("date", "time") if role in table)
        orders = (date_order_of(distinct(c)[1].tolist()) for c in columns if c.dtype.kind != "M")
        order = table.conventions.date_order or next(filter(None, orders), None)
        return replace(table.conventions, date_order=order)
