"""One module for each format. `registry` lists them."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from gustfront.core.arrays import Field, Loader
from gustfront.core.frames import Frame, ReadOptions
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.paths import time_in_name
from gustfront.io.readers.registry import READERS, ZARR, Reader


def first_bytes(path: Path) -> bytes:
    if path.is_dir():
        return ZARR
    with name_file_in_errors(path), path.open("rb", buffering=0) as file:
        return file.read(32)


def is_offered(reader: Reader, path: Path, head: bytes) -> bool:
    return head.startswith(reader.starts) and bool(re.search(reader.names, path.name, re.I))


def has_reader(path: Path) -> bool:
    """Whether its first bytes or its name are those of a format that holds grids."""
    head = first_bytes(path)
    single = (reader for reader in READERS if not (reader.together or reader.asked_by))
    return any((any(r.starts) or r.names) and is_offered(r, path, head) for r in single)


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    """The frames of one file or Zarr store; None if no reader of single files knows it."""
    head = first_bytes(path)
    for reader in READERS:
        wanted = not reader.together and reader.is_wanted(options)
        offered = wanted and is_offered(reader, path, head)
        if offered and (frames := scan_with(reader, path, options)) is not None:
            return frames
    return None


def scan_with(reader: Reader, path: Path, options: ReadOptions) -> list[Frame] | None:
    with name_file_in_errors(path):
        frames: list[Frame] | None = reader.load().scan(path, options)
    return frames and [
        replace(
            frame,
            source=str(path),
            load=partial(_load, path, frame.load),
            used_options=frame.used_options.union(reader.uses.split()),
        )
        for frame in frames
    ]


def timed_by_name(frame: Frame, options: ReadOptions) -> Frame:
    time = time_in_name(Path(frame.source), options.time_format, options.timezone)
    return frame if time is None else replace(frame, time=time).using("time_format", "timezone")


def _load(path: Path, load: Loader) -> Field:
    with name_file_in_errors(path):
        return load()
