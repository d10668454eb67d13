"""Every format that gustfront reads, in the order in which files are offered to them."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from gustfront.core.errors import NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.io.readers.compressed import BZIP, GZIP


@dataclass(frozen=True)
class Reader:
    """A module of this package. It and its libraries load when its first file turns up.

    The module has `scan(path, options)`. This reads headers only and returns the file's frames,
    or None if the file is of another format that starts with the same bytes.
    """

    module: str
    starts: tuple[bytes, ...] = (b"",)
    """What its files can begin with. A Zarr store counts as beginning with `ZARR`."""
    uses: str = ""
    """The options that it applies to every file. See `Frame.used_options` for the others."""
    names: str = ""
    """A regular expression that is found in the names of its files, in any letter case."""
    asked_by: str = ""
    """If it lists options, the reader runs only when one of them is given."""
    together: bool = False
    """The module has `scan_together(paths, options) -> Batch | None` in place of `scan`.

    It is offered all the files that are left, with those on which a reader raised `PolarScan`.
    """
    one_series: bool = False
    """It runs only when the files of one product must share their grid, as for `open`."""

    def load(self) -> ModuleType:
        return importlib.import_module(f"{__package__}.{self.module}")

    def is_wanted(self, options: ReadOptions) -> bool:
        return not self.asked_by or not options.given.isdisjoint(self.asked_by.split())


@dataclass(frozen=True)
class Batch:
    """What a reader made of several files together. Its frames name their own `source`."""

    files: Collection[Path]
    """Those that no later reader is offered."""
    frames: Sequence[Frame] = ()
    events: Sequence[tuple[str, Callable[[], list[Frame]]]] = ()
    """In place of frames that are too many to list: each event's id, and how to list its own."""
    finish: Callable[[Sequence[Frame]], list[Frame]] | None = None
    """Makes its frames last, from the observed frames of all the other files."""
    options_left: ReadOptions | None = None
    """What later readers get, if some options were meant for these files alone."""
    skipped: Mapping[Path, NotObservations] = field(default_factory=dict)


ZARR = b"zarr/"
HDF5 = b"\x89HDF\r\n\x1a\n"
NETCDF = (HDF5, b"CDF\x01", b"CDF\x02", b"CDF\x05")
PICTURES = (b"\x89PNG", b"GIF8", b"RIFF", b"\xff\xd8\xff")
RADOLAN = (b"R", b"Y", b"S", b"W", b"E")
"""How the names of its products begin."""
ZIP = b"PK\x03\x04"
TIFF = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")

READERS = (
    Reader("research.sevir", uses="quality", names=r"^SEVIR_|^CATALOG\.csv$", together=True),
    Reader("research.jiangsu", names=r"\.(csv|txt)$", together=True),
    Reader("stations.aeronet", together=True),
    Reader("stations.tables", together=True),
    Reader("series", together=True, one_series=True),
    Reader("radar.knmi", (HDF5,), uses="unit"),
    Reader("radar.odim", (HDF5,), uses="variable unit"),
    Reader("satellite.goes", (HDF5,), uses="quality"),
    Reader("netcdf", (*NETCDF, ZARR)),
    Reader("archives", names=r"\.(tar(\.gz|\.bz2)?|tgz|tbz2?)$"),
    Reader("radar.radolan", (*RADOLAN, GZIP, BZIP)),
    Reader("weather.grib", (b"GRIB", GZIP, BZIP)),
    Reader("radar.mrms", (b"GRIB", GZIP), uses="unit"),
    Reader("satellite.land_cover", TIFF),
    Reader("geotiff", TIFF, uses="unit scale"),
    Reader("archives", (ZIP,)),
    Reader("research.arrays", (b"\x93NUMPY",), uses="variable scale interval pixel_size"),
    Reader("pictures.images", PICTURES, asked_by="palette scale offset", together=True),
    Reader("polar.composites", together=True),
)

NETCDF_PRODUCTS = (
    Reader("satellite.goes", uses="quality"),
    Reader("satellite.fy4b"),
    Reader("satellite.himawari", uses="quality"),
    Reader("weather.wrf"),
    Reader("weather.era5"),
    Reader("cf"),
)
"""Layouts inside NetCDF and Zarr, which share one opening of the file.

Each module has `scan_dataset(data, options, fetch)`, with the same results as `scan`.
"""
