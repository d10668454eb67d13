"""Hourly totals at each gauge, analysed from the radar and all the other gauges."""

import logging
import time

import numpy as np

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, step_of
from gustfront.core.windows import Window
from gustfront.io.stations.geometry import pixels_of
from gustfront.models.gauges.adjust import periods_of
from gustfront.models.gauges.analysis import fit
from gustfront.models.gauges.correction import correct_window
from gustfront.models.gauges.totals import compare, frames_in

SETS = {
    "germany-2021": ("gauges.csv", {"timezone": "UTC", "period": "1h"}),
    "gothenburg": ("gauges.nc", {}),
}


def left_out(observations, gauges) -> np.ndarray:
    """Rows of the gauge's mm, the radar's and the analysis's. Each has a fit of its own."""
    step, totals = step_of(observations), []
    rows, columns, _ = pixels_of(Grid.of(observations), gauges["lon"], gauges["lat"])
    for period in dict.fromkeys(periods_of(observations, gauges, step, "1h")):
        if (compared := compare(frames_in(observations, period), gauges, period, step)) is None:
            continue
        radar, pairs = compared
        raw = pairs.terms["total"]
        for index in np.flatnonzero(~np.isnan(pairs.mm + raw)):
            fitted = fit(pairs[np.arange(len(raw)) != index])
            pixel = (slice(at[index], at[index] + 1) for at in (rows, columns))
            mm = raw[index] if fitted is None else fitted.analysis(radar, *pixel).item()
            totals.append((pairs.mm[index], raw[index], mm))
    return np.array(totals)


def an_hour_later(observations, gauges) -> np.ndarray:
    """As `left_out`, with the radar times the factor that a forecast had as the hour began."""
    step, grid, totals = step_of(observations), Grid.of(observations), []
    rows, columns, _ = pixels_of(grid, gauges["lon"], gauges["lat"])
    for period in dict.fromkeys(periods_of(observations, gauges, step, "1h")):
        if (compared := compare(frames_in(observations, period), gauges, period, step)) is None:
            continue
        radar, pairs = compared
        start, raw = np.array([period.end - period.length]), pairs.terms["total"]
        window = Window.of(quantity_of(observations), [radar.terms["total"]], start, step, grid)
        for index in np.flatnonzero(~np.isnan(pairs.mm + raw)):
            mm = raw[index]
            if mm > 0:
                corrected, _ = correct_window(window, observations, gauges.drop_isel(station=index))
                mm = corrected.frames[0][rows[index], columns[index]]
            totals.append((pairs.mm[index], raw[index], mm))
    return np.array(totals)


def scores(totals: np.ndarray) -> dict[str, str]:
    gauge, *estimates = totals.T
    raw, adjusted = (np.sqrt(np.mean((each - gauge) ** 2)) for each in estimates)
    return {
        "Gauge-hours": str(len(gauge)),
        "Radar RMSE": f"{raw:.3f}",
        "Adjusted RMSE": f"{adjusted:.3f}",
        "Lower by": f"{1 - adjusted / raw:.1%}",
        "Volume": " to ".join(f"{each.sum() / gauge.sum():.2f}" for each in estimates),
    }


if __name__ == "__main__":
    logging.disable()
    table = []
    for name, (file, options) in SETS.items():
        radar = gustfront.open(DATA / "rain" / name / "radar.nc").load()
        gauges = gustfront.open_stations(DATA / "rain" / name / file, **options)
        start = time.process_time()
        gustfront.adjust(radar, gauges).load()
        seconds = {"CPU s to adjust": f"{time.process_time() - start:.1f}"}
        table.append({"Set": name, **scores(left_out(radar, gauges)), **seconds})
        if gauges.sizes["time"] > 1:
            table.append({"Set": f"{name}, the hour after", **scores(an_hour_later(radar, gauges))})
    print_table(table)
