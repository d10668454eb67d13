"""Drawing one field on one pair of axes, with its coasts, borders and graticule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity
from gustfront.display.coastlines import on_grid
from gustfront.display.key import colours

Classes = NDArray[np.uint8]
"""0 is unknown, 1 is nothing, and each class above is one of the quantity's levels."""

_MAX_SIDE = 1400
_MAP_LINES = {"states": ("0.45", 0.3), "countries": ("0.3", 0.5), "coast": ("0.15", 0.55)}


def classify(field: Field, quantity: Quantity) -> Classes:
    """Colour classes, of a field shrunk to the size of a picture."""
    return classes_of(field, quantity.levels, shrinkage(field.shape))


def classes_of(field: Field, levels: Sequence[float], k: int) -> Classes:
    """The highest class in each block of k x k pixels, so that no core vanishes."""
    if k > 1:
        field = _highest_in_blocks(field, k)
    classes = (field > -np.inf).view(np.uint8)
    for level in levels:
        classes += (field >= np.float32(level)).view(np.uint8)
    return classes


def _highest_in_blocks(field: Field, k: int) -> Field:
    """It is -inf where a whole block is unknown. One pass reads the field, in its own order."""
    whole, width = len(field) // k, field.shape[1]
    rows = np.empty((-(-len(field) // k), width), np.float32)
    bands = field[: whole * k].reshape(whole, k, width)
    np.fmax.reduce(bands, axis=1, initial=-np.inf, out=rows[:whole])
    rows[whole:] = np.fmax.reduce(field[whole * k :], axis=0, initial=-np.inf)
    ahead = np.ones((1, k), np.uint8)
    widened = cv2.dilate(rows, ahead, anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(widened[:, ::k], np.float32)


def shrinkage(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape) / _MAX_SIDE)


@dataclass(frozen=True)
class View:
    """The part of a grid that is drawn: all that was ever known, and a margin."""

    grid: Grid
    rows: slice
    columns: slice

    @classmethod
    def around(cls, full: Grid, pictures: list[Classes]) -> "View":
        k = shrinkage(full.shape)
        known = np.logical_or.reduce([picture > 0 for picture in pictures])
        spans = []
        for axis in (1, 0):
            used = np.flatnonzero(known.any(axis) | ~known.any())
            margin = 2 + (used[-1] - used[0]) // 30
            spans.append(slice(max(used[0] - margin, 0), used[-1] + margin + 1))
        return cls(full.with_pixels(full.dy * k, full.dx * k).crop(*spans), *spans)

    @property
    def aspect(self) -> float:
        """Height over width, on the ground."""
        dy, dx = self.grid.spacing or (1.0, 1.0)
        return self.grid.shape[0] * dy / (self.grid.shape[1] * dx)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        left, bottom, right, top = self.grid.bounds
        return left, right, bottom, top

    def draw(self, axes: Axes, picture: Classes, quantity: Quantity) -> AxesImage:
        palette = colours(quantity)
        image = axes.imshow(
            picture[self.rows, self.columns],
            cmap=palette,
            vmin=-0.5,
            vmax=palette.N - 0.5,
            extent=self.extent,
            interpolation="nearest",
            interpolation_stage="data",
            aspect="auto",
        )
        self.frame(axes)
        return image

    def frame(self, axes: Axes) -> None:
        """Ticks, and a graticule, coasts and borders where the grid has a place on the Earth."""
        axes.tick_params(labelsize=8, length=2, colors="0.3")
        if self.grid.crs:
            lines, labels = _graticule(self.grid)
            axes.add_collection(LineCollection(lines, colors="#59595980", lw=0.4), autolim=False)
            for axis, own in zip((axes.xaxis, axes.yaxis), labels, strict=True):
                axis.set_major_locator(FixedLocator(list(own)))
                axis.set_major_formatter(FixedFormatter(list(own.values())))
            for kind, (shade, width) in _MAP_LINES.items():
                borders = LineCollection(on_grid(kind, self.grid), colors=shade, linewidths=width)
                axes.add_collection(borders, autolim=False)
        elif self.grid.unit == "m":
            for axis in (axes.xaxis, axes.yaxis):
                # Labels at the very ends would run into those of the next panel.
                low, high = self.extent[:2] if axis is axes.xaxis else self.extent[2:]
                ticks = np.array(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
                axis.set_ticks(ticks[abs(ticks - (low + high) / 2) < 0.46 * (high - low)])
                axis.set_major_formatter(lambda metres, _: f"{metres / 1000:g} km")
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:])


@lru_cache(maxsize=8)
def _graticule(grid: Grid) -> tuple[list[np.ndarray], list[dict[float, str]]]:
    """The meridians and parallels, and their labels by position along x and along y."""
    left, bottom, right, top = grid.bounds
    x, y = np.linspace(left, right, 60), np.linspace(bottom, top, 60)
    with np.errstate(invalid="ignore"):
        lon, lat = grid.lonlat(*np.meshgrid(x, y))
        lon = (lon - lon[30, 30] + 180) % 360 - 180 + lon[30, 30]  # no jump at the date line
    lines: list[Any] = []
    labels: list[dict[float, str]] = [{}, {}]
    for values, edge, along, ticks, signs in zip(
        (lon, lat), (lon[0], lat[:, 0]), (x, y), labels, ("EW", "NS"), strict=True
    ):
        known = np.ma.masked_invalid(values)
        contours = contour_generator(x, y, known)
        for level in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(known.min(), known.max()):
            lines += contours.lines(level)
            for i in np.flatnonzero((edge[:-1] - level) * (edge[1:] - level) <= 0)[:1]:
                share = (level - edge[i]) / (edge[i + 1] - edge[i])
                degrees = round((level + 180) % 360 - 180, 6)
                label = f"{abs(degrees):g}°{signs[int(degrees < 0)]}"
                # At the very end, a label would run into the next panel's first.
                if along is y or i + share < 0.97 * len(along):
                    ticks[along[i] + share * (along[i + 1] - along[i])] = label
    return lines, labels
