"""The plume of one place: its past, its forecast with the spread, and its probabilities."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gustfront.alerts.sites.pixels import pixel_at
from gustfront.core.cf.axes import QUANTILES
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.forecasts import reference_time
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.readings import STATION, stations_of
from gustfront.core.totals import ensemble_quantiles
from gustfront.display.wind import in_unit

_FORECAST, _MEMBER = "#08519c", "#9ecae1"
_MOST_LINES = 50


def plume(
    forecast: xr.Dataset,
    site: str | Sequence[float],
    observed: xr.Dataset | None,
    heading: str,
    speed_unit: str | None = None,
) -> Figure:
    """`site` is a station's name, or a longitude and latitude. `observed` is on the same grid."""
    (quantity, factor), start = in_unit(quantity_of(forecast), speed_unit), reference_time(forecast)
    place, series = _at_station(forecast, site) if isinstance(site, str) else _at(forecast, site)
    series = {key: each if key == "probability" else each * factor for key, each in series.items()}
    has_chances = "probability" in series
    figure = Figure(figsize=(8, 5.6 if has_chances else 3.8), dpi=100, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots(1 + has_chances, sharex=True, squeeze=False)[:, 0]
    figure.suptitle(
        f"{place}\n{heading}", fontsize=11, weight="bold", linespacing=1.6, parse_math=False
    )
    times = times_of(forecast)
    _draw_forecast(axes[0], times, series)
    if observed is not None:
        span = times[-1] - start
        near = observed.sel(time=slice(start - span, times[-1]))
        when, values = _observed_at(near, site, quantity.name)
        axes[0].plot(when, values * factor, "k.-", linewidth=1, label="Observed")
    unit = f" ({quantity.unit_label})" if quantity.unit_label else ""
    axes[0].set_ylabel(quantity.label + unit)
    axes[0].set_ylim(bottom=max(quantity.nothing, 0))
    if has_chances:
        levels = forecast["threshold"].values
        shades = mpl.colormaps[quantity.colormap](np.linspace(0.25, 1, len(levels)))
        for level, chance, shade in zip(levels, series["probability"], shades, strict=True):
            label = f"{level * factor:.3g} {quantity.unit_label}".strip()
            axes[1].plot(times, 100 * chance, ".-", color=shade, label=label)
        axes[1].set(ylabel="Chance of reaching it (%)", ylim=(-2, 102))
    for each in axes:
        each.axvline(start, color="0.4", linewidth=0.8, linestyle=":")
        each.grid(alpha=0.3)
        each.legend(fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    axes[-1].set_xlabel("Time (UTC)")
    return figure


def _draw_forecast(axes: Axes, times: np.ndarray, series: dict[str, np.ndarray]) -> None:
    members, quantiles = series.get("members"), series.get("quantile")
    if members is not None:
        lines = axes.plot(times, members[:_MOST_LINES].T, color=_MEMBER, linewidth=0.6)
        lines[0].set_label("Members")
    if quantiles is None and members is not None:
        quantiles = ensemble_quantiles(members.clip(min=0), QUANTILES)
    if quantiles is not None:
        band: dict[str, Any] = {
            "color": _FORECAST,
            "alpha": 0.18,
            "linewidth": 0,
            "label": "10-90% range",
        }
        axes.fill_between(times, quantiles[0], quantiles[-1], **band)
    axes.plot(times, series["value"], ".-", color=_FORECAST, linewidth=2, label="Best estimate")


def _pixel(data: xr.Dataset, site: Sequence[float]) -> dict[str, int]:
    if len(site) != 2:
        raise GustfrontError(f"a site is a longitude and a latitude, not {tuple(site)}")
    grid, (east, north) = Grid.of(data), site
    if (pixel := pixel_at(grid, east, north, in_degrees=bool(grid.crs))) is None:
        raise GustfrontError(f"{tuple(site)} is off the grid", "give the longitude first")
    return {"y": pixel[0], "x": pixel[1]}


def _at(forecast: xr.Dataset, site: Sequence[float]) -> tuple[str, dict[str, np.ndarray]]:
    point = forecast.isel(_pixel(forecast, site))
    names = {
        "value": quantity_of(forecast).name,
        "members": "members",
        "probability": "probability",
    }
    east, north = site
    place = f"x {east:g}, y {north:g}"
    if "crs" in forecast.coords:
        place = f"{abs(north):g}°{'NS'[int(north < 0)]} {abs(east):g}°{'EW'[int(east < 0)]}"
    return place, {key: point[name].values for key, name in names.items() if name in point}


def _at_station(forecast: xr.Dataset, name: str) -> tuple[str, dict[str, np.ndarray]]:
    if "station_value" not in forecast:
        raise GustfrontError("the forecast has no stations", "give --site as longitude,latitude")
    known = list(map(str, forecast[STATION].values))
    if name not in known:
        raise GustfrontError(f"the forecast has no station {name!r}", suggest(name, known[:50]))
    own = forecast.isel({STATION: known.index(name)})
    keys = ("value", "members", "quantile", "probability")
    return name, {key: own[f"station_{key}"].values for key in keys if f"station_{key}" in own}


def _observed_at(
    observed: xr.Dataset, site: str | Sequence[float], name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Times and values. A station gives each report once, at the time when it was made."""
    if not isinstance(site, str):
        return times_of(observed), observed[name].isel(_pixel(observed, site)).values
    stations = stations_of(observed)
    if stations is None or site not in stations[STATION].values:
        raise GustfrontError(f"the observations have no station {site!r}")
    reports = stations[[name, "age"]].sel({STATION: site}).dropna("time")
    ages = (60 * reports["age"].values).round().astype("timedelta64[s]")
    return reports["time"].values - ages, reports[name].values
