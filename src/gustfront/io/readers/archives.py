"""Files in a tar archive, as DWD publishes radar, or in a ZIP, as the Climate Data Store sends."""

import shutil
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.io.paths import looks_like_data
from gustfront.io.readers import first_bytes, timed_by_name
from gustfront.io.readers.compressed import unpacking
from gustfront.io.readers.offering import scan_files
from gustfront.io.readers.registry import ZIP
from gustfront.io.signatures import signature_of

_MAX_MEMBERS, _MAX_BYTES = 20_000, 32 * 2**30
_ARCHIVES = (".tar", ".tgz", ".tbz", ".tbz2", ".tar.gz", ".tar.bz2", ".zip")
_UNPACKING = threading.Lock()

_Unpacked = tuple[tempfile.TemporaryDirectory[str], list[Frame]]
"""The folder lasts for as long as it is held."""


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    # The options are part of a cache's key, and mappings and lists have no hash.
    lists: dict[str, Any] = {k: tuple(v) for k, v in vars(options).items() if isinstance(v, list)}
    options = replace(options, **lists | {"columns": None})
    return [
        replace(frame, load=partial(_load, path, options, index))
        for index, frame in enumerate(_unpacked(path, options)[1])
    ] or None


def _load(path: Path, options: ReadOptions, index: int) -> Field:
    folder, frames = _unpacked(path, options)
    try:
        return frames[index].load()
    except GustfrontError as error:
        raise _without(folder.name, error) from None


def _without(folder: str, error: GustfrontError) -> GustfrontError:
    """Users know a member by its own name."""
    _, found, rest = error.cause.partition(folder)
    return error.with_cause(rest.partition("-")[2][1:]) if found else error


def _unpacked(path: Path, options: ReadOptions) -> _Unpacked:
    with _UNPACKING:
        return _unpack(path, signature_of(path), options)


@lru_cache(maxsize=8)
def _unpack(path: Path, version: Hashable, options: ReadOptions) -> _Unpacked:
    """A compressed archive cannot be read in parts, so the last few are kept on disk."""
    folder = tempfile.TemporaryDirectory(prefix="gustfront-")
    is_zip = first_bytes(path).startswith(ZIP)
    files = []
    for number, (name, source) in enumerate(_zip_members(path) if is_zip else _tar_members(path)):
        # An archive inside another could hold itself, without end.
        if name.lower().endswith(_ARCHIVES) or (head := source.read(len(ZIP))) == ZIP:
            raise GustfrontError("holds other archives", "unpack it, and give their folder")
        files.append(Path(folder.name, f"{number}-", name))
        files[-1].parent.mkdir()
        with files[-1].open("wb") as target:
            target.write(head)
            shutil.copyfileobj(source, target)
    if not is_zip:  # tar lists files in the order of the disk
        files.sort(key=lambda file: file.name)
    try:
        found = scan_files(dict.fromkeys(files, False), options)
        if found.skipped and not found.frames:
            raise next(iter(found.skipped.values()))
    except GustfrontError as error:
        raise _without(folder.name, error) from None
    frames = (f if f.time is not None else timed_by_name(f, options) for f in found.frames)
    return folder, [frame.using(*found.used_options) for frame in frames]


def _zip_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Only those named as data, since spreadsheets and other documents are ZIPs too."""
    with zipfile.ZipFile(path) as archive:
        names = {member: Path(member.filename).name for member in archive.infolist()}
        wanted = [m for m, name in names.items() if looks_like_data(Path(name)) and name[0] != "."]
        _check_size(len(wanted), sum(member.file_size for member in wanted))
        for member in wanted:
            with archive.open(member) as source:
                yield names[member], source


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    size = 0
    with unpacking(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for count, member in enumerate(archive, start=1):
            _check_size(count, size := size + member.size)
            name = Path(member.name).name
            if member.isfile() and name and not name.startswith("."):
                with archive.extractfile(member) as source:  # type: ignore[union-attr]
                    yield name, source
        # tarfile takes a cut between two members for the end, which is marked by empty blocks.
        if (rest := stream.read(2**20)).strip(b"\0") or not rest:
            raise EOFError("the archive has no end")
    if not size:
        raise NotObservations("is an empty archive")


def _check_size(count: int, size: int) -> None:
    if count > _MAX_MEMBERS or size > _MAX_BYTES:
        raise GustfrontError(
            f"is past an archive's limit of {_MAX_MEMBERS:,} files and 32 GB", "unpack it first"
        )
