"""From what the user typed to files: folders, globs, stores, and times in file names."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from gustfront.core.errors import GustfrontError
from gustfront.core.times import time_zone
from gustfront.io.atomic import PathLike

Inputs = PathLike | Iterable[PathLike]

_DATA_SUFFIXES = {".nc", ".nc4", ".h5", ".hf5", ".hdf", ".hdf5", ".tif", ".tiff"}
_DATA_SUFFIXES |= {".grib", ".grb", ".grib2", ".grb2"}
_UNFINISHED_SUFFIXES = {".part", ".partial", ".tmp", ".crdownload", ".filepart"}
_OUTPUT_MARKS = ("state/service.json", "state/warnings.json", "run.json", "resume.json")
_EPOCH = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
_YEAR_FIRST = re.compile(
    r"(?<!\d)1\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])[0-5]\d(?!\d)"
)
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"  # the date
    r"[-_.T ]?(\d\d)[-_.:h]?(\d\d)(?:[-:]?(\d\d))?(?!\d)"
)


def find_files(inputs: Inputs) -> dict[Path, bool]:
    """Files and stores, each with whether it was named directly or found in a folder."""
    found: dict[Path, bool] = {}
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if not isinstance(given, str | os.PathLike) or given == "":
            raise GustfrontError(f"expected a file, folder or glob, not {given!r:.60}")
        path = Path(given).expanduser().absolute()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        ordered = sorted(matches, key=_natural)
        if not ordered:
            raise GustfrontError(f"{given}: no such file or folder")
        for file in (file for match in ordered for file in _walk(match, set())):
            found[file] = found.get(file, False) or file == path
    return found


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", "zarr.json"))


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir() or is_zarr(path):
        yield path
    elif path.resolve() not in visited:  # links can make loops
        visited.add(path.resolve())
        for entry in sorted(path.iterdir(), key=_natural):
            passing = entry.name.startswith(".") or entry.suffix.lower() in _UNFINISHED_SUFFIXES
            if not passing and (entry.is_file() or (entry.is_dir() and not _is_output(entry))):
                yield from _walk(entry, visited)


def _is_output(folder: Path) -> bool:
    """Whether `serve`, `warn` or `train` wrote it. It is then read only if it is named itself."""
    return any((folder / name).exists() for name in _OUTPUT_MARKS)


def _natural(path: Path) -> list[str | int]:
    """Sorts frame2 before frame10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def looks_like_data(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _DATA_SUFFIXES


def time_in_name(
    path: Path, pattern: str | None = None, zone: str | None = None
) -> np.datetime64 | None:
    """The UTC time by a `strptime` pattern, or else by the one year-first stamp in the name."""
    time = _written_time(path, pattern)
    if time is None:
        return None
    if zone is not None and time.tzinfo is not None:
        raise GustfrontError(f"{path}: its name states its own time zone", "leave out --timezone")
    if zone is not None:
        time = time.replace(tzinfo=time_zone(zone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise GustfrontError(
                f"{path}: the clocks of {zone} changed at the time in its name, so it is ambiguous",
                "remove that file, or name the files in UTC",
            )
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time, "s")


def without_time(name: str) -> str:
    """What the names of one product's files have in common."""
    return re.sub(r"\d{10,}", "", _STAMP.sub("", name))


def hold_epoch_seconds(paths: Collection[Path]) -> bool:
    """Whether each name holds seconds or milliseconds since 1970, and cannot be read otherwise."""
    stamps = [_EPOCH.findall(path.name) for path in paths]
    if not stamps or any(len(found) != 1 for found in stamps):
        return False
    if all(_YEAR_FIRST.search(path.name) for path in paths):
        raise GustfrontError(
            f"{next(iter(paths))}: the {stamps[0][0]} in its name could be seconds since 1970 or "
            "a date with a year of two digits",
            "give --time-format, with %s for seconds or with %y%m%d%H%M",
        )
    return True


def _written_time(path: Path, pattern: str | None) -> datetime | None:
    stem = re.sub(r"(\.[A-Za-z]\w*)+$", "", path.name)
    if pattern is not None and "%s" in pattern:
        if not (seconds := _EPOCH.findall(stem)):
            raise GustfrontError(f"{path}: its name holds no seconds since 1970")
        return datetime.fromtimestamp(int(seconds[0]), UTC)
    if pattern is not None:
        try:
            return datetime.strptime(
                path.name if pattern.endswith(path.suffix or "/") else stem, pattern
            )
        except (ValueError, re.error):
            raise GustfrontError(
                f"{path}: its name does not fit the time format {pattern!r}"
            ) from None
    stamps = {(found[0], *found[2:]) for found in _STAMP.findall(stem)}
    if len(stamps) != 1:
        return None
    try:
        return datetime(*(int(part or 0) for part in stamps.pop()))  # type: ignore[arg-type]
    except ValueError:
        return None
