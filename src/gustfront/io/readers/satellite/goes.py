"""GOES ABI level 2 aerosol optical depth."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.cf.layout import Layout, read_layout
from gustfront.core.cf.packing import unpack
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import AOD, to_physical
from gustfront.core.times import parse_time
from gustfront.io.readers.hdf5 import Hdf5File
from gustfront.io.readers.products import Fetch
from gustfront.io.readers.satellite.quality import scan_frames

_LEVELS = {"high": 0, "good": 0, "medium": 1, "low": 2, "bad": 2, "no": np.nan}
"""By the first word of a flag's meaning. Until 2018 there were only "good" and "bad"."""
_USUAL_MEANINGS = "high medium low no"
_PROJECTION = "goes_imager_projection"
_START = "time_coverage_start"
"""The variable `t` is the middle of the scan."""
_PACKING = ("scale_factor", "add_offset")
_DESCRIBED_BY = {
    "AOD": (*_PACKING, "_FillValue", "missing_value", "_Unsigned", "valid_range", "valid_max"),
    "DQF": ("flag_values", "flag_meanings"),
    "x": _PACKING,
    "y": _PACKING,
    _PROJECTION: (
        *("longitude_of_projection_origin", "perspective_point_height"),
        *("semi_major_axis", "sweep_angle_axis"),
    ),
}
"""The attributes in which NOAA's files can differ, and which bear on their grid or values."""
_MAX_PRODUCTS = 8

_Read = Callable[..., list[np.ndarray]]
"""Gives the stored codes of the named variables."""


@dataclass(frozen=True, eq=False)
class _Product:
    """What the scans of one satellite and sector share."""

    layout: Layout
    dims: tuple[Hashable, ...]
    attributes: dict[Hashable, object]
    levels: Field
    """By flag."""
    table: Field | None = None
    """By code, where the codes have 16 bits."""

    @classmethod
    def of(cls, data: xr.Dataset) -> "_Product":
        aod, table = data.variables["AOD"], None
        if aod.dtype.kind in "iu" and aod.dtype.itemsize == 2:
            codes = np.arange(2**16, dtype=np.uint16).view(aod.dtype)
            table = to_physical(unpack(xr.Variable("code", codes, aod.attrs)).values, AOD)
        levels = _levels_by_flag(data.variables["DQF"])
        return cls(read_layout(data, "AOD"), aod.dims, dict(aod.attrs), levels, table)

    def frames(self, start: str | None, read: _Read, options: ReadOptions) -> list[Frame]:
        time = None if start is None else parse_time(start, f"its {_START}")
        loaders = partial(self._load, read), partial(self._load_quality, read)
        return scan_frames(time, self.layout.grid, options, *loaders)

    def _load(self, read: _Read) -> tuple[Field, Field]:
        codes, flags = (self.layout.north_up(each, self.dims) for each in read("AOD", "DQF"))
        if self.table is not None:
            return self.table.take(codes.view(np.uint16)), self._quality(flags)
        values = unpack(xr.Variable(self.dims, codes, self.attributes)).values
        return to_physical(values, AOD), self._quality(flags)

    def _load_quality(self, read: _Read) -> Field:
        return self._quality(self.layout.north_up(read("DQF")[0], self.dims))

    def _quality(self, flags: np.ndarray) -> Field:
        return np.asarray(cv2.LUT(flags.astype(np.uint8), self.levels), np.float32)


_products: dict[Hashable, _Product] = {}


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    """A file as NOAA writes it. Its whole header takes longer to read than a small scan's values,
    so that is done only for the first file of each product."""
    with Hdf5File(path) as file:
        if not all(name in file for name in _DESCRIBED_BY):
            return None
        arrays = [file.plain_array(name) for name in ("AOD", "DQF")]
        if not all(array and len(array[0]) == 2 for array in arrays):
            return None
        described = [file.attributes(name, keys) for name, keys in _DESCRIBED_BY.items()]
        key = repr([arrays, described]), *(file.read(axis).tobytes() for axis in "xy")
        start = file.attributes("", [_START]).get(_START)
    if (product := _products.get(key)) is None:
        from gustfront.io.readers.netcdf_headers import open_header

        if len(_products) >= _MAX_PRODUCTS:
            _products.clear()
        with open_header(path) as data:
            product = _products[key] = _Product.of(data)
    return product.frames(start, partial(_read_file, path), options)


def scan_dataset(data: xr.Dataset, options: ReadOptions, fetch: Fetch) -> list[Frame] | None:
    """A copy in another container, such as Zarr."""
    if not {"AOD", "DQF", _PROJECTION} <= set(data.variables) or data["AOD"].ndim != 2:
        return None
    return _Product.of(data).frames(data.attrs.get(_START), partial(_fetched, fetch), options)


def _read_file(path: Path, *names: str) -> list[np.ndarray]:
    with Hdf5File(path) as file:
        return [file.read(name) for name in names]


def _fetched(fetch: Fetch, *names: str) -> list[np.ndarray]:
    return [variable.values for variable in fetch({name: {} for name in names})]


def _levels_by_flag(flags: xr.Variable) -> Field:
    meanings = str(flags.attrs.get("flag_meanings", _USUAL_MEANINGS)).lower().split()
    values = np.ravel(flags.attrs.get("flag_values", range(len(meanings)))).astype(np.uint8)
    words = [meaning.split("_")[0] for meaning in meanings]
    if len(values) != len(words) or not _LEVELS.keys() >= set(words):
        raise GustfrontError(f"its quality flags have unknown meanings: {' '.join(meanings)}")
    levels = np.full(256, np.nan, np.float32)
    levels[values] = [_LEVELS[word] for word in words]
    return levels
