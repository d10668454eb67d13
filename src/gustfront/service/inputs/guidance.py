"""Runs of a weather model or of a nowcast, as their files arrive."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame
from gustfront.core.guidance import GuidanceRun
from gustfront.io.guidance.opening import runs_of, scan_guidance
from gustfront.io.paths import looks_like_data
from gustfront.service.config import Source
from gustfront.service.inputs.watcher import (
    InputFile,
    SourceWatcher,
    files_of,
    problems_of,
    read_changes,
)

_RECENT_FILES = 400
"""How many files of each series are read. A model may have a file for each lead of each run."""


class GuidanceFiles:
    def __init__(
        self, sources: Sequence[Source], out: Path, replay: bool, delay: np.timedelta64 | None
    ) -> None:
        """Live, a run has arrived once its file is there. `delay` is for a replay."""
        limit = None if replay else _RECENT_FILES
        self.watchers = [SourceWatcher(source, out, limit) for source in sources]
        self._delay = delay if replay else np.timedelta64(0, "s")
        self.runs: tuple[GuidanceRun, ...] = ()
        self._broken: list[GustfrontError] = []
        self._made_from: dict[Hashable, list[GuidanceRun]] = {}

    def poll(self) -> None:
        if read_changes(self.watchers, _read):
            self._group()

    def problems(self, at_once: bool) -> list[GustfrontError]:
        return [*problems_of(files_of(self.watchers), at_once), *self._broken]

    def _group(self) -> None:
        """Each run is made alone, so a bad run harms no other and an unchanged one is reused."""
        by_issue: dict[np.datetime64 | None, list[tuple[InputFile, Frame]]] = {}
        for file in files_of(self.watchers):
            for frame in file.frames:
                by_issue.setdefault(frame.issued, []).append((file, frame))
        made: dict[Hashable, list[GuidanceRun]] = {}
        broken = []
        for issued, own in by_issue.items():
            key = issued, frozenset((file.path, file.signature) for file, _ in own)
            try:
                made[key] = self._made_from.get(key) or runs_of((f for _, f in own), self._delay)
            except GustfrontError as error:
                broken.append(error.with_cause(f"{own[0][0].path.name}: {error.public_cause}"))
        self._made_from, self._broken = made, broken
        self.runs = tuple(run for runs in made.values() for run in runs)


def _read(watcher: SourceWatcher, file: InputFile) -> None:
    if file.path == watcher.root or looks_like_data(file.path):  # which an index file does not
        file.frames = scan_guidance([file.path], **watcher.source.reading)
        if not file.frames:
            raise GustfrontError(f"{file.path}: is not guidance, since it states no forecast time")
