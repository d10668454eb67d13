"""Maps of a forecast's other variables: probabilities, members, totals and their quantiles."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.observations import quantity_of
from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, format_time, to_seconds
from gustfront.core.totals import DEPTH_LEVELS
from gustfront.display.canvas import classify
from gustfront.display.panels import Panel
from gustfront.display.wind import in_unit

_PERCENT_LEVELS = (5.0, 10.0, 20.0, 30.0, 50.0, 70.0, 90.0)
_MOST_MEMBERS = 6


@dataclass(frozen=True)
class Maps:
    scale: Quantity
    """Gives the colours and the key."""
    moments: list[list[Panel]]
    """For each time, its members or quantiles side by side."""


def maps_of(
    forecast: xr.Dataset,
    name: str,
    threshold: float | None,
    times: int,
    speed_unit: str | None = None,
) -> Maps:
    """The variable at up to `times` of its times, evenly spaced and ending on the last."""
    on_grid = [str(each) for each in forecast.data_vars if forecast[each].dims[-2:] == ("y", "x")]
    if name not in on_grid:
        raise GustfrontError(f"the forecast has no map of {name!r}", suggest(name, on_grid))
    variable, scale, factor = _at_threshold(forecast, forecast[name], threshold, speed_unit)
    along = next((dim for dim in ("lead_time", "period") if dim in variable.dims), None)
    beside = next((dim for dim in ("member", "quantile") if dim in variable.dims), None)
    count = variable.sizes[along] if along else 1
    shown = min(count, times)
    moments = []
    for index in np.linspace(count / shown - 1, count - 1, shown).round().astype(int):
        moment = variable.isel({along: index}) if along else variable
        when = _when(forecast, along, index)
        panels = {when: moment}
        if beside:
            parts = [moment.isel({beside: i}) for i in range(moment.sizes[beside])[:_MOST_MEMBERS]]
            panels = {", ".join(filter(None, [_which(p, beside), when])): p for p in parts}
        moments.append([Panel(t, classify(p.values * factor, scale)) for t, p in panels.items()])
    return Maps(scale, moments)


def _at_threshold(
    forecast: xr.Dataset, variable: xr.DataArray, threshold: float | None, speed_unit: str | None
) -> tuple[xr.DataArray, Quantity, float]:
    """The variable with no threshold axis, its colour scale, and what multiplies it into that."""
    quantity, factor = in_unit(quantity_of(forecast), speed_unit)
    unit = str(variable.attrs.get("units", ""))
    label = str(variable.attrs.get("long_name", variable.name))
    dim = next((dim for dim in ("threshold", "total") if dim in variable.dims), None)
    if dim is not None:
        levels = variable[dim].values
        wanted = levels[(len(levels) - 1) // 2] if threshold is None else threshold
        if not (found := np.isclose(levels, wanted)).any():
            held = ", ".join(f"{level:g}" for level in levels)
            raise GustfrontError(
                f"the forecast has no probability of {wanted:g}", f"choose --threshold from {held}"
            )
        amount = f"{wanted * factor:.3g} {'mm' if dim == 'total' else quantity.unit_label}".strip()
        chance = replace(
            quantity,
            label=f"Chance of {amount} or more",
            unit_label="%",
            levels=_PERCENT_LEVELS,
            colormap="PuBu",
        )
        return variable.isel({dim: found.argmax()}), chance, 100.0
    if threshold is not None:
        raise GustfrontError(f"{variable.name} has no thresholds", "leave out --threshold")
    if unit == "mm":
        return variable, replace(quantity, label=label, unit_label="mm", levels=DEPTH_LEVELS), 1.0
    if unit == quantity.unit and quantity.unit != "1":
        return variable, replace(quantity, label=label), factor
    own = {"label": label, "unit_label": "" if unit == "1" else unit}
    last = variable.isel(dict.fromkeys(variable.dims[:-2], -1)).values
    return variable, replace(quantity, levels=_even_levels(last), **own), 1.0  # type: ignore[arg-type]


def _even_levels(field: Field) -> tuple[float, ...]:
    from matplotlib.ticker import MaxNLocator

    known = np.append(field[~np.isnan(field)], 0.0)
    low, high = known.min(), known.max()
    return tuple(MaxNLocator(8).tick_values(low, high if high > low else 1.0)[1:])


def _when(forecast: xr.Dataset, along: str | None, index: int) -> str:
    if along == "period":
        start, end = (format_time(t) for t in to_seconds(forecast["period_bounds"].values[index]))
        return f"{start[11:]} to {end[11:]} UTC"
    return f"+{forecast['lead_time'].values[index] / MINUTE:g} min" if along else ""


def _which(part: xr.DataArray, beside: str) -> str:
    value = part[beside].item()
    return f"Member {value}" if beside == "member" else f"{value:.0%} quantile"
