"""Floors: the least work that a job requires, done by a library on one thread."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import h5py
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
import rasterio
from PIL import Image

Work = Callable[[], object]
Decoder = Callable[[Path], list[np.ndarray]]


@dataclass(frozen=True)
class Floor:
    name: str
    prepare: Callable[[], Work]
    """Gives the work to time. It may look at what the job wrote, which is in `made`."""


def plain(name: str, work: Work) -> Floor:
    return Floor(name, lambda: work)


def files(name: str) -> list[Path]:
    return sorted(Path(name).iterdir()) if Path(name).is_dir() else [Path(name)]


def hdf5(array: str) -> Decoder:
    return lambda path: [h5py.File(path)[array][()]]


def netcdf(names: str = "rain_rate", part: object = ...) -> Decoder:
    def decode(path: Path) -> list[np.ndarray]:
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            return [file[name][part] for name in names.split()]

    return decode


def sweeps(path: Path) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [file[name]["data1/data"][()] for name in file if "dataset" in name]


def radolan(path: Path) -> list[np.ndarray]:
    content = gzip.decompress(path.read_bytes())
    return [np.frombuffer(content, "<u2", offset=content.index(b"\x03") + 1)]


def mrms(path: Path) -> list[np.ndarray]:
    content = path.read_bytes()
    image = np.frombuffer(content, np.uint8, offset=content.index(b"\x89PNG"))
    return [cv2.imdecode(image, cv2.IMREAD_UNCHANGED)]


def gdal(path: Path) -> list[np.ndarray]:
    with rasterio.open(path) as raster:
        return [raster.read()]


def picture(path: Path) -> list[np.ndarray]:
    return [np.asarray(Image.open(path).convert("L"))]


def table(separator: str = ",", **options: object) -> Decoder:
    return lambda path: [pd.read_csv(path, sep=separator, **options)]


def _decoded(sources: dict[str, Decoder]) -> Iterator[np.ndarray]:
    for name, decode in sources.items():
        for path in files(name):
            yield from decode(path)


def decoding(sources: dict[str, Decoder], name: str = "decode") -> Floor:
    return plain(name, lambda: list(_decoded(sources)))


def compressing(source: str, decode: Decoder) -> Floor:
    def work() -> None:
        for codes in _decoded({source: decode}):
            numcodecs.Zstd(1).encode(codes.astype(np.float32))

    return plain("decode and compress", work)


def rewriting(sources: dict[str, Decoder]) -> Floor:
    """Decoding the input, and writing the arrays of `made/a.nc` with the same compression."""

    def write(arrays: dict[str, tuple[np.ndarray, dict]]) -> None:
        list(_decoded(sources))
        with h5py.File("out/floor.h5", "w") as file:
            for name, (values, storage) in arrays.items():
                file.create_dataset(name, data=values, **storage)

    def prepare() -> Work:
        keys = "chunks", "compression", "compression_opts", "shuffle"
        with h5py.File("made/a.nc") as file:
            maps = {name: array for name, array in file.items() if array.ndim > 1}
            arrays = {n: (a[()], {key: getattr(a, key) for key in keys}) for n, a in maps.items()}
        return partial(write, arrays)

    return Floor("read and write as much", prepare)


def knmi_headers() -> None:
    for path in files("knmi"):
        with h5py.File(path) as file:
            for group in ("overview", "geographic", "image1/calibration"):
                dict(file[group].attrs)


def bare_gif() -> None:
    (leads,) = netcdf()(Path("extrapolation.nc"))
    first, *rest = (Image.fromarray((lead >= 1).astype(np.uint8)) for lead in leads)
    first.save("out/floor.gif", save_all=True, append_images=rest)


def bare_png(source: str, decode: Decoder) -> Floor:
    """Decoding the fields that are shown, and compressing the finished picture."""

    def work(finished: Image.Image) -> None:
        decode(Path(source))
        finished.save("out/floor.png")

    return Floor("decode and write the PNG", lambda: partial(work, Image.open("made/a.png").copy()))
