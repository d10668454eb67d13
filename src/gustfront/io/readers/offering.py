"""Offering files to each reader in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gustfront.core.cf.layout import PolarScan
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.progress import track
from gustfront.io.paths import looks_like_data
from gustfront.io.readers import first_bytes, is_offered, scan_with
from gustfront.io.readers.registry import READERS, Batch, Reader

_FORMATS = "a radar, satellite, weather or station format that gustfront reads"


@dataclass
class Scan:
    """What the readers made of some files, from headers alone."""

    files: Mapping[Path, bool]
    """Each with whether the user named it."""
    options: ReadOptions
    frames: list[Frame] = field(default_factory=list)
    events: list[tuple[str, Callable[[], list[Frame]]]] = field(default_factory=list)
    finishers: list[Callable[[Sequence[Frame]], list[Frame]]] = field(default_factory=list)
    skipped: dict[Path, NotObservations] = field(default_factory=dict)
    used_options: set[str] = field(default_factory=set)

    def add(self, reader: Reader, batch: Batch) -> None:
        self.frames += batch.frames
        self.events += batch.events
        self.finishers += [batch.finish] if batch.finish else []
        self.skipped |= batch.skipped
        self.options = batch.options_left or self.options
        if batch.frames or batch.events or batch.finish:
            self.used_options.update(reader.uses.split())


def scan_files(files: Mapping[Path, bool], options: ReadOptions, one_series: bool = False) -> Scan:
    """With `one_series`, the headers of a long series may be checked only when it is read."""
    scan = Scan(files, options)
    left = {path: first_bytes(path) for path in files}
    polar: dict[Path, PolarScan] = {}
    for reader in READERS:
        if not reader.is_wanted(scan.options) or (reader.one_series and not one_series):
            continue
        offered = [path for path, head in left.items() if is_offered(reader, path, head)]
        if not offered:
            continue
        if reader.together:
            batch = reader.load().scan_together(offered, scan.options) or Batch(())
        else:
            offered = [path for path in offered if path not in polar]
            batch = _scan_each(reader, offered, scan.options, polar)
        scan.add(reader, batch)
        for path in batch.files:
            left.pop(path, None)
    for path in left:
        error = polar.get(path) or _unreadable(path)
        if not isinstance(error, NotObservations):
            raise error
        scan.skipped[path] = error
    order = {str(path): index for index, path in enumerate(files)}
    scan.frames.sort(key=lambda frame: order.get(frame.source, -1))
    return scan


def _scan_each(
    reader: Reader, paths: Sequence[Path], options: ReadOptions, polar: dict[Path, PolarScan]
) -> Batch:
    taken, frames, skipped = [], [], {}
    for path in track(paths, "Scanning", len(paths)):
        try:
            if (found := scan_with(reader, path, options)) is not None:
                taken.append(path)
                frames += found
        except PolarScan as error:
            polar[path] = error
        except NotObservations as error:
            skipped[path] = error
    return Batch([*taken, *skipped], frames, skipped=skipped)


def _unreadable(path: Path) -> GustfrontError:
    if not looks_like_data(path):
        return NotObservations(f"{path}: is not in {_FORMATS}")
    if path.suffix.lower() == ".gz" and path.stat().st_size > 20:
        return GustfrontError(f"{path}: this format is not read gzipped", "unpack it first")
    return GustfrontError(
        f"{path}: is truncated, damaged or not in {_FORMATS} ({path.stat().st_size} bytes)",
        "fetch it again or remove it",
    )
