"""Drawing one field on one pair of axes: colours, unobserved areas, map lines and key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity
from gustfront.display.coastlines import on_grid

UNKNOWN = "#d4d4d4"
Classes = NDArray[np.uint8]
"""0 is unknown, 1 is nothing, and each class above is one of the quantity's levels."""

_MAX_SIDE = 1400
_MAP_LINES = {"states": ("0.45", 0.3), "countries": ("0.3", 0.5), "coast": ("0.15", 0.55)}


def colours(quantity: Quantity) -> ListedColormap:
    """Steps along a map of steadily changing lightness, which any colour vision can order."""
    ramp = mpl.colormaps[quantity.colormap](np.linspace(0.04, 1, len(quantity.levels)))
    return ListedColormap([mpl.colors.to_rgba(UNKNOWN), (1, 1, 1, 1), *ramp])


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
            self._graticule(axes)
            for kind, (shade, width) in _MAP_LINES.items():
                lines = LineCollection(on_grid(kind, self.grid), colors=shade, linewidths=width)
                axes.add_collection(lines, autolim=False)
        elif self.grid.unit == "m":
            for axis in (axes.xaxis, axes.yaxis):
                # Labels at the very ends would run into those of the next panel.
                low, high = self.extent[:2] if axis is axes.xaxis else self.extent[2:]
                ticks = np.array(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
                axis.set_ticks(ticks[abs(ticks - (low + high) / 2) < 0.46 * (high - low)])
                axis.set_major_formatter(lambda metres, _: f"{metres / 1000:g} km")
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:])

    def _graticule(self, axes: Axes) -> None:
        left, bottom, right, top = self.grid.bounds
        x, y = np.linspace(left, right, 60), np.linspace(bottom, top, 60)
        with np.errstate(invalid="ignore"):
            lon, lat = self.grid.lonlat(*np.meshgrid(x, y))
            lon = (lon - lon[30, 30] + 180) % 360 - 180 + lon[30, 30]  # no jump at the date line
        for values, edge, along, axis, signs in (
            (lon, lon[0], x, axes.xaxis, "EW"),
            (lat, lat[:, 0], y, axes.yaxis, "NS"),
        ):
            known = np.ma.masked_invalid(values)
            levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(known.min(), known.max())
            axes.contour(
                x, y, known, levels=levels, colors="#59595980", linewidths=0.4, linestyles="-"
            )
            ticks = {}
            for level in levels:
                for i in np.flatnonzero((edge[:-1] - level) * (edge[1:] - level) <= 0)[:1]:
                    share = (level - edge[i]) / (edge[i + 1] - edge[i])
                    degrees = round((level + 180) % 360 - 180, 6)
                    label = f"{abs(degrees):g}°{signs[int(degrees < 0)]}"
                    # At the very end, a label would run into the next panel's first.
                    if axis is axes.yaxis or i + share < 0.97 * len(along):
                        ticks[along[i] + share * (along[i + 1] - along[i])] = label
            axis.set_ticks(list(ticks), list(ticks.values()))


def add_key(figure: Figure, axes: Axes, quantity: Quantity) -> None:
    """The colour bar in `axes`, and beside it what grey means."""
    palette = ListedColormap(colours(quantity)(np.arange(1, len(quantity.levels) + 2)))
    norm = BoundaryNorm(quantity.levels, palette.N, extend="both")
    bar = figure.colorbar(
        ScalarMappable(norm, palette), cax=axes, orientation="horizontal", format="%g"
    )
    bar.set_ticks(quantity.levels)
    unit = f" ({quantity.unit_label})" if quantity.unit_label else ""
    bar.set_label(quantity.label + unit, fontsize=9, labelpad=2)
    axes.tick_params(labelsize=8, length=2)
    axes.legend(
        handles=[
            Patch(
                facecolor=UNKNOWN, edgecolor="0.3", linewidth=0.5, label="Not observed, or unknown"
            )
        ],
        loc="center left",
        bbox_to_anchor=(1.05, 0.5),
        frameon=False,
        fontsize=8,
    )
