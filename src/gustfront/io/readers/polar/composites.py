"""Frames of reflectivity from the volumes of one or more radars."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations, log
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, parse_length
from gustfront.core.progress import track
from gustfront.core.quantities import QUANTITIES
from gustfront.core.times import parse_duration
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.readers import first_bytes
from gustfront.io.readers.polar import odim, vendors
from gustfront.io.readers.polar.gridding import composite, gate_for, grid_around
from gustfront.io.readers.polar.lowest_beam import lowest_good_beam
from gustfront.io.readers.polar.scan_times import by_scan_time
from gustfront.io.readers.polar.volumes import Site, Volume, lowest
from gustfront.io.readers.registry import HDF5, Batch

_USED = frozenset({"variable", "pixel_size", "interval"})


@dataclass(frozen=True)
class Composite:
    """A frame's `load`. A live feed reads volumes one by one, and joins them with `rejoin`."""

    volumes: tuple[Volume, ...]
    grid: Grid
    interval: np.timedelta64 | None

    @property
    def sites(self) -> set[Site]:
        return {volume.site for volume in self.volumes}

    def __call__(self) -> Field:
        return composite(self._radars(), self.grid)

    def _radars(self) -> Iterator[tuple[Site, Field, Field]]:
        failures = []
        for site in sorted(self.sites):
            files = [volume for volume in self.volumes if volume.site == site]
            sweeps = lowest(sweep for volume in files for sweep in volume.sweeps)
            try:
                with name_file_in_errors(files[0].path):
                    z, height = lowest_good_beam(sweeps, gate_for(self.grid.dx))
            except GustfrontError as error:
                failures.append(error)
            else:
                yield site, z, height
        if len(failures) == len(self.sites):
            raise failures[0]
        for failure in failures:  # what only that radar sees is unknown
            log.warning("left a radar out of the composite: %s", failure.cause)


def scan_together(paths: Sequence[Path], options: ReadOptions) -> Batch:
    volumes: list[Volume] = []
    skipped = {}
    for path in track(paths, "Scanning", len(paths)):
        try:
            with name_file_in_errors(path):
                volumes += filter(None, [_read(path, options.variable)])
        except NotObservations as error:
            skipped[path] = error
    if not volumes:
        return Batch(skipped, skipped=skipped)
    for name in sorted(options.given & {"missing", "coverage"}):
        raise GustfrontError(
            "polar volumes state where their radars see, and where there is no echo",
            f"leave out --{name}",
        )
    pixel = 1000.0 if options.pixel_size is None else parse_length(options.pixel_size, "pixel size")
    if not 50 <= pixel <= 20_000:
        raise GustfrontError(f"a composite has pixels of 50 m to 20 km, not of {pixel:g} m")
    interval = None if options.interval is None else parse_duration(options.interval, "interval")
    files = [*(volume.path for volume in volumes), *skipped]
    return Batch(files, _frames(volumes, pixel, interval), skipped=skipped)


def rejoin(parts: Sequence[Composite]) -> list[Frame]:
    """The frames that these volumes would have given if they had been read together."""
    volumes = list(dict.fromkeys(volume for part in parts for volume in part.volumes))
    return _frames(volumes, parts[0].grid.dx, parts[0].interval)


def _read(path: Path, variable: str | None) -> Volume | None:
    if kind := vendors.format_of(path):
        return vendors.read_volume(path, kind, variable)
    return odim.read_volume(path, variable) if first_bytes(path).startswith(HDF5) else None


def _frames(volumes: list[Volume], pixel: float, interval: np.timedelta64 | None) -> list[Frame]:
    reaches: dict[Site, float] = defaultdict(float)
    for volume in volumes:
        # In whole tens of km, so that a slightly different elevation keeps the grid.
        reach = 10_000 * np.ceil(max(sweep.reach for sweep in volume.sweeps) / 10_000)
        reaches[volume.site] = max(reaches[volume.site], reach)
    grid = grid_around(reaches, pixel)
    return [
        Frame(
            time,
            grid,
            QUANTITIES["reflectivity"],
            Composite(tuple(files), grid, interval),
            source=str(files[0].path),
            used_options=_USED,
        )
        for time, files in by_scan_time(volumes, interval).items()
    ]
