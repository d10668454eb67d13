"""SEVIR's VIL: a catalogue beside HDF5 files of events, each `(y, x, time)` with row 0 south."""

import re
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, to_lonlat
from gustfront.core.quantities import QUANTITIES, vil_of
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.readers.registry import Batch
from gustfront.io.tables import MAX_TABLE_BYTES

CATALOGUE = "CATALOG.csv"
_STORE = re.compile(r"SEVIR_([A-Z0-9]+)_\w+\.h5", re.IGNORECASE)
_CORNERS = ["llcrnrlon", "llcrnrlat", "urcrnrlon", "urcrnrlat"]
_NUMBERS = ["file_index", "pct_missing", *_CORNERS]
_TEXTS = ["id", "file_name", "img_type", "time_utc", "minute_offsets", "proj"]
_STEP_MINUTES = 5
_MAX_EVENT_BYTES = 2**26
_BAND_ROWS = 16
_EVENTS_HELD = 24
"""More than training mixes at a time. Each takes 7 MB."""
VALUES = np.array([*map(vil_of, range(255)), np.nan], np.float32)


@dataclass(frozen=True)
class Event:
    id: str
    start: np.datetime64
    count: int
    grid: Grid
    path: Path
    index: int
    modified: int
    """Of the file, so that a new one is not read from the old one's cache."""

    def frames(self) -> list[Frame]:
        times = self.start + np.timedelta64(60 * _STEP_MINUTES, "s") * np.arange(self.count)
        vil, source = QUANTITIES["vil"], str(self.path)
        return [
            Frame(time, self.grid, vil, partial(_read, self, frame), source, event=self.id)
            for frame, time in enumerate(times)
        ]


def scan_together(files: Collection[Path], options: ReadOptions) -> Batch | None:
    """The events among some files, oldest first."""
    stores = [path for path in files if _STORE.fullmatch(path.name)]
    named = [path for path in files if path.name.lower() == CATALOGUE.lower()]
    if not stores and len(files) == 1:  # the catalogue stands for the files beside it
        stores = [store for path in named for store in sorted(path.parent.rglob("SEVIR_*.h5"))]
    if not stores:
        return None
    above = (folder / CATALOGUE for folder in stores[0].parents[:4])
    catalogue = next(filter(Path.is_file, (*named, *above)), None)
    if catalogue is None:
        raise GustfrontError(
            f"{stores[0]}: its times and places are in {CATALOGUE}", "add that file"
        )
    with name_file_in_errors(catalogue):
        rows = _read_catalogue(catalogue)
    present = {path.name: path for path in stores}
    rows = _wanted(rows, present, options)
    if rows.empty:
        raise GustfrontError(f"{catalogue} lists no whole VIL event in the files that were given")
    events = [e for name, own in rows.groupby("file_name") for e in _events(present[name], own)]
    events.sort(key=lambda event: (event.start, event.id))
    return Batch({*stores, *named}, events=[(event.id, event.frames) for event in events])


def _read_catalogue(path: Path) -> pd.DataFrame:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise GustfrontError("is past the limit of 1 GB for a table")
    wanted = [*_TEXTS, *_NUMBERS]
    rows = pd.read_csv(path, dtype=str, usecols=wanted.__contains__, encoding="utf-8-sig")
    if lacking := [name for name in wanted if name not in rows]:
        raise GustfrontError(f"lacks the columns {', '.join(lacking)}", "fetch it again")
    rows = rows[rows["img_type"] == "vil"].copy()
    rows[_NUMBERS] = rows[_NUMBERS].apply(pd.to_numeric, errors="coerce")
    rows["time_utc"] = pd.to_datetime(rows["time_utc"], format="ISO8601", errors="coerce")
    rows = rows.fillna({"pct_missing": 1.0, "minute_offsets": "-120"})
    for line, column in np.argwhere(rows.isna())[:1]:
        raise GustfrontError(
            f"line {rows.index[line] + 2}: cannot read its {rows.columns[column]}",
            "if a spreadsheet saved the file, fetch it again",
        )
    return rows.assign(file_name=rows["file_name"].str.replace(r".*[/\\]", "", regex=True))


def _wanted(rows: pd.DataFrame, present: Collection[str], options: ReadOptions) -> pd.DataFrame:
    """By default those that published scores are of: complete, and under an id of their own."""
    here = rows["file_name"].isin(present)
    if not here.all():
        log.info("SEVIR: the files hold %d of the catalogue's %d events", here.sum(), len(rows))
    if str(options.quality).lower() == "low":
        rows = rows.drop_duplicates(["file_name", "file_index"])
        nth = (rows.groupby("id").cumcount() + 1).astype(str)
        return rows.assign(id=rows["id"] + ("#" + nth).replace("#1", ""))[here[rows.index]]
    whole = rows["pct_missing"] == 0
    twice = whole & rows["id"].where(whole).duplicated(keep=False)
    if (here & (~whole | twice)).any():
        log.info(
            "SEVIR: left out %d events with missing pixels and %d that share an id, as published "
            "scores do; --quality low keeps them",
            (here & ~whole).sum(),
            (here & twice).sum(),
        )
    return rows[here & whole & ~twice]


def _events(path: Path, rows: pd.DataFrame) -> Iterator[Event]:
    with name_file_in_errors(path):
        with h5py.File(path, "r", locking=False) as file:
            (total, height, width, count), kind = file["vil"].shape, file["vil"].dtype
            if kind != np.uint8 or height * width * count > _MAX_EVENT_BYTES:
                raise GustfrontError("its events are not 8-bit codes, or are past 64 MB each")
            ids = file["id"].asstr()[: min(total, int(rows["file_index"].max()) + 1)]
        modified = path.stat().st_mtime_ns
        stored = dict(enumerate(ids))
        # The files' ids have a fixed width.
        found = [row.id.startswith(stored.get(row.file_index, "?")) for row in rows.itertuples()]
        if not all(found):
            lost = rows["id"].iloc[found.index(False)]
            what = f"does not hold {found.count(False)} events, such as {lost}, where listed"
            if 2 * sum(found) <= len(found):
                raise GustfrontError(f"{what}", "fetch it and the catalogue again")
            log.warning("%s %s; they are left out", path.name, what)
        for row in rows[found].itertuples():
            start = np.datetime64(row.time_utc, "s") + _first_offset(row.minute_offsets)
            (left, right), (bottom, top) = to_lonlat(row.proj).transform(
                (row.llcrnrlon, row.urcrnrlon), (row.llcrnrlat, row.urcrnrlat), direction="INVERSE"
            )
            dx, dy = round((right - left) / width, 1), round((top - bottom) / height, 1)
            grid = Grid.from_corner((height, width), left, top, dx, dy, row.proj.strip())
            yield Event(row.id, start, count, grid, path, int(row.file_index), modified)


@lru_cache(maxsize=256)
def _first_offset(text: str) -> np.timedelta64:
    """Some offsets are a minute off. Frames go on the regular times that most of them are at."""
    minutes = np.array(text.split(":"), float)
    firsts = np.sort(minutes - _STEP_MINUTES * np.arange(len(minutes)))
    return np.timedelta64(round(60 * firsts[len(firsts) // 2]), "s")


class _Codes:
    """One event, read once by the first thread that asks."""

    def __init__(self, event: Event) -> None:
        self.event, self.lock = event, threading.Lock()
        self.codes: np.ndarray | None = None

    def frame(self, frame: int) -> np.ndarray:
        # Time is innermost on disk, so one frame costs as much to read as all of them.
        with self.lock:
            if self.codes is None:
                with (
                    name_file_in_errors(self.event.path),
                    h5py.File(self.event.path, locking=False) as file,
                ):
                    self.codes = _frames_of(file["vil"], self.event.index)
        return self.codes[frame]


def _frames_of(stored: h5py.Dataset, index: int) -> np.ndarray:
    """An event as `(time, y, x)`, north up. A band of rows at a time stays in the cache."""
    _, rows, columns, count = stored.shape
    codes = np.empty((count, rows * columns), np.uint8)
    height = stored.chunks[1] if stored.chunks else _BAND_ROWS
    for south in range(0, rows, height):
        band = stored[index, south : south + height][::-1].reshape(-1, count)
        end = (rows - south) * columns
        cv2.transpose(band, codes[:, end - len(band) : end])
    return codes.reshape(count, rows, columns)


_held = lru_cache(maxsize=_EVENTS_HELD)(_Codes)


def _read(event: Event, frame: int) -> Field:
    return np.asarray(cv2.LUT(_held(event).frame(frame), VALUES), np.float32)
