"""The output folder: forecasts and observed frames, one file each, and how long they stay."""

import errno
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import xarray as xr

from gustfront.alerts.cap import FEED, MESSAGE_NAME, MESSAGES
from gustfront.alerts.records import STATE_VERSION, stamp
from gustfront.core.arrays import Field, Index
from gustfront.core.errors import GustfrontError, without_folders
from gustfront.core.forecasts import ForecastStream, Lead, is_forecast, reference_time
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.quantities import Quantity
from gustfront.core.times import Times
from gustfront.io.atomic import atomic_output
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.forecasts.files import write_forecast
from gustfront.io.netcdf_files import NETCDF_LOCK
from gustfront.io.writers import write_observations

MARK = "gustfront_service"
"""This attribute marks the files that the service made. It deletes no others."""
IN_MEMORY = 2**30
"""The latest forecast stays in memory if it is under this many bytes."""
OWN_NAMES = ("latest.nc", "warnings.geojson", "warnings.jsonl", FEED)
_NAME = re.compile(r"\d{8}T\d{6}Z\.nc")
_NOTES = "feed_fault", "guidance_warning", "gauge_warning", "scheduler_warning"
_COORDINATES = "station", "lon", "lat", "period", "total", "quantile"
_READ_BACK = re.compile(r"accumulation(_quantile|_probability)?|present(_observed)?|station_.*")
"""The further variables that the API reads, and that therefore stay in memory too."""
_ALL = slice(None)


LeadTaker = Callable[[int, dict[str, Field]], None]
"""It is given a lead's index, and copies of that lead's field and probabilities."""


class ByLead:
    """A variable with one array for each lead, so that its leads need not be copied into one."""

    def __init__(self) -> None:
        self.leads: list[Field] = []

    def __getitem__(self, index: Index) -> Field:
        *outer, lead, rows, columns = index
        if not isinstance(lead, slice):
            return self.leads[lead][*outer, rows, columns]
        parts = np.array([each[*outer, rows, columns] for each in self.leads[lead]])
        return np.moveaxis(parts, 0, sum(isinstance(each, slice) for each in outer))


@dataclass(frozen=True)
class StoredFile:
    """A published file: a forecast from `time`, or the frame that was observed then."""

    path: Path
    time: np.datetime64
    times: Times
    quantity: Quantity
    grid: Grid
    thresholds: tuple[float, ...]
    attributes: Mapping[str, Any]
    size: int = 0
    version: str = ""
    arrays: dict[str, Field | ByLead] = field(default_factory=dict)
    """Its variables, while they are in memory."""
    variables: frozenset[str] = frozenset()
    coordinates: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those of its stations and its totals."""

    @property
    def input_step(self) -> np.timedelta64:
        """The usual time between the frames that a forecast was made from. It is 0 if unknown."""
        return np.timedelta64(int(self.attributes.get("input_step_seconds", 0)), "s")

    @property
    def notes(self) -> list[str]:
        """What was wrong with a forecast's inputs or with its cluster."""
        return [without_folders(self.attributes[key]) for key in _NOTES if key in self.attributes]

    @property
    def total_ends(self) -> Times:
        return self.coordinates["period"] if "accumulation" in self.variables else self.times[:0]

    @cached_property
    def covered(self) -> Grid:
        """The part of the grid that has values at the first time. The map opens there."""
        known = ~np.isnan(self.plane(0))
        rows, columns = (np.flatnonzero(known.any(axis)) for axis in (1, 0))
        if min(len(rows), len(columns)) < 2:
            return self.grid
        return self.grid.crop(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))

    def read(self, name: str, *index: int | slice) -> Field:
        if (held := self.arrays.get(name)) is not None:
            return held[index]
        # Opening the file with xarray would take longer than the whole query should.
        with h5py.File(self._unlinked(), locking=False) as file:
            return file[name][index]

    def is_in_memory(self) -> bool:
        read = filter(_READ_BACK.fullmatch, self.variables)
        return all(name in self.arrays for name in (self.quantity.name, *read))

    def open(self) -> BinaryIO:
        return self._unlinked().open("rb")

    def _unlinked(self) -> Path:
        if self.path.is_symlink():  # it could lead out of the folder
            raise FileNotFoundError(errno.ENOENT, "is now a link", self.path.name)
        return self.path

    def plane(self, index: int) -> Field:
        return self.read(self.quantity.name, index, _ALL, _ALL)

    def on_disk(self, room: int = 0) -> "StoredFile":
        """With what only the written file can tell, and up to `room` bytes of its variables."""
        status, coordinates = self.path.stat(), {}
        with h5py.File(self.path, locking=False) as file:
            names = frozenset(file)
            wanted = {name: file[name] for name in names if _READ_BACK.fullmatch(name)}
            fits = sum(each.nbytes for each in wanted.values()) <= room
            arrays = self.arrays | {name: each[...] for name, each in wanted.items() if fits}
        if names & {"station", "accumulation"}:
            with _opened(self.path) as data:
                coordinates = {n: data[n].values for n in _COORDINATES if n in data.variables}
        found = replace(self, size=status.st_size, version=f"{status.st_mtime_ns:x}")
        return replace(found, arrays=arrays, variables=names, coordinates=coordinates)


class FileSeries:
    """One folder of files named by time. Readers in other threads see it change in one step."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        names = sorted(folder.iterdir()) if folder.is_dir() else []
        found = (_header(p) for p in names if _NAME.fullmatch(p.name) and not p.is_symlink())
        self.items: dict[np.datetime64, StoredFile] = {s.time: s for s in found if s is not None}

    @property
    def latest(self) -> StoredFile | None:
        return next(reversed(self.items.values()), None)

    def path_for(self, time: np.datetime64) -> Path:
        path = self.folder / f"{stamp(time)}.nc"
        if time not in self.items and os.path.lexists(path) and _header(path) is None:
            raise GustfrontError(f"{path} was not made by the service, so it is not overwritten")
        return path

    def add(self, stored: StoredFile, in_memory_from: np.datetime64) -> StoredFile:
        items = {**self.items, stored.time: stored}
        self.items = {
            time: replace(item, arrays={}) if item.arrays and time < in_memory_from else item
            for time, item in sorted(items.items())
        }
        return self.items[stored.time]

    def remove(self, time: np.datetime64) -> None:
        """A file that cannot be deleted yet, such as an open one on Windows, stays listed."""
        before = self.items
        self.items = {other: item for other, item in self.items.items() if other != time}
        try:
            before[time].path.unlink(missing_ok=True)
        except PermissionError:
            self.items = before


class OutputFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self._linked = folder, ""
        remove_scratch(folder)
        self.forecasts, self.observed = (
            FileSeries(folder / "forecasts"),
            FileSeries(folder / "observed"),
        )

    def publish(self, stream: ForecastStream, take: LeadTaker) -> StoredFile:
        path, time = self.forecasts.path_for(stream.reference_time), stream.reference_time
        latest = time if self.forecasts.latest is None else max(time, self.forecasts.latest.time)
        attributes = {**stream.attributes, MARK: STATE_VERSION}
        planes = len(stream.lead_times) * (1 + len(stream.thresholds))
        room = IN_MEMORY - 4 * planes * math.prod(stream.grid.shape) if time == latest else 0
        leads = _copied(stream, take) if room > 0 else stream.leads
        write_forecast(replace(stream, leads=leads, attributes=attributes), path)
        times = time + stream.lead_times
        described = path, time, times, stream.quantity, stream.grid, stream.thresholds, attributes
        return self.forecasts.add(StoredFile(*described).on_disk(room), latest)

    def point_at_latest(self) -> bool:
        """A second name for the newest forecast, for programs that read files."""
        link, latest = self.folder / "latest.nc", self.forecasts.latest
        if latest is None or latest.version == self._linked:
            return False
        with atomic_output(link) as scratch:
            try:
                scratch.hardlink_to(latest.path)
            except OSError:  # not every file system has links
                shutil.copyfile(latest.path, scratch)
        self._linked = latest.version
        return True

    def record(self, frame: xr.Dataset, in_memory_from: np.datetime64, count: int) -> None:
        """Keep one decoded frame. About `count` of them are from `in_memory_from` on."""
        times, quantity = times_of(frame), quantity_of(frame)
        frame = frame.assign_attrs({MARK: STATE_VERSION})
        path, values = self.observed.path_for(times[0]), frame[quantity.name].values
        write_observations(frame, path)
        arrays = {quantity.name: values} if values.nbytes * count <= IN_MEMORY else {}
        stored = StoredFile(path, times[0], times, quantity, Grid.of(frame), (), frame.attrs)
        self.observed.add(replace(stored.on_disk(), arrays={**arrays}), in_memory_from)

    def prune(self, before: np.datetime64, max_size: int) -> None:
        """Oldest first, and never the latest forecast."""
        all_series, latest = (self.forecasts, self.observed), self.forecasts.latest
        items = [(item, series) for series in all_series for item in series.items.values()]
        size = sum(item.size for item, _ in items)
        for item, series in sorted(items, key=lambda pair: pair[0].time):
            if (item.time < before or size > max_size) and latest and item.time < latest.time:
                series.remove(item.time)
                size -= item.size


def remove_scratch(folder: Path) -> None:
    """Delete the half-written files that a killed process left."""
    for name in (".", "forecasts", "observed", "state", MESSAGES):
        for scratch in (folder / name).glob(".gustfront-*"):
            with suppress(OSError):  # the webhook's thread may be using it
                if scratch.is_dir() and all(map(_is_ours, scratch.iterdir())):
                    shutil.rmtree(scratch)


def _is_ours(path: Path) -> bool:
    is_dated = _NAME.fullmatch(path.name) or MESSAGE_NAME.fullmatch(path.name)
    return bool(is_dated) or path.name in OWN_NAMES or path.suffix == ".json"


def _copied(stream: ForecastStream, take: LeadTaker) -> Iterator[Lead]:
    """They are copies, since a model may fill the same array again."""
    for index, lead in enumerate(stream.leads):
        held = {stream.quantity.name: lead.field, "probability": lead.probability}
        take(
            index, {k: np.array(v, np.float32, order="C") for k, v in held.items() if v is not None}
        )
        yield lead


@contextmanager
def _opened(path: Path) -> Iterator[xr.Dataset]:
    with (
        name_file_in_errors(path),
        NETCDF_LOCK,
        xr.open_dataset(path, decode_timedelta=True) as data,
    ):
        yield data


def _header(path: Path) -> StoredFile | None:
    """None for a file that the service did not make."""
    with suppress(GustfrontError), _opened(path) as data:
        if MARK in data.attrs:
            times = times_of(data)
            time = reference_time(data) if is_forecast(data) else times[0]
            levels = tuple(data["threshold"].values.tolist()) if "threshold" in data.coords else ()
            stored = StoredFile(
                path, time, times, quantity_of(data), Grid.of(data), levels, data.attrs
            )
            return stored.on_disk() if path.name == f"{stamp(time)}.nc" else None
    return None
