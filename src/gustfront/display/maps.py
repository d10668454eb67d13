"""`plot`: panels and animations of forecasts and observations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import Image

from gustfront.core.arrays import in_threads
from gustfront.core.cf import NOMINAL_TIME, SIMULATED
from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import is_forecast, reference_time
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    checked,
    convert,
    marks_of,
    quantity_of,
    sources_of,
    step_of,
    times_of,
    zr_of,
)
from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, format_time, match_times
from gustfront.display.canvas import Classes, View, add_key, classify
from gustfront.display.explanations import DOTS, doubtful_points, explanation, is_explained, stipple
from gustfront.io.atomic import PathLike, atomic_output, refuse_to_overwrite

_SUFFIXES = (".gif", ".png", ".pdf", ".svg", ".jpg")
_MAX_ANIMATED = 120
_FRAME_MS, _LAST_FRAME_MS = 220, 1200


@dataclass(frozen=True)
class Panel:
    title: str
    picture: Classes
    dots: np.ndarray | None = None
    """x and y of the pixels of low confidence."""


def plot(
    data: xr.Dataset, out: PathLike | None = None, *, observed: xr.Dataset | None = None
) -> Figure:
    """Draw a forecast or observations, and save them if `out` is given.

    A .gif animates every time; .png, .pdf, .svg and .jpg show up to six as panels. With
    `observed`, what happened is shown beside a forecast, if any of its times are there. Without
    it, a still picture of an explained dust forecast shows the parts of its last lead.
    """
    data = data if isinstance(data, xr.Dataset) and is_forecast(data) else checked(data)
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_picture_output(path, sources_of(data))
    animated = path is not None and path.suffix.lower() == ".gif"
    truth = _what_happened(data, observed) if observed is not None and is_forecast(data) else None
    if is_explained(data) and truth is None and not animated:
        return _saved(explanation(data, _heading(data)), path)
    count = data["time"].size
    shown = min(count, _MAX_ANIMATED if animated else 6 if truth is None else 4)
    if animated and shown < count:
        log.warning("animating %d of the %d times, evenly spaced", shown, count)
    # Forecasts end on round leads; observations show both ends.
    first = count / shown - 1 if is_forecast(data) else 0
    indices = np.linspace(first, count - 1, shown).round().astype(int)
    moments = in_threads(lambda index: _panels(data, truth, index), indices)
    view = View.around(Grid.of(data), [panel.picture for moment in moments for panel in moment])

    if animated:
        rows = [moments[0]]
    elif truth is not None:
        rows = [list(row) for row in zip(*moments, strict=True)]
    else:
        across = 2 if shown == 4 or (view.aspect < 0.65 and shown > 1) else 3
        rows = [
            [m[0] for m in moments[start : start + across]] for start in range(0, shown, across)
        ]
    figure, images = lay_out(_heading(data), quantity_of(data), view, rows)
    if path is None or not animated:
        return _saved(figure, path)
    with atomic_output(path) as scratch:
        _animate(figure, images, view, moments, scratch)
    return figure


def _saved(figure: Figure, path: Path | None) -> Figure:
    if path is not None:
        with atomic_output(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=130)
    return figure


def check_picture_output(path: Path, inputs: list[str]) -> None:
    refuse_to_overwrite(path, inputs)
    if path.suffix.lower() not in _SUFFIXES:
        raise GustfrontError(f"{path}: a picture's name ends in {', '.join(_SUFFIXES)}")


def _what_happened(forecast: xr.Dataset, observed: xr.Dataset) -> list[xr.Variable | None] | None:
    """The observed frame for each lead, still lazy; None if there is not one."""
    name = quantity_of(forecast).name
    observed = convert(checked(observed), name, zr_of(forecast))
    region = Grid.of(observed).find(Grid.of(forecast))
    if region is None:
        raise GustfrontError("the observations are not on the forecast's grid")
    observed = observed.isel(y=region[0], x=region[1])
    indices = match_times(times_of(observed), times_of(forecast), step_of(observed))
    if (indices < 0).all():
        return None
    return [observed.variables[name][index] if index >= 0 else None for index in indices]


def clock(time: np.datetime64) -> str:
    return f"{format_time(time).replace('T', ' ')} UTC"


def _panels(data: xr.Dataset, truth: list[xr.Variable | None] | None, index: int) -> list[Panel]:
    quantity = quantity_of(data)
    valid = clock(times_of(data)[index])
    picture = classify(data.variables[quantity.name][index].values, quantity)
    if not is_forecast(data):
        return [Panel(valid, picture)]
    title = f"+{data['lead_time'].values[index] / MINUTE:g} min, valid {valid}"
    panels = [Panel(title, picture, doubtful_points(data, index))]
    if truth is not None:
        frame = truth[index]
        seen = np.zeros_like(picture) if frame is None else classify(frame.values, quantity)
        panels.append(Panel(f"{'No observation' if frame is None else 'Observed'} {valid}", seen))
    return panels


def _heading(data: xr.Dataset) -> str:
    heading = f"{quantity_of(data).label}, observed"
    if is_forecast(data):
        start = clock(reference_time(data))
        heading = f"Forecast by {data.attrs.get('model', 'an unnamed model')} from {start}"
    marks = marks_of(data)
    if SIMULATED in marks:
        return f"{heading} (simulated weather)"
    return f"{heading} (nominal times)" if NOMINAL_TIME in marks else heading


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
            axes.set_title(panel.title, fontsize=10, y=1, pad=5)
            axes.tick_params(labelleft=c == 0, labelbottom=r == len(rows) - 1)
    figure.suptitle(heading, y=1 - 0.12 / size[1], fontsize=11, weight="bold", parse_math=False)
    add_key(figure, figure.add_axes(box(size[0] / 2 - 2.9, 0.5, 3.8, 0.15)), quantity)
    if rows[0][0].dots is not None:
        figure.text(0.5 + 1.17 / size[0], 0.3 / size[1], DOTS, fontsize=8)
    return figure, images


def _animate(
    figure: Figure, images: list[AxesImage], view: View, moments: list[list[Panel]], path: Path
) -> None:
    """Axes and key are drawn once; each frame repaints only the maps and their titles."""
    canvas = FigureCanvasAgg(figure)
    for image in images:
        image.axes.title.set_text("")
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    palette = _palette(images[0])
    frames = []
    for moment in moments:
        canvas.restore_region(background)
        for image, panel in zip(images, moment, strict=True):
            axes = image.axes
            image.set_data(panel.picture[view.rows, view.columns])
            axes.title.set_text(panel.title)
            if panel.dots is not None:
                axes.collections[-1].set_offsets(panel.dots)
            for artist in (image, *axes.collections, *axes.spines.values(), axes.title):
                axes.draw_artist(artist)
        rgb = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(rgb.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(
        path,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=0,
        optimize=False,
    )


def _palette(image: AxesImage) -> Image.Image:
    """One palette for all frames, so that colours hold still: the classes, shaded, and greys."""
    classes = image.cmap(np.arange(image.cmap.N))[:, :3]
    greys = np.repeat(np.linspace(0, 0.94, 16)[:, None], 3, axis=1)
    entries = np.vstack([classes, classes[2:] * 0.85 + 0.05, greys])
    palette = Image.new("P", (1, 1))
    palette.putpalette((entries * 255).astype(np.uint8).tobytes())
    return palette
