"""Opening a long series of files, of which a forecast reads only a few.

A sample of the headers shows how the times follow from the names. Every other header is read
with its file's data, and must then agree with the series.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.times import MINUTE, parse_time
from gustfront.io.paths import time_in_name, without_time
from gustfront.io.readers import scan
from gustfront.io.readers.registry import Batch

_LONG, _SAMPLED = 100, 8
_PROVIDERS_STAMPS = {
    re.compile(r"_G\d\d_s(\d{14})_"): "%Y%j%H%M%S%f",  # GOES
    re.compile(r"-(\d{10})-dwd"): "%y%m%d%H%M",  # RADOLAN
}


def scan_together(files: Collection[Path], options: ReadOptions) -> Batch:
    products = defaultdict(list)
    for path in files if len(files) >= _LONG else ():
        folder = re.sub(r"\d", "", str(path).removesuffix(path.name))  # one may hold each day
        products[folder, without_time(path.name)].append(path)
    taken: list[Path] = []
    frames: list[Frame] = []
    for paths in products.values():
        if len(paths) >= _LONG and (found := _series(paths, options)):
            taken += paths
            frames += found
    return Batch(taken, frames)


def _series(paths: Sequence[Path], options: ReadOptions) -> list[Frame] | None:
    """None unless the sampled files are alike, and each holds one time that follows its name."""
    named = [(_named_time(path), path) for path in paths]
    times = sorted(((time, path) for time, path in named if time), key=lambda each: each[0])
    if len(times) < len(paths):
        return None
    sample = [times[i] for i in np.linspace(0, len(times) - 1, _SAMPLED).astype(int)]
    try:
        headers = [(time, scan(path, options) or []) for time, path in sample]
    except GustfrontError:
        return None  # the full scan reports that file
    newest = headers[-1][1]
    offsets = {None if f.time is None else f.time - time for time, own in headers for f in own}
    if len(offsets) != 1 or not all(_are_alike(own, newest) for _, own in headers):
        return None
    (offset,) = offsets
    frames = []
    for time, path in times:
        file = _File(path, None if offset is None else time + offset, newest, options)
        frames += [
            replace(frame, time=file.time, source=str(path), load=partial(file.load, index))
            for index, frame in enumerate(newest)
        ]
    return frames


def _named_time(path: Path) -> np.datetime64 | None:
    for stamp, pattern in _PROVIDERS_STAMPS.items():
        if found := stamp.search(path.name):
            try:
                return parse_time(datetime.strptime(found[1], pattern))
            except ValueError:
                return None
    return time_in_name(path)


def _are_alike(frames: Sequence[Frame], others: Sequence[Frame]) -> bool:
    return len(frames) == len(others) and all(
        (a.quantity.name, a.marks, a.modelled) == (b.quantity.name, b.marks, b.modelled)
        and (a.issued is None and a.event is None and a.readings is None)
        and a.grid.matches(b.grid)
        for a, b in zip(frames, others, strict=True)
    )


class _File:
    """One file of a series. Its header is read once, when the first of its frames is."""

    def __init__(
        self, path: Path, time: np.datetime64 | None, like: Sequence[Frame], options: ReadOptions
    ) -> None:
        self.path, self.time, self.like, self.options = path, time, like, options
        self.frames: Sequence[Frame] = ()

    def load(self, index: int) -> Field:
        self.frames = self.frames or self._checked(scan(self.path, self.options) or [])
        return self.frames[index].load()

    def _checked(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        if not _are_alike(frames, self.like):
            cause = "is damaged, or holds another grid or quantity than the newest file"
        elif self.time and not all(f.time and abs(f.time - self.time) < MINUTE for f in frames):
            cause = "states another time than its name does"
        else:
            return frames
        raise GustfrontError(f"{self.path}: {cause}", "fetch it again or remove it")
