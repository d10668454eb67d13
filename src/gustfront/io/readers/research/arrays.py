"""NPY files, each one weather process. They state nothing, so the options do."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frame_times import space_evenly
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, parse_length
from gustfront.core.quantities import Quantity, get_quantity, to_physical
from gustfront.io.readers.coding import parse_scales


def scan(path: Path, options: ReadOptions) -> list[Frame]:
    """`(time, y, x)`, or with the variables along the second or last axis. Row 0 is north."""
    stated = options.variable or options.quantity
    if stated is None or options.interval is None:
        raise NotObservations(
            "is a plain array",
            "say what it holds, such as "
            "--variable reflectivity,wind_speed --scale 70,35 --interval 6min",
        )
    names = re.split(r"[,;\s]+", stated.strip())
    scales = parse_scales(options.scale, len(names))
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    planes = _by_variable(array, len(names))
    _, count, rows, columns = planes.shape
    if options.pixel_size is None:
        grid = Grid((rows, columns), 0, rows - 1, 1, 1, unit="1")
    else:
        size = parse_length(options.pixel_size, "pixel size")
        grid = Grid((rows, columns), size / 2, (rows - 0.5) * size, size, size)
    if array.dtype.kind in "iu" and options.scale is None:
        raise GustfrontError(
            "holds whole numbers, which may be codes",
            "give their factor with --scale, even if it is 1",
        )
    frames = []
    for place, (name, scale) in enumerate(zip(names, scales, strict=True)):
        if name != "_":
            quantity = get_quantity(name)
            factor = (
                scale * options.factor(quantity, quantity.unit, None) if len(names) == 1 else scale
            )
            period = options.period_of(quantity, quantity.unit, None) if len(names) == 1 else None
            load = partial(_read, path, len(names), place, quantity, factor)
            frames += [
                Frame(None, grid, quantity, partial(load, i), event=path.stem, period=period)
                for i in range(count)
            ]
    frames = [frame.using("unit") for frame in frames] if len(names) == 1 else frames
    return space_evenly(frames, None, options.interval)


def _by_variable(array: np.ndarray, count: int) -> np.ndarray:
    if array.ndim == 3 and count == 1 and array.dtype.kind in "fiu":
        return array[None]
    axes = [axis for axis in (0, 1, 3) if array.ndim == 4 and array.shape[axis] == count]
    if len(axes) != 1 or array.dtype.kind not in "fiu":
        raise GustfrontError(
            f"has shape {array.shape} of {array.dtype}, in which no single axis fits the {count} "
            "variables named",
            "it must be (time, y, x), with one more axis for several",
        )
    return np.moveaxis(array, axes[0], 0)


def _read(
    path: Path, count: int, place: int, quantity: Quantity, factor: float, index: int
) -> Field:
    plane = _by_variable(np.load(path, mmap_mode="r", allow_pickle=False), count)[place, index]
    return physical(plane, quantity, factor)


def physical(plane: np.ndarray, quantity: Quantity, factor: float) -> Field:
    """These sets store no echo as 0 dBZ."""
    field = to_physical(plane, quantity, factor)
    field[plane == 0] = quantity.nothing
    return field
