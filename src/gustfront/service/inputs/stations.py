"""Station tables that grow in place. All the tables of one kind are gridded together."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import xarray as xr

from gustfront.core.frames import Frame
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.readings import STATION, merge_readings, stations_of
from gustfront.core.times import MINUTE, Times, format_time
from gustfront.io.readers.stations.tables import TABLE_OPTIONS
from gustfront.io.signatures import Signature
from gustfront.io.stations.gridding import station_frames
from gustfront.io.stations.reading import Table, read_stations
from gustfront.io.tables import skipping_bad_rows
from gustfront.service.inputs.watcher import InputFile, SourceWatcher, mark_unusable

_SILENT_AFTER = 20 * MINUTE
_REPORTS = 48
_INACTIVE_AFTER_NS = 7 * 86_400 * 10**9


class StationTables:
    def __init__(self, watchers: Sequence[SourceWatcher]) -> None:
        self._watchers = watchers
        self._made_from: Hashable = None
        self._radar: Sequence[Frame] = ()
        self.files: dict[int, InputFile] = {}
        """The frames of each set of tables, by the first source that has readings of it."""
        self.silent: list[str] = []
        """A line for each station that has stopped reporting."""

    def history(self, at: np.datetime64, span: np.timedelta64) -> xr.Dataset | None:
        """The readings of `span` up to `at`, which reach much further back than the frames."""
        frames = [file.frames[-1] for file in self.files.values() if file.frames]
        parts = [frame.readings for frame in frames if frame.readings is not None]
        if not parts:
            return None
        times = np.unique(np.concatenate([times_of(part) for part in parts]))
        # One row more, which shows whether the first reading is new or carried.
        first, last = np.searchsorted(times, [at - span, at], "right")
        readings = merge_readings(parts, times[max(first - 2, 0) : last])
        assert readings is not None
        return stations_of(readings.assign({frames[0].quantity.name: readings["reading"]}))

    def sharing(self, watcher: SourceWatcher) -> list[Table]:
        """The tables that are read with the same options as a source."""
        return [a.table for a in _tables_with(watcher, self._watchers) if a.table]

    def _drop_inactive(self) -> None:
        """Tables that stopped growing long before the others would only slow each reading."""
        for watcher in (each for each in self._watchers if each.limit):
            readings = [a for a in watcher.tables if a.table and a.table.has_readings]
            newest = max((file.signature.written for file in readings), default=0)
            for file in readings:
                if newest - file.signature.written > _INACTIVE_AFTER_NS:
                    watcher.drop_table(file)

    def grid(self, radar: Sequence[Frame]) -> None:
        """Put the readings on the radar's grid, which is remembered while the radar is down."""
        self._radar = radar or self._radar
        self._drop_inactive()
        states = [(a.path, a.signature) for each in self._watchers for a in each.tables]
        made_from = tuple(states), tuple(frame.grid for frame in self._radar)
        if made_from == self._made_from:
            return
        self._made_from, files, silent = made_from, {}, []
        for index, whole, stations in read_sets(self._watchers):
            files[index], watcher = whole, self._watchers[index]
            if stations is None:
                continue
            try:
                frames = station_frames(stations, str(whole.path), watcher.options, self._radar)
                silent += silent_stations(stations)
                used = TABLE_OPTIONS | {"interval", "radius", "pixel_size"}
                whole.frames = [frame.using(*used) for frame in frames[-(watcher.limit or 0) :]]
            except Exception as error:  # no file may stop the service
                mark_unusable(whole, error)
        self.files, self.silent = files, silent


def read_sets(
    watchers: Sequence[SourceWatcher],
) -> Iterator[tuple[int, InputFile, xr.Dataset | None]]:
    """Tables with the same options are read together, as if they were one file.

    For each such set, it gives the index of its first source, that file, and any readings.
    """
    done = []
    for index, watcher in enumerate(watchers):
        own = [file for file in watcher.tables if file.table and file.table.has_readings]
        if not own or watcher.options in done:
            continue
        done.append(watcher.options)
        files = _tables_with(watcher, watchers)
        written, changed, sizes, identities = zip(*(f.signature for f in files), strict=True)
        signature = Signature(max(written), max(changed), sum(sizes), sum(identities))
        whole, readings = InputFile(own[0].path, signature), None
        try:
            with skipping_bad_rows() as whole.bad_rows:
                readings = read_stations([f.table for f in files if f.table], watcher.options)
        except Exception as error:  # no file may stop the service
            mark_unusable(whole, error)
        yield index, whole, readings


def _tables_with(like: SourceWatcher, watchers: Sequence[SourceWatcher]) -> list[InputFile]:
    """The tables with the same options as a source. Lists of positions serve all sources."""
    return [
        file
        for watcher in watchers
        for file in watcher.tables
        if file.table and (watcher.options == like.options or not file.table.has_readings)
    ]


def silent_stations(stations: xr.Dataset) -> list[str]:
    """A line for each station that has missed three reports while the others went on."""
    times, lines = times_of(stations), []
    present = stations[quantity_of(stations).name].notnull().values
    for name, reported in zip(stations[STATION].values, present.T, strict=True):
        own = times[reported][-_REPORTS:]
        if not len(own):
            lines.append(f"station {name} has no usable reading")
        elif times[-1] - own[-1] > max(_SILENT_AFTER, 3 * _usual_interval(own)):
            lines.append(f"station {name} has been silent since {format_time(own[-1])} UTC")
    return lines


def _usual_interval(reports: Times) -> np.timedelta64:
    """The upper quartile, since airports add bursts of special reports to their hourly ones."""
    intervals = np.sort(np.diff(reports))
    return intervals[3 * len(intervals) // 4] if len(intervals) else _SILENT_AFTER
