"""`plot`: panels and animations of forecasts and observations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from gustfront.core.arrays import in_threads
from gustfront.core.cf.variables import NOMINAL_TIME, SIMULATED
from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import is_forecast, reference_time
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    checked,
    convert,
    marks_of,
    on_forecast_grid,
    quantity_of,
    sources_of,
    step_of,
    times_of,
    zr_of,
)
from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, format_time, match_times
from gustfront.display.animation import animate
from gustfront.display.canvas import View, classify
from gustfront.display.explanations import explanation, is_explained, low_confidence_points
from gustfront.display.panels import Panel, lay_out
from gustfront.display.plume import plume
from gustfront.display.variables import maps_of
from gustfront.display.wind import arrows_of, in_unit
from gustfront.io.atomic import PathLike, atomic_output, refuse_to_overwrite

_SUFFIXES = (".gif", ".png", ".pdf", ".svg", ".jpg")
_MAX_ANIMATED = 120
_NO_WIND = np.array([[1], [1], [np.nan], [np.nan]])
_Truth = tuple[xr.Dataset, list[int]]
"""Observations, and the index of their frame at each lead, or -1."""


def plot(
    data: xr.Dataset,
    out: PathLike | None = None,
    *,
    observed: xr.Dataset | None = None,
    variable: str | None = None,
    threshold: float | None = None,
    site: str | Sequence[float] | None = None,
    speed_unit: str | None = None,
) -> Figure:
    """Draw a forecast or observations, and save them if `out` is given.

    A .gif animates every time; .png, .pdf, .svg and .jpg show up to six as panels. With
    `observed`, what happened is shown beside a forecast, if any of its times are there. Without
    it, a still picture of an explained dust forecast shows the parts of its last lead.

    Args:
        variable: Another of a forecast's maps, such as "probability", "members" or "accumulation".
        threshold: Which of its probabilities to draw. By default the middle one.
        site: Draw one place's forecast against time: a longitude and latitude, or a station's name.
        speed_unit: For wind, the unit that is shown: "m/s", "km/h", "knots" or "mph".
    """
    data = data if isinstance(data, xr.Dataset) and is_forecast(data) else checked(data)
    variable = None if variable == quantity_of(data).name else variable
    _refuse_unused(data, observed=observed, variable=variable, threshold=threshold, site=site)
    scale = in_unit(quantity_of(data), speed_unit)[0]
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_picture_output(path, sources_of(data))
    animated = path is not None and path.suffix.lower() == ".gif"
    if site is not None:
        if animated:
            raise GustfrontError("the forecast for one site cannot be animated", "name a .png file")
        past = None if observed is None else _on_grid_of(data, observed)
        return _saved(plume(data, site, past, _heading(data), speed_unit), path)
    if variable is not None:
        return _plot_variable(data, variable, threshold, speed_unit, path, animated)
    truth = _observed_frames(data, observed) if observed is not None else None
    if is_explained(data) and truth is None and not animated:
        return _saved(explanation(data, _heading(data)), path)
    count = data["time"].size
    shown = min(count, _MAX_ANIMATED if animated else 6 if truth is None else 3)
    if animated and shown < count:
        log.warning("the animation shows %d of the %d times, evenly spaced", shown, count)
    # Forecasts end on round leads; observations show both ends.
    first = count / shown - 1 if is_forecast(data) else 0
    indices = np.linspace(first, count - 1, shown).round().astype(int)
    moments = in_threads(lambda index: _panels(data, truth, index), indices)
    if truth is not None:
        still = [list(row) for row in zip(*moments, strict=True)]
    else:
        still = [[moment[0] for moment in moments]]
    return _draw(data, scale, moments, still, path, animated)


def _refuse_unused(data: xr.Dataset, **options: object) -> None:
    given = [name for name, value in options.items() if value is not None]
    if given and not is_forecast(data):
        raise GustfrontError("these are observations, not a forecast", f"leave out --{given[0]}")
    if "threshold" in given and "variable" not in given:
        raise GustfrontError("only probabilities have a threshold", "give --variable=probability")
    if "variable" in given and "site" in given:
        raise GustfrontError(
            "the picture of a site already shows all its variables", "leave out --variable"
        )
    if "variable" in given and "observed" in given:
        raise GustfrontError(
            "observations can only be shown beside the forecast quantity", "leave out --observed"
        )


def _plot_variable(
    data: xr.Dataset,
    name: str,
    threshold: float | None,
    unit: str | None,
    path: Path | None,
    animated: bool,
) -> Figure:
    dims = data[name].dims if name in data else ()
    times = 1 if "member" in dims else 3 if "quantile" in dims else 6
    maps = maps_of(data, name, threshold, _MAX_ANIMATED if animated else times, unit)
    moments = [moment[:3] for moment in maps.moments] if animated else maps.moments
    still = moments if "quantile" in dims else [[panel for each in moments for panel in each]]
    return _draw(data, maps.scale, moments, still, path, animated)


def _draw(
    data: xr.Dataset,
    scale: Quantity,
    moments: list[list[Panel]],
    still: list[list[Panel]],
    path: Path | None,
    animated: bool,
) -> Figure:
    """`still` holds the rows of a still picture. A single row is wrapped."""
    view = View.around(Grid.of(data), [panel.picture for moment in moments for panel in moment])
    rows = [moments[0]] if animated else still
    if not animated and len(rows) == 1:
        count = len(rows[0])
        across = 2 if count == 4 or (view.aspect < 0.65 and count > 1) else 3
        rows = [still[0][start : start + across] for start in range(0, count, across)]
    figure, images = lay_out(_heading(data), scale, view, rows)
    if path is None or not animated:
        return _saved(figure, path)
    with atomic_output(path) as scratch:
        animate(figure, images, view, moments, scratch)
    return figure


def _saved(figure: Figure, path: Path | None) -> Figure:
    if path is not None:
        with atomic_output(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=130)
    return figure


def check_picture_output(path: Path, inputs: list[str]) -> None:
    refuse_to_overwrite(path, inputs)
    if path.suffix.lower() not in _SUFFIXES:
        raise GustfrontError(f"{path}: the name of a picture must end in {', '.join(_SUFFIXES)}")


def _on_grid_of(forecast: xr.Dataset, observed: xr.Dataset) -> xr.Dataset:
    observed = convert(checked(observed), quantity_of(forecast).name, zr_of(forecast))
    return on_forecast_grid(observed, Grid.of(forecast))


def _observed_frames(forecast: xr.Dataset, observed: xr.Dataset) -> _Truth | None:
    """None if no lead was observed."""
    observed = _on_grid_of(forecast, observed)
    indices = match_times(times_of(observed), times_of(forecast), step_of(observed))
    return None if (indices < 0).all() else (observed, indices.tolist())


def clock(time: np.datetime64) -> str:
    return f"{format_time(time)[:16].replace('T', ' ')} UTC"


def _panels(data: xr.Dataset, truth: _Truth | None, index: int) -> list[Panel]:
    quantity = quantity_of(data)
    valid = clock(times_of(data)[index])
    picture = classify(data.variables[quantity.name][index].values, quantity)
    if not is_forecast(data):
        return [Panel(valid, picture, arrows=arrows_of(data, index))]
    title = f"+{data['lead_time'].values[index] / MINUTE:g} min, valid {valid}"
    panels = [Panel(title, picture, low_confidence_points(data, index), arrows_of(data, index))]
    if truth is None:
        return panels
    observed, frame = truth[0], truth[1][index]
    if frame < 0:
        blank = None if (arrows := arrows_of(observed, 0)) is None else arrows * _NO_WIND
        return [*panels, Panel(f"No observation {valid}", np.zeros_like(picture), arrows=blank)]
    seen = classify(observed.variables[quantity.name][frame].values, quantity)
    return [*panels, Panel(f"Observed {valid}", seen, arrows=arrows_of(observed, frame))]


def _heading(data: xr.Dataset) -> str:
    heading = f"{quantity_of(data).label}, observed"
    if is_forecast(data):
        start = clock(reference_time(data))
        heading = f"Forecast by {data.attrs.get('model', 'an unnamed model')} from {start}"
    marks = marks_of(data)
    if SIMULATED in marks:
        return f"{heading} (simulated weather)"
    return f"{heading} (nominal times)" if NOMINAL_TIME in marks else heading
