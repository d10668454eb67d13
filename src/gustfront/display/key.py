"""The colours of the classes, and the key that explains them."""

from itertools import pairwise

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Transform, offset_copy

from gustfront.core.quantities import Quantity

UNKNOWN = "#d4d4d4"
_TIP = 0.045
"""The share of the bar that each of its pointed ends takes."""


def colours(quantity: Quantity) -> ListedColormap:
    """The lightness changes steadily, so that readers with any colour vision can order them."""
    ramp = mpl.colormaps[quantity.colormap](np.linspace(0.04, 1, len(quantity.levels)))
    return ListedColormap([mpl.colors.to_rgba(UNKNOWN), (1, 1, 1, 1), *ramp])


def add_key(figure: Figure, place: Transform, quantity: Quantity) -> None:
    """A colour bar, in the box that `place` makes of the unit square.

    It is drawn directly, because Matplotlib's colour bar takes longer than a whole map.
    """
    edges = np.linspace(_TIP, 1 - _TIP, len(quantity.levels))
    boxes = [[(a, 0), (b, 0), (b, 1), (a, 1)] for a, b in pairwise(edges)]
    low, high = ([(x, 0), (end, 0.5), (x, 1)] for x, end in ((edges[0], 0), (edges[-1], 1)))
    fills = colours(quantity)(np.arange(1, len(edges) + 2))
    figure.add_artist(
        PolyCollection([low, *boxes, high], facecolors=fills, antialiaseds=False, transform=place)
    )
    lines = [[*low, *high[::-1], low[0]], *([(x, 0), (x, -0.2)] for x in edges)]
    figure.add_artist(LineCollection(lines, colors="black", linewidths=0.8, transform=place))

    def write(x: float, text: str, points_down: float, size: int) -> None:
        below = offset_copy(place, figure, y=-points_down, units="points")
        figure.text(x, 0, text, transform=below, ha="center", va="baseline", fontsize=size)

    for x, level in zip(edges, quantity.levels, strict=True):
        write(x, f"{level:g}", 11.5, 8)
    write(0.5, quantity.label + f" ({quantity.unit_label})" * bool(quantity.unit_label), 23, 9)


def add_unknown(figure: Figure, place: Transform) -> None:
    """A grey patch in the box that `place` makes of the unit square, and what it means."""
    figure.add_artist(Rectangle((0, 0), 1, 1, fc=UNKNOWN, ec="0.3", lw=0.5, transform=place))
    figure.text(1.4, 0.45, "Not observed, or unknown", transform=place, va="center", fontsize=8)


def box_in(outer: Transform, *bounds: float) -> Transform:
    """The place of a box, from its left, bottom, width and height in the units of `outer`."""
    return mpl.transforms.BboxTransformTo(mpl.transforms.Bbox.from_bounds(*bounds)) + outer
