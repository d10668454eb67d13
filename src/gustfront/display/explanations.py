"""Pictures of why a dust forecast says what it does, and of where it is least sure."""

import math

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of
from gustfront.core.times import MINUTE
from gustfront.display.canvas import View, classify, shrinkage
from gustfront.display.key import UNKNOWN, add_key, add_unknown, box_in
from gustfront.models.learned.specs.dust_parts import PART_LABELS, PHYSICS_LABELS

DOTS = "Dots: estimated, low confidence"
_MOST_DOTS = 64
_ACROSS = 4
_CHANGES = PART_LABELS.keys() - {"background"}
_SIGNED = {*_CHANGES, "threshold_margin"}


def is_explained(forecast: xr.Dataset) -> bool:
    return set(PART_LABELS) <= set(forecast.data_vars)


def low_confidence_points(data: xr.Dataset, index: int) -> np.ndarray | None:
    """`(point, 2)`: x and y of the pixels of low confidence, thinned to what a picture can show."""
    if "low_confidence" not in data:
        return None
    grid = Grid.of(data)
    every = math.ceil(max(grid.shape) / _MOST_DOTS)
    rows, columns = np.nonzero(
        data.variables["low_confidence"][index].values[::every, ::every] > 0.5
    )
    return np.column_stack([grid.x[columns * every], grid.y[rows * every]])


def stipple(axes: Axes, points: np.ndarray) -> PathCollection:
    return axes.scatter(points[:, 0], points[:, 1], s=1.6, color="#1c2530", linewidths=0)


def explanation(forecast: xr.Dataset, heading: str) -> Figure:
    """The last lead, the parts that add up to it, and the physics channels."""
    quantity, grid = quantity_of(forecast), Grid.of(forecast)
    picture = classify(forecast.variables[quantity.name][-1].values, quantity)
    view, every = View.around(grid, [picture]), shrinkage(grid.shape)
    physics = [name for name in PHYSICS_LABELS if name in forecast]
    rows, height = 2 + len(physics) // _ACROSS, float(np.clip(3 * view.aspect, 1.2, 4)) + 0.4
    figure = Figure(figsize=(15.5, rows * height + 0.5), dpi=100, layout="constrained")
    FigureCanvasAgg(figure)
    panels = figure.subplots(rows, _ACROSS, sharex=True, sharey=True).ravel()
    figure.suptitle(heading, fontsize=11, weight="bold", parse_math=False)

    view.draw(panels[0], picture, quantity)
    if (dots := low_confidence_points(forecast, -1)) is not None:
        stipple(panels[0], dots)
    minutes = forecast["lead_time"].values[-1] / MINUTE
    panels[0].set_title(f"+{minutes:g} min: the sum of the next six maps", fontsize=10)
    key = panels[7]
    key.set_axis_off()
    add_key(figure, box_in(key.transAxes, 0.05, 0.8, 0.9, 0.09), quantity)
    add_unknown(figure, box_in(key.transAxes, 0.05, 0.32, 0.06, 0.05))
    key.text(0.05, 0.15, DOTS, fontsize=8, transform=key.transAxes)

    layers = {
        name: forecast.variables[name][-1].values[::every, ::every][view.rows, view.columns]
        for name in (*_CHANGES, *physics)
    }
    tops = {name: np.percentile(np.nan_to_num(abs(v)), 99.8) for name, v in layers.items()}
    tops |= dict.fromkeys(_CHANGES, max(tops[name] for name in _CHANGES))  # so that they compare
    for axes, name in zip([*panels[1:7], *panels[8:]], [*PART_LABELS, *physics], strict=True):
        label, unit = (PART_LABELS | PHYSICS_LABELS)[name]
        axes.set_title(label if unit == "1" else f"{label} ({unit})", fontsize=10)
        if name == "background":
            view.draw(axes, classify(forecast.variables[name][-1].values, quantity), quantity)
            continue
        top, colours = float(tops[name]) or 1.0, "RdBu_r" if name in _SIGNED else "viridis"
        image = axes.imshow(
            layers[name],
            cmap=mpl.colormaps[colours].with_extremes(bad=UNKNOWN),
            vmin=-top if name in _SIGNED else 0,
            vmax=top,
            extent=view.extent,
            interpolation="nearest",
            aspect="auto",
        )
        view.frame(axes)
        figure.colorbar(image, ax=axes, pad=0.02).ax.tick_params(labelsize=8)
    return figure
