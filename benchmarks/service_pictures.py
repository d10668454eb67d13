"""A new picture for the map, beside only encoding the same picture as a PNG.

python -m benchmarks.service_pictures
"""

import io
import itertools
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, times_of
from gustfront.service.outputs.store import StoredFile
from gustfront.service.web import map_images

SOURCES = {
    "KNMI": sorted((DATA / "rain/knmi-2010").glob("*.h5"))[-1],
    "GOES AOD": sorted((DATA / "aod/goes16-camp-fire").glob("*.nc"))[40],
    "OPERA": max((DATA / "formats/odim").iterdir(), key=lambda path: path.stat().st_size),
}
WIDTHS = {"phone": 470, "desktop": 1100}
ROUNDS = 41


def in_memory(path: Path) -> StoredFile:
    data = gustfront.open(path)
    quantity, times = quantity_of(data), times_of(data)
    arrays = {quantity.name: data[quantity.name].values}
    return StoredFile(path, times[0], times, quantity, Grid.of(data), (), {}, arrays=arrays)


def compare(stored: StoredFile, width: int) -> dict[str, str]:
    name, box = stored.quantity.name, map_images.extent(stored.covered)
    plane = map_images.Plane(name, (0,), map_images.field_scale(name))
    shape = map_images.height_for(stored.grid, box, width), width
    image = Image.open(io.BytesIO(map_images.picture(stored, plane, box, shape)))
    image.load()
    moved = (tuple(np.add(box, 1e-4 * step)) for step in itertools.count(1))
    jobs = {
        "encoding": lambda: map_images.encode(image),
        "new time": lambda: map_images.picture(stored, plane, box, shape),
        "new view": lambda: map_images.picture(stored, plane, next(moved), shape),
    }
    seconds = {name: [] for name in jobs}
    for _, (name, job) in itertools.product(range(ROUNDS), jobs.items()):
        began = time.process_time()
        job()
        seconds[name].append(time.process_time() - began)
    encoding, *others = (np.median(each) for each in seconds.values())
    ratios = {name: f"{s / encoding:.2f}x" for name, s in zip([*jobs][1:], others, strict=True)}
    return {"encoding": f"{1000 * encoding:.1f} ms", **ratios}


def main() -> None:
    cv2.setNumThreads(1)  # as in the service
    rows = []
    for source, path in SOURCES.items():
        stored = in_memory(path)
        about = {"grid": f"{source}, {' x '.join(map(str, stored.grid.shape))}"}
        rows += [about | {"screen": name} | compare(stored, w) for name, w in WIDTHS.items()]
    print_table(rows)


if __name__ == "__main__":
    main()
