"""Rain gauges, whose tables grow in place."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.readings import STATION
from gustfront.io.stations.formats.netcdf import is_netcdf
from gustfront.io.stations.opening import OPTIONS
from gustfront.io.tables import is_table
from gustfront.service.config import Source
from gustfront.service.inputs.stations import read_sets, silent_stations
from gustfront.service.inputs.watcher import (
    InputFile,
    SourceWatcher,
    files_of,
    problems_of,
    read_changes,
)

_RECENT_FILES = 48
_KEPT = np.timedelta64(2, "D")
"""How long readings are kept. The checks for stuck gauges need more than the correction does."""


class GaugeFiles:
    def __init__(self, sources: Sequence[Source], out: Path, replay: bool) -> None:
        self.watchers = [SourceWatcher(s, out, None if replay else _RECENT_FILES) for s in sources]
        for watcher in self.watchers:
            watcher.options.refuse_unused({*OPTIONS, "variable"})
            watcher.options = replace(watcher.options, quantity="rain_rate")
        self.readings: xr.Dataset | None = None
        self.silent: list[str] = []
        self._sets: list[InputFile] = []
        """What went wrong in reading each set of tables together."""

    def poll(self) -> None:
        if read_changes(self.watchers, _read):
            self._combine()

    def problems(self, at_once: bool) -> list[GustfrontError]:
        own = problems_of(files_of(self.watchers), at_once)
        return [*own, *problems_of(self._sets, at_once=True)]

    def _combine(self) -> None:
        sets = [*read_sets(self.watchers)]
        parts = [readings for _, _, readings in sets if readings is not None]
        self._sets = [whole for _, whole, _ in sets]
        self.silent = [line for part in parts for line in silent_stations(part)]
        self.readings = xr.concat(parts, STATION, join="outer") if parts else None


def _read(watcher: SourceWatcher, file: InputFile) -> None:
    if file.path == watcher.root or is_table(file.path) or is_netcdf(file.path):
        watcher.read_table(file, ("rain",), _KEPT)
