"""Maps side by side on one figure."""

from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from gustfront.core.quantities import Quantity
from gustfront.display.canvas import Classes, View
from gustfront.display.explanations import DOTS, stipple
from gustfront.display.key import add_key, add_unknown, box_in
from gustfront.display.wind import draw_arrows


@dataclass(frozen=True)
class Panel:
    title: str
    picture: Classes
    dots: np.ndarray | None = None
    """x and y of the pixels of low confidence."""
    arrows: np.ndarray | None = None


def lay_out(
    heading: str, quantity: Quantity, view: View, rows: list[list[Panel]]
) -> tuple[Figure, list[AxesImage]]:
    """All lengths are in inches. Placing by hand is several times faster than a layout engine."""
    columns = len(rows[0])
    room = 3.4 if len(rows) * columns > 2 else 4.8 if columns == 2 else 6.0
    width = room * min(1.6, view.aspect**-0.5)
    height = min(width * view.aspect, 1.3 * room)
    width = height / view.aspect
    pitch_x, pitch_y = max(width, 3.0) + 0.2, height + 0.36
    left, bottom, top = 0.65, 1.05, 0.42
    size = max(left + columns * pitch_x, 6.8), bottom + len(rows) * pitch_y + top
    left += (size[0] - left - columns * pitch_x + pitch_x - 0.2 - width) / 2
    figure = Figure(figsize=size, dpi=100)
    FigureCanvasAgg(figure)

    def box(x: float, y: float, w: float, h: float) -> tuple[float, float, float, float]:
        return x / size[0], y / size[1], w / size[0], h / size[1]

    images = []
    for r, row in enumerate(rows):
        for c, panel in enumerate(row):
            y = bottom + (len(rows) - 1 - r) * pitch_y
            axes = figure.add_axes(box(left + c * pitch_x, y, width, height))
            images.append(view.draw(axes, panel.picture, quantity))
            if panel.dots is not None:
                stipple(axes, panel.dots)
            if panel.arrows is not None:
                draw_arrows(axes, panel.arrows)
            axes.set_title(panel.title, fontsize=10, y=1, pad=5)
            axes.yaxis.set_visible(c == 0)
            axes.xaxis.set_visible(r == len(rows) - 1)
    figure.suptitle(heading, y=1 - 0.12 / size[1], fontsize=11, weight="bold", parse_math=False)
    inches = figure.dpi_scale_trans
    add_key(figure, box_in(inches, size[0] / 2 - 2.9, 0.5, 3.8, 0.15), quantity)
    add_unknown(figure, box_in(inches, size[0] / 2 + 1.17, 0.535, 0.22, 0.08))
    if rows[0][0].dots is not None:
        figure.text(0.5 + 1.17 / size[0], 0.3 / size[1], DOTS, fontsize=8)
    return figure, images
