"""The report's maps: where each model errs, and its worst case."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gustfront.core.times import MINUTE
from gustfront.display.canvas import View, classify
from gustfront.display.key import UNKNOWN, add_key, box_in
from gustfront.display.maps import clock
from gustfront.display.report.pictures import WIDTH, Picture
from gustfront.verification.examples import Example
from gustfront.verification.results import Scores


def _map_panel(view: View) -> tuple[Figure, Axes, tuple[float, float, float, float]]:
    """A figure, the axes of its map, and the bounds of its colour bar. Lengths are in inches."""
    height = min((WIDTH - 0.65) * view.aspect, 3.6)
    width, whole = height / view.aspect, height + 0.95
    figure = Figure(figsize=(WIDTH, whole))
    axes = figure.add_axes((0.55 / WIDTH, 0.88 / whole, width / WIDTH, height / whole))
    return figure, axes, (0.03, 0.42 / whole, 0.94, 0.11 / whole)


def error_maps(scores: Scores) -> Iterator[Picture]:
    if "maps" not in scores.diagnostics or not scores.diagnostics["maps"][0].any():
        return
    count, *sums = scores.diagnostics["maps"]
    view = View.around(scores.job.map_grid, [(count > 0).astype(np.uint8)])
    means = np.divide(sums, count, out=np.full((len(sums), *count.shape), np.nan), where=count > 0)
    for absolute in (0, 1):
        fields = means[absolute::2, view.rows, view.columns]
        # One scale for all models, which a few pixels must not stretch.
        if not (reach := np.nanpercentile(np.abs(fields), 99.5) or np.nanmax(np.abs(fields))):
            continue
        for model in scores.ranking:
            figure, axes, bounds = _map_panel(view)
            bar = figure.add_axes(bounds)
            image = axes.imshow(
                fields[scores.models.index(model)],
                cmap=mpl.colormaps["Purples" if absolute else "BrBG"].with_extremes(bad=UNKNOWN),
                vmin=0 if absolute else -reach,
                vmax=reach,
                extent=view.extent,
                interpolation="nearest",
                aspect="auto",
            )
            view.frame(axes)
            figure.colorbar(
                image,
                cax=bar,
                orientation="horizontal",
                label=scores.job.settings.quantity.unit_label,
                extend="max" if absolute else "both",
            )
            bar.locator_params(nbins=5)
            yield Picture.of(f"{model}: mean {'absolute ' * absolute}error", axes)


def example_heading(example: Example) -> str:
    skills = ", ".join(f"{model} (CSI-M {example.skills[model]:.2f})" for model in example.of)
    return f"{example.kind} case of {skills} at +{example.lead / MINUTE:g} min"


def example_maps(scores: Scores, example: Example) -> Iterator[Picture]:
    quantity, valid = scores.job.settings.quantity, clock(example.time + example.lead)
    when = f"{quantity.unit_label} up to" if scores.job.of_totals else "at"
    fields = {f"Observed {when} {valid}": example.observed} | {
        f"{model}: CSI-M {example.skills[model]:.2f}": field
        for model, field in example.fields.items()
    }
    classes = {caption: classify(field, quantity) for caption, field in fields.items()}
    view = View.around(example.grid, list(classes.values()))
    for caption, picture in classes.items():
        figure, axes, bounds = _map_panel(view)
        view.draw(axes, picture, quantity)
        # There is no room to say what grey means, so the page says it.
        add_key(figure, box_in(figure.transFigure, *bounds), quantity)
        yield Picture.of(caption, axes)
