"""Watching one source: which of its files are new, changed, gone or unreadable."""

import glob
import heapq
import itertools
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gustfront.core.errors import GustfrontError, NotObservations, without_folders
from gustfront.core.frames import Frame, ReadOptions
from gustfront.io.opening import scan_arrival
from gustfront.io.paths import find_files
from gustfront.io.readers.stations.tables import for_grids
from gustfront.io.signatures import Signature, signature_of
from gustfront.io.stations.growing import GrowingTable
from gustfront.io.stations.measurements import GRIDDED
from gustfront.io.stations.reading import Table
from gustfront.io.tables import is_table, skipping_bad_rows
from gustfront.service.config import Source

SETTLE_SECONDS = 2.0
"""A file that will not open may still be on its way. It is reported after this long."""
_RETRY_SECONDS = 60.0
KEPT_READINGS = np.timedelta64(8, "D")
"""How much of a live station table is kept. Models learn the daily cycle from a week."""
_MAX_SERIES = 64


@dataclass
class InputFile:
    """One state of one file."""

    path: Path
    signature: Signature
    seen: float = field(default_factory=time.monotonic)
    frames: list[Frame] = field(default_factory=list)
    table: Table | None = None
    problem: GustfrontError | None = None
    """Why it is skipped."""
    tried: float = field(default_factory=time.monotonic)
    bad_rows: list[str] = field(default_factory=list)
    """What is wrong in a table whose other rows are used."""

    def retry_is_due(self) -> bool:
        """A file that another program has locked may open later, with no visible change."""
        pause = min(max(self.tried - self.seen, SETTLE_SECONDS, 1.0), _RETRY_SECONDS)
        return self.problem is not None and time.monotonic() - self.tried > pause


class SourceWatcher:
    def __init__(self, source: Source, out: Path, limit: int | None) -> None:
        """Of a large folder, only about the last `limit` files of each series are read."""
        self.source, self._out, self.limit = source, out.resolve(), limit
        self.files: dict[Path, InputFile] = {}
        self.tables: list[InputFile] = []
        self._growing: dict[Path, GrowingTable] = {}
        self.options = ReadOptions(**source.reading)
        given = Path(source.path)
        literal = itertools.takewhile(lambda part: not glob.has_magic(part), given.parts)
        self.root = given if given.exists() else Path(*literal)

    def poll(self) -> list[InputFile] | None:
        """The files that still have to be read, or None if nothing has changed."""
        before, files = self.files, {}
        for path, signature in self._listing().items():
            known = before.get(path)
            if known is None or known.signature != signature:
                known = InputFile(path, signature)
            elif known.retry_is_due():
                known = InputFile(path, signature, known.seen)
            files[path] = known
        self.files = files
        self._growing = {path: table for path, table in self._growing.items() if path in files}
        self.tables = [file for file in self.tables if files.get(file.path) is file]
        new = [file for path, file in files.items() if before.get(path) is not file]
        return new if new or len(files) != len(before) else None

    def _listing(self) -> dict[Path, Signature]:
        try:
            paths = list(find_files(self.source.path))
        except GustfrontError:  # nothing is there just now
            return {}
        except OSError:  # a folder went while it was listed
            return {path: file.signature for path, file in self.files.items()}
        if self._out.is_relative_to(self.root.resolve()):
            paths = [path for path in paths if not path.resolve().is_relative_to(self._out)]
        found = {}
        for path in paths:
            with suppress(OSError):
                found[path] = signature_of(path)
        return found if self.limit is None else _newest(found, self.limit)

    def read(self, file: InputFile, tables: Sequence[Table]) -> None:
        """`tables` are those that share this source's options."""
        if is_table(file.path):
            self.read_table(file, GRIDDED, KEPT_READINGS)
        else:
            file.frames = scan_arrival(file.path, for_grids(self.options, tables))

    def read_table(self, file: InputFile, wanted: Collection[str], keep: np.timedelta64) -> None:
        """It parses only the rows that are new. A replay keeps all rows, whatever `keep` is."""
        # If reading fails, the next try starts from the top.
        table = self._growing.pop(file.path, None) or GrowingTable(
            file.path, self.options, wanted, keep if self.limit else None
        )
        with skipping_bad_rows() as file.bad_rows:
            file.table = table.read()
        self._growing[file.path] = table
        self.tables.append(file)

    def drop_table(self, file: InputFile) -> None:
        file.table, file.bad_rows = None, []
        self._growing.pop(file.path, None)

    def watch(self, changed: Callable[[], None], stop: threading.Event) -> None:
        """Call `changed` as soon as the system tells of a change. Not every file system does."""
        import watchfiles

        folder = self.root.is_dir()
        with suppress(OSError, RuntimeError):
            for _ in watchfiles.watch(
                self.root if folder else self.root.parent,
                watch_filter=None,
                recursive=folder,
                step=10,
                debounce=1000,
                stop_event=stop,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                changed()


def read_changes(
    watchers: Sequence[SourceWatcher], read: Callable[[SourceWatcher, InputFile], None]
) -> bool:
    """List the sources, and `read` their new files. It gives whether anything has changed."""
    changes = [(watcher, watcher.poll()) for watcher in watchers]
    new = [(watcher, file) for watcher, files in changes for file in files or ()]
    # Tables go first, since the options that are meant for them must not reach the radar.
    for watcher, file in sorted(new, key=lambda pair: not is_table(pair[1].path)):
        try:
            read(watcher, file)
        except Exception as error:  # no file may stop the service
            # A folder may hold other things, but a file that was named itself must be usable.
            if file.path == watcher.root or not isinstance(error, NotObservations):
                mark_unusable(file, error)
    return any(files is not None for _, files in changes)


def files_of(watchers: Iterable[SourceWatcher]) -> list[InputFile]:
    return [file for watcher in watchers for file in watcher.files.values()]


def _newest(found: dict[Path, Signature], limit: int) -> dict[Path, Signature]:
    """Every table, and the last files of each series, both by name and by date.

    Files whose names differ only in their digits are a series. A land cover map is its own.
    """
    series: defaultdict[str, list[Path]] = defaultdict(list)
    kept: list[Path] = []
    for path in found:
        (kept if is_table(path) else series[re.sub(r"\d+", "", path.name)]).append(path)
    if len(series) > _MAX_SERIES:  # the names say nothing
        series = defaultdict(list, {"": [path for path in found if not is_table(path)]})
    for paths in series.values():
        kept += paths[-limit:] + heapq.nlargest(limit, paths[::-1], key=lambda p: found[p].written)
    return {path: found[path] for path in kept}


def problems_of(files: Iterable[InputFile], at_once: bool) -> list[GustfrontError]:
    """The errors name no folders, since the API's clients see them."""
    settled = time.monotonic() - (0 if at_once else SETTLE_SECONDS)
    problems = []
    for file in files:
        whole = [file.problem] if file.problem and file.seen <= settled else []
        for problem in whole or map(GustfrontError, file.bad_rows):
            cause = problem.cause.replace(f"{file.path.parent}{os.sep}", "")
            problems.append(problem.with_cause(without_folders(cause)))
    return problems


def mark_unusable(file: InputFile, error: Exception) -> None:
    """The file is skipped until it changes, or until its next retry."""
    if not isinstance(error, GustfrontError):
        error = GustfrontError(f"{file.path}: cannot be read ({error!r:.200})")
    file.frames = []
    file.problem = error.with_cause(error.cause)  # a copy, whose traceback holds no arrays
