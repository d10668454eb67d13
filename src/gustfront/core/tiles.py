"""Rectangles of a grid's pixels, and the tiles that a large grid is forecast and stored in."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from gustfront.core.arrays import Field

Region = tuple[slice, slice]
"""Rows and columns, each with a start and a stop."""

TILE_SIDE = 512
NATIONAL_PIXELS = 1_500_000
"""A grid of up to so many pixels is forecast in one piece."""


def whole(shape: Sequence[int]) -> Region:
    return slice(0, shape[0]), slice(0, shape[1])


def shape_of(region: Region) -> tuple[int, int]:
    rows, columns = region
    return rows.stop - rows.start, columns.stop - columns.start


def is_national(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= NATIONAL_PIXELS


def widened(region: Region, margins: Sequence[float], shape: Sequence[int]) -> Region:
    """With so many more rows and columns on each side, as far as a grid of `shape` has them."""
    rows, columns = (
        slice(math.floor(max(span.start - margin, 0)), math.ceil(min(span.stop + margin, side)))
        for span, margin, side in zip(region, margins, shape, strict=True)
    )
    return rows, columns


def within(region: Region, outer: Region) -> Region:
    """`region`, counted from the corner of `outer`."""
    rows, columns = (
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(region, outer, strict=True)
    )
    return rows, columns


def tile_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Of equal tiles, so that the last ones are not slivers."""
    height, width = (-(-side // -(-side // TILE_SIDE)) for side in shape)
    return height, width


def tiles_of(region: Region) -> list[Region]:
    rows, columns = (
        [slice(start, min(start + size, span.stop)) for start in range(span.start, span.stop, size)]
        for span, size in zip(region, tile_shape(shape_of(region)), strict=True)
    )
    return list(itertools.product(rows, columns))


@dataclass(frozen=True)
class Deflated:
    """Values as a NetCDF file stores a chunk, which is also how they travel from a cluster."""

    data: bytes
    shape: tuple[int, ...]

    @classmethod
    def of(cls, values: Field) -> "Deflated":
        return cls(isal_zlib.compress(np.ascontiguousarray(values, "<f4").data, 1), values.shape)

    def values(self) -> Field:
        data = isal_zlib.decompress(self.data, bufsize=4 * math.prod(self.shape))
        return np.frombuffer(data, "<f4").reshape(self.shape)


def inflated(values: Field | Deflated) -> Field:
    return values.values() if isinstance(values, Deflated) else values
