"""Coarse planes over the whole ground, which are cut into tiles and enlarged to their pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.tiles import Region, is_national, shape_of, whole
from gustfront.models.drift.pyramid import resize


def source_of(region: Region, grid: Sequence[int], shape: Sequence[int]) -> Region:
    """The pixels of a plane of `shape` that a region of another grid is interpolated from."""
    rows, columns = (
        slice(
            max(math.floor((span.start + 0.5) * own / side - 0.5), 0),
            min(math.floor((span.stop - 0.5) * own / side - 0.5) + 2, own),
        )
        for span, side, own in zip(region, grid, shape, strict=True)
    )
    return rows, columns


def enlarge(
    plane: Field, kept: Region, shape: Sequence[int], region: Region, grid: Sequence[int]
) -> Field:
    """A region of `resize(whole_plane, grid)`, from the part `kept` of a plane of `shape`."""
    if kept == whole(shape) and (is_national(grid) or region == whole(grid)):
        return resize(plane, grid)[region]
    (down, top), (across, left) = (
        (own / side, (span.start + 0.5) * own / side - 0.5 - part.start)
        for span, side, own, part in zip(region, grid, shape, kept, strict=True)
    )
    matrix = np.array([[across, 0, left], [0, down, top]])
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, shape_of(region)[::-1]
    return np.asarray(cv2.warpAffine(plane, matrix, size, None, flags, cv2.BORDER_REPLICATE))


@dataclass(frozen=True)
class Planes:
    values: Field
    """`(plane, y, x)`."""
    kept: Region
    shape: tuple[int, ...]
    """Of a whole plane. `values` are its part `kept`."""

    @classmethod
    def of(cls, values: Field) -> "Planes":
        return cls(values, whole(values.shape[1:]), values.shape[1:])

    def __len__(self) -> int:
        return len(self.values)

    def cut(self, region: Region, grid: Sequence[int]) -> "Planes":
        """Of whole planes, what `on` needs for a region."""
        kept = source_of(region, grid, self.shape)
        return Planes(self.values[:, *kept], kept, self.shape)

    def plane(self, index: int) -> Field:
        return self.values[index]

    def on(self, region: Region, grid: Sequence[int]) -> Iterator[Field]:
        """Each plane on a region of a grid. It may be a view of `values`."""
        for index in range(len(self)):
            yield enlarge(self.plane(index), self.kept, self.shape, region, grid)


@dataclass(frozen=True)
class DetailedPlanes(Planes):
    """Rough planes, with finer values at some points. Most of a continent is dry."""

    rough: Planes
    points: NDArray[np.intp]
    """Ascending flat indices in `kept`. `values` are `(plane, point)`."""

    def cut(self, region: Region, grid: Sequence[int]) -> "DetailedPlanes":
        rows, columns = kept = source_of(region, grid, self.shape)
        starts = np.arange(rows.start, rows.stop) * self.shape[1] + columns.start
        width = columns.stop - columns.start
        first, last = (np.searchsorted(self.points, each) for each in (starts, starts + width))
        row = np.repeat(np.arange(len(starts)), last - first)
        chosen = np.arange(len(row)) + (last - np.cumsum(last - first))[row]
        points = self.points[chosen] - starts[row] + row * width
        rough = self.rough.cut(kept, self.shape)
        return replace(
            self, values=self.values.take(chosen, 1), kept=kept, rough=rough, points=points
        )

    def plane(self, index: int) -> Field:
        rough = self.rough
        plane = enlarge(rough.values[index], rough.kept, rough.shape, self.kept, self.shape)
        if np.may_share_memory(plane, rough.values) or not plane.flags.c_contiguous:
            plane = plane.copy()
        plane.ravel()[self.points] = self.values[index]
        return plane
