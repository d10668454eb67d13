"""Cells of 2 km, and local means of them at sizes up to 64 km that unobserved cells do not bias."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import cv2
import numpy as np

from gustfront.core.arrays import Field, in_threads
from gustfront.core.tiles import is_national

CELL_KM = 2.0
NODE = 8
"""Cells along the side of a node of the motion's lattice."""
LATTICE = 3
"""The level whose cells are nodes."""
_LEVELS = 6
_FILL = np.float32(1e-3)
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def resize(plane: Field, shape: Sequence[int]) -> Field:
    """To another number of pixels over the same ground."""
    if plane.shape[:2] == tuple(shape):
        return plane
    method = cv2.INTER_AREA if shape[0] < plane.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, (shape[1], shape[0]), interpolation=method), np.float32)


def blur(planes: Field, sigma: float) -> Field:
    """With nothing beyond the edge."""
    return np.asarray(cv2.GaussianBlur(planes, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT))


def local_mean(planes: Field, weight: Field, sigma: float) -> Field:
    """Of `(..., y, x)` planes, over about `sigma` pixels. Far from any weight, of a whole plane."""
    thinning = max(int(sigma / 2), 1)
    shape = [-(-side // thinning) for side in weight.shape]

    def total(plane: Field) -> Field:
        small = resize(plane, shape)
        return blur(small, sigma / thinning) + _FILL * np.float32(cv2.mean(small)[0])

    share, means = np.maximum(total(weight), np.float32(1e-12)), np.zeros(planes.shape, np.float32)
    for index in np.ndindex(planes.shape[:-2]):
        if planes[index].any():
            mean = np.divide(total(planes[index] * weight), share, dtype=np.float32)
            means[index] = resize(mean, weight.shape)
    return means


def shares_reaching(plane: Field, levels: Field, shape: Sequence[int]) -> Field:
    """`(level, y, x)`: how much of each pixel of a coarser grid reaches each ascending level."""
    if any(new > old for new, old in zip(shape, plane.shape, strict=True)):
        plane = resize(plane, np.maximum(shape, plane.shape).tolist())
    rows, columns = (
        (2 * np.arange(old) + 1) * new // (2 * old)
        for old, new in zip(plane.shape, shape, strict=True)
    )
    wet, size = np.flatnonzero(plane >= levels[0]), shape[0] * shape[1]
    classes = np.searchsorted(levels, plane.ravel()[wet], "right") - 1
    row = wet // plane.shape[1]
    places = classes * size + rows[row] * shape[1] + columns[wet - row * plane.shape[1]]
    counts = np.bincount(places, minlength=len(levels) * size).astype(np.float32)
    counts = counts.reshape(-1, *shape)
    for level in range(len(levels) - 1, 0, -1):
        counts[level - 1] += counts[level]
    counts /= np.outer(np.bincount(rows), np.bincount(columns)).astype(np.float32)
    return counts


def slopes(plane: Field) -> list[Field]:
    """The change from one cell to the next, eastward and southward."""
    return [np.asarray(cv2.Sobel(plane, -1, *order, scale=1 / 8)) for order in ((1, 0), (0, 1))]


def shifted(plane: Field, offsets: Field) -> Field:
    """The values at `(y, x, 2)` offsets, in the plane's own cells."""
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return np.asarray(cv2.remap(plane, offsets, None, flags, borderMode=cv2.BORDER_REPLICATE))


def to_cells(frame: Field, spacing: Sequence[float]) -> Field:
    """The mean of the observed pixels in each cell; NaN where few are. `spacing` is in km."""
    shape = tuple(
        NODE * max(round(side * km / (CELL_KM * NODE)), 1)
        for side, km in zip(frame.shape, spacing, strict=True)
    )
    unseen = np.isnan(frame)
    if frame.shape == shape or not unseen.any():
        return resize(frame, shape)
    share = resize(np.logical_not(unseen, out=unseen).astype(np.float32), shape)
    total = resize(_without_gaps(frame), shape)
    total /= np.where(share > 0.3, share, np.float32(np.nan))
    return total


def for_each(work: Callable[[_In], _Out], items: Iterable[_In], cells: Field) -> list[_Out]:
    """In threads, unless there are so many `cells` that each thread's planes would fill memory."""
    return in_threads(work, items) if is_national(cells.shape) else list(map(work, items))


class Pyramid:
    """Local means over the cells that one plane observes. Wider means fill the holes.

    Levels under `finest` are left out, since they are most of the work.
    """

    def __init__(self, plane: Field, finest: int = 0) -> None:
        seen = ~np.isnan(plane)
        self._has_gaps, self.shares = not seen.all(), _halvings(seen.astype(np.float32), finest)
        self.own = self.means(plane, finest)

    def means(self, plane: Field, finest: int = 0) -> dict[int, Field]:
        """By level, of a plane that is NaN in the same cells."""
        means = _halvings(_without_gaps(plane) if self._has_gaps else plane, finest)
        for level, mean in reversed(means.items()):
            if level + 1 in means:
                cv2.scaleAdd(resize(means[level + 1], mean.shape), float(_FILL), mean, mean)
            mean /= self.shares[level] + _FILL
        return means


def _without_gaps(plane: Field) -> Field:
    return np.asarray(cv2.patchNaNs(np.array(plane, np.float32, order="C"), 0))


def _halvings(plane: Field, finest: int) -> dict[int, Field]:
    levels = {}
    for level in range(_LEVELS):
        if level:
            plane = resize(plane, [-(-side // 2) for side in plane.shape])
        if level >= finest:
            smooth = cv2.GaussianBlur(plane, (5, 5), 0.8, borderType=cv2.BORDER_CONSTANT)
            levels[level] = np.asarray(smooth, np.float32)
    return levels
