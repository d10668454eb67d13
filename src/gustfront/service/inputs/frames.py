"""The frames that have arrived from all sources, as observations up to any time."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.observations import CONVERSIONS, convert, split_companions
from gustfront.core.quantities import QUANTITIES
from gustfront.core.times import Times, format_time, infer_step
from gustfront.core.weather import COMPANIONS, WEATHER
from gustfront.io.joining import join
from gustfront.io.readers.polar.composites import Composite, rejoin
from gustfront.io.selecting import observed_frames
from gustfront.models.fallback import InputFailed
from gustfront.service.inputs.stations import StationTables
from gustfront.service.inputs.watcher import (
    InputFile,
    SourceWatcher,
    files_of,
    mark_unusable,
    problems_of,
    read_changes,
)

_GRID_FRAMES = 5
"""The grid is that of most of the last few frames: one stray file does not change it."""
_RECENT_FRAMES = 32
DECODED_BYTES = 2**30
_FURTHEST_ZONE = np.timedelta64(15, "h")
_same_grid = lru_cache(maxsize=64)(Grid.matches)


@dataclass(frozen=True)
class _Entry:
    frame: Frame
    file: InputFile
    source: int
    parts: Hashable = ()
    """For a composite of polar volumes, this holds its grid and the state of each file."""

    @property
    def time(self) -> np.datetime64:
        assert self.frame.time is not None
        return self.frame.time

    @property
    def key(self) -> Hashable:
        return self.file.path, self.file.signature, self.time, self.frame.quantity.name, self.parts


class _Series:
    """One quantity's frames in order. Of two for one time, the one written later counts."""

    def __init__(self, entries: Iterable[_Entry] = ()) -> None:
        written = sorted(entries, key=lambda entry: entry.file.signature)
        by_time = {entry.time: entry for entry in written}
        self.times: Times = np.sort(np.array(list(by_time), "datetime64[s]"))
        self.entries = [by_time[each] for each in self.times]

    def count_to(self, last: np.datetime64) -> int:
        return int(np.searchsorted(self.times, last, "right"))


class InputFrames:
    def __init__(
        self,
        watchers: Sequence[SourceWatcher],
        quantity: str | None,
        zr: tuple[float, float] | None,
    ) -> None:
        self.watchers, self.quantity, self._zr = watchers, quantity, zr
        self.stations = StationTables(watchers)
        self._arrived: dict[np.datetime64, float] = {}
        self._own = _Series()
        self._others: list[_Series] = []
        self._mismatched: list[GustfrontError] = []
        self._decoded: dict[Hashable, tuple[Field, int, np.datetime64]] = {}
        """Frames, each with the round in which it was last read and with its time."""
        self._round = 0
        self.corrected: set[np.datetime64] = set()
        """The times whose files have changed. The cycle empties it as it acts on them."""
        self._used_options: dict[int, set[str]] = {}

    @property
    def times(self) -> Times:
        """The times of all frames of the forecast quantity."""
        return self._own.times

    @property
    def converts(self) -> bool | None:
        """Whether the files hold another quantity than is forecast. None before the first one."""
        entries = self._own.entries
        return entries[-1].frame.quantity.name != self.quantity if entries else None

    def refuse_unused_options(self) -> None:
        """Sources with the same options are judged together, once each of them has given data."""
        for watcher in self.watchers:
            alike = [i for i, other in enumerate(self.watchers) if other.options == watcher.options]
            if all(_has_data(self.watchers[index], self.stations) for index in alike):
                used = (self._used_options.get(index, ()) for index in alike)
                watcher.options.refuse_unused({"quantity"}.union(*used))

    def clock_error(self, now: np.datetime64, tolerance: np.timedelta64) -> str | None:
        """A message if the newest frames are dated after they were written, as with local time.

        It is not enough to skip them, because an older frame would then be taken for the present.
        """
        recent = self._own.entries[: self._own.count_to(now + _FURTHEST_ZONE)][-3:]
        ahead = [e.time - min(np.datetime64(e.file.signature.written, "ns"), now) for e in recent]
        early = [each for each in ahead if tolerance < each <= _FURTHEST_ZONE]
        if len(early) < min(len(recent), 2) or not early:
            return None
        return "the newest files are dated later than they were written, so their times are not UTC"

    def poll(self) -> None:
        def read(watcher: SourceWatcher, file: InputFile) -> None:
            watcher.read(file, self.stations.sharing(watcher))

        if read_changes(self.watchers, read):
            self.assign_roles()

    def problems(self, horizon: np.datetime64 | None, at_once: bool) -> list[GustfrontError]:
        """Files that are not used, and why. Frames after `horizon` are from the future."""
        early = [] if horizon is None else self._own.entries[self._own.count_to(horizon) :]
        dated = {
            e.file.path.name: f"is dated {format_time(e.time)} UTC, in the future" for e in early
        }
        return [
            *problems_of(files_of(self.watchers), at_once),
            *problems_of(self.stations.files.values(), at_once=True),
            *self._mismatched,
            *(
                GustfrontError(f"{name}: {why}", "check its time zone")
                for name, why in dated.items()
            ),
        ]

    def assign_roles(self) -> None:
        """Decide again which frames are of the forecast quantity, and which are companions."""
        entries = [
            _Entry(frame, file, index)
            for index, watcher in enumerate(self.watchers)
            for file in watcher.files.values()
            for frame in file.frames
        ]
        entries = _with_composites(entries)
        radar = [
            entry for entry in entries if entry.frame.quantity.name in COMPANIONS["wind_speed"]
        ]
        self.stations.grid([entry.frame for entry in _on_usual_grid(radar)[-1:]])
        for index, file in self.stations.files.items():
            entries += [_Entry(frame, file, index) for frame in file.frames]
        self._used_options = _used_options(entries)
        entries, modelled = _observed(entries)
        # Wait for the first source. If its stations were late, radar would be taken for the input.
        if self.quantity is None and _has_data(self.watchers[0], self.stations):
            self.quantity = _target(entries)
        if self.quantity is None:
            return
        named = defaultdict(list)
        for entry in entries:
            named[entry.frame.quantity.name].append(entry)
        held = named[self.quantity] or named[CONVERSIONS.get(self.quantity, ("",))[0]]
        own = _on_usual_grid(held)
        grid = own[0].frame.grid if own else None
        others = [named[name] for name in COMPANIONS.get(self.quantity, ()) if named[name]]
        before = {entry.time: entry.key for entry in self._own.entries}
        self._own, self._others = _Series(own), [_Series(each) for each in others]
        self.corrected |= {e.time for e in self._own.entries if before.get(e.time, e.key) != e.key}
        now = time.monotonic()
        self._arrived = {
            each: self._arrived.get(each, now) for each in self.times[-_RECENT_FRAMES:]
        }
        used = {id(entry.file) for group in (own, *others) for entry in group}
        mismatched = {e.file.path: e.frame for e in entries if id(e.file) not in used}
        self._mismatched = [
            GustfrontError(
                f"{path.name}: holds {frame.quantity.name} ({frame.grid.describe()}), which does "
                f"not fit {self.quantity}{f' ({grid.describe()})' if grid else ''}"
            )
            for path, frame in mismatched.items()
        ] + [
            GustfrontError(f"{path.name}: is a weather model's output", "give it as --guidance")
            for path in modelled
        ]

    def newest_ready(self, horizon: np.datetime64, waiting: bool) -> np.datetime64 | None:
        """The newest frame that need not wait for any other source."""
        for entry in reversed(self._own.entries[: self._own.count_to(horizon)]):
            waited = time.monotonic() - self._arrived.get(entry.time, -np.inf)
            if not waiting or not any(
                waited < watcher.source.wait / np.timedelta64(1, "s")
                and self._has_frame_due(index, entry)
                for index, watcher in enumerate(self.watchers)
            ):
                return entry.time
        return None

    def _has_frame_due(self, source: int, entry: _Entry) -> bool:
        """Whether, at its usual step, a source of companions has another frame due by then."""
        if source == entry.source and (earlier := self._own.count_to(entry.time) - 1):
            now, before = entry.frame.load, self._own.entries[earlier - 1].frame.load
            if isinstance(now, Composite) and isinstance(before, Composite):
                return not now.sites >= before.sites  # a radar's volume is still on its way
        if source == entry.source or self.quantity not in COMPANIONS:
            return False
        if not _has_data(self.watchers[source], self.stations):
            return True
        theirs = (series for series in self._others if series.entries[-1].source == source)
        steps = ((s.times[-1], infer_step(s.times[-12:])) for s in theirs)
        return any(step is not None and last + step <= entry.time for last, step in steps)

    def key(self, at: np.datetime64) -> Hashable:
        """It changes when the file behind that time's frame does."""
        return self._own.entries[self._own.count_to(at) - 1].key

    def available(self, at: np.datetime64, count: int) -> Hashable:
        """It changes when a forecast from `at` would have more to go on."""
        own, others = self._chosen(at, count)
        return tuple((e.frame.quantity.name, e.time) for e in (*own[-count:], *others))

    def _chosen(self, at: np.datetime64, count: int) -> tuple[list[_Entry], list[_Entry]]:
        own = self._own.entries[: self._own.count_to(at)][-count:]
        others = [
            entry
            for s in self._others
            for entry in s.entries[max(s.count_to(own[0].time) - 1, 0) : s.count_to(at)]
        ]
        return own, others

    def observations(
        self, at: np.datetime64, count: int = 1, *, alone: bool = False, remember: bool = True
    ) -> xr.Dataset:
        """What `gustfront.open` would give for the last `count` frames up to `at`."""
        assert self.quantity is not None
        own, others = self._chosen(at, count)
        frames = [
            replace(entry.frame, load=partial(self._load, entry, remember))
            for entry in (own if alone else (*own, *others))
        ]
        return convert(join(frames), self.quantity, self._zr)

    def _load(self, entry: _Entry, remember: bool) -> Field:
        try:
            field = kept[0] if (kept := self._decoded.get(entry.key)) else entry.frame.load()
        except Exception as error:
            mark_unusable(entry.file, error)
            raise InputFailed from error
        if remember:
            self._decoded[entry.key] = field, self._round, entry.time
            # Gauges and guidance read hours of frames, which on a continent would fill the memory.
            held = sorted(self._decoded.copy().items(), key=lambda item: item[1][2], reverse=True)
            sizes = itertools.accumulate(each[0].nbytes for _, each in held)
            for (key, _), size in zip(held, sizes, strict=True):
                if size > DECODED_BYTES:
                    self._decoded.pop(key, None)
        return field

    def release_frames(self, rounds: int) -> None:
        """Free the decoded frames that the last few forecasts did not read."""
        self._round += 1
        self._decoded = {k: v for k, v in self._decoded.items() if self._round - v[1] <= rounds}


def _with_composites(entries: list[_Entry]) -> list[_Entry]:
    """Polar volumes arrive one by one. Those of one scan time make one frame."""
    parts = [e.frame.load for e in entries if isinstance(e.frame.load, Composite)]
    try:
        frames = rejoin(parts) if parts else []
    except GustfrontError:  # radars too far apart: those off the usual grid are then reported
        return entries
    by_path = {entry.file.path: entry for entry in entries}
    joined = [entry for entry in entries if not isinstance(entry.frame.load, Composite)]
    for frame in frames:
        assert isinstance(frame.load, Composite)
        own = [by_path[volume.path] for volume in frame.load.volumes]
        states = frame.grid, *((entry.file.path, entry.file.signature) for entry in own)
        joined.append(replace(own[0], frame=frame, parts=states))
    return joined


def _used_options(entries: Iterable[_Entry]) -> dict[int, set[str]]:
    used: dict[int, set[str]] = defaultdict(set)
    for entry in entries:
        used[entry.source].update(entry.frame.used_options)
        if entry.frame.period is not None:
            used[entry.source].add("period")
    return used


def _observed(entries: list[_Entry]) -> tuple[list[_Entry], set[Path]]:
    """It drops a model's output beside measurements, and totals beside rates.

    It also gives the files that hold only a model's output.
    """
    chosen = set(map(id, observed_frames([entry.frame for entry in entries], quietly=True)))
    # Weather stays, so that it is named if nothing reads it.
    kept = [e for e in entries if id(e.frame) in chosen or e.frame.quantity.name in WEATHER]
    modelled = {entry.file.path for entry in entries if entry.frame.modelled}
    return kept, modelled - {entry.file.path for entry in kept}


def _on_usual_grid(entries: Sequence[_Entry]) -> list[_Entry]:
    recent = sorted(entries, key=lambda entry: entry.time)[-_GRID_FRAMES:]
    grids = [entry.frame.grid for entry in recent]
    grid = max(grids, key=lambda one: sum(_same_grid(one, other) for other in grids), default=None)
    return [entry for entry in entries if _same_grid(entry.frame.grid, grid)]


def _has_data(watcher: SourceWatcher, stations: StationTables) -> bool:
    gridded = any(file.frames for file in stations.files.values())
    return any(each.frames or (each.table and gridded) for each in watcher.files.values())


def _target(entries: Sequence[_Entry]) -> str | None:
    """What `gustfront forecast` would forecast, if it could overlook a stray file."""
    weather = {entry.file.path for entry in entries if entry.frame.quantity.name in WEATHER}
    observed = [entry for entry in entries if entry.file.path not in weather]  # it may hold rain
    own, _ = split_companions([entry.frame for entry in observed or entries])
    names = Counter(frame.quantity.name for frame in own if frame.quantity.name in QUANTITIES)
    for name, _ in names.most_common(1):
        return "rain_rate" if name == "reflectivity" else name
    return None
