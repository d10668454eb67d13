"""Radar readers beside bare decoding of the same bytes: `python -m benchmarks.radar_readers`.

A floor unpacks the stored codes and turns them into float32. The reader also finds the format,
the time and the place, and builds the dataset.
"""

import gzip
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import h5py
import numpy as np
from PIL import Image

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.io.opening import scan_all
from gustfront.io.readers import archives

TABLE = np.arange(2**16, dtype=np.float32)
ARSO = "085afe 008cfe 00aefd 00c8fe 04d883 42eb42 6cf900 b8fa00 f9fa00 fec600 fe8400 ff3e01 d30000"
ARSO += " b50303 cb00cc"


def cpu_seconds(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of each on one thread, taking turns, after one round that warms them up."""
    cv2.setNumThreads(1)
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            start = time.process_time()
            work()
            seconds[name].append(time.process_time() - start)
    return {name: float(np.median(times[1:])) for name, times in seconds.items()}


def _radolan_codes(content: bytes) -> np.ndarray:
    return TABLE.take(np.frombuffer(content, "<u2", offset=content.index(b"\x03") + 1))


def radolan(path: Path) -> object:
    return _radolan_codes(gzip.decompress(path.read_bytes()))


def archive(path: Path) -> object:
    with tarfile.open(path) as members:
        return [_radolan_codes(members.extractfile(member).read()) for member in members]


def mrms(path: Path) -> object:
    content = path.read_bytes()
    image = np.frombuffer(content, np.uint8, offset=content.index(b"\x89PNG"))
    return TABLE[cv2.imdecode(image, cv2.IMREAD_UNCHANGED)]


def picture(path: Path) -> object:
    return np.asarray(Image.open(path).convert("RGBA")).view("<u4").astype(np.float32)


def volume(path: Path) -> object:
    """Every sweep, as any general reader of volumes decodes them."""
    with h5py.File(path) as file:
        return [TABLE.take(file[name]["data1/data"]) for name in file if "dataset" in name]


def whole_archive(paths: list[Path]) -> object:
    archives._unpack.cache_clear()
    return [frame.load() for frame in scan_all(paths)]


def compare(name: str, pattern: str, floor: Callable, read: Callable | None = None, **options):
    paths = sorted(DATA.glob(pattern))
    read = read or (lambda paths: gustfront.open(paths, **options).load())
    contenders = {"floor": lambda: [floor(path) for path in paths], "ours": lambda: read(paths)}
    seconds = cpu_seconds(contenders, rounds=5)
    each = {f"{k}, a file": f"{1000 * s / len(paths):.1f} ms" for k, s in seconds.items()}
    return {"Format": name, **each, "Ratio": f"{seconds['ours'] / seconds['floor']:.2f}"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        legend = Path(folder, "legend.csv")
        rows = (f"{colour},{15 + 3 * index}" for index, colour in enumerate(ARSO.split()))
        legend.write_text("\n".join(["colour,dBZ", *rows]))
        colours = {"palette": legend, "crop": "9,50,811,650", "coverage": "all"}
        print_table(
            [
                compare("MRMS", "formats/mrms/*0[01]000.grib2", mrms),
                compare("RADOLAN", "rain/germany-2017/*", radolan),
                compare("RADVOR archive", "formats/radolan/*.tar.bz2", archive, whole_archive),
                compare("WebP pictures", "formats/pictures/*", picture, **colours),
                compare("ODIM volumes", "rain/helchteren-polar/*", volume),
            ]
        )


if __name__ == "__main__":
    main()
