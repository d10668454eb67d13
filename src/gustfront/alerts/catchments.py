"""`catchments`: each area's rain in mm for each step, past and forecast, for a runoff model."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from gustfront.alerts.records import save_text
from gustfront.alerts.settings import read_areas
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import Site
from gustfront.core.arrays import Field, in_threads
from gustfront.core.cf.axes import QUANTILES
from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import ForecastStream
from gustfront.core.grid import Grid
from gustfront.core.observations import checked, on_forecast_grid, sources_of, step_of, times_of
from gustfront.core.times import (
    HOUR,
    JITTER,
    MAX_GAP,
    DurationLike,
    TimeLike,
    Times,
    parse_duration,
)
from gustfront.core.totals import ensemble_quantiles
from gustfront.core.windows import read_frame
from gustfront.io.atomic import PathLike, refuse_to_overwrite
from gustfront.io.guidance.opening import GuidanceLike
from gustfront.io.table_output import csv_text
from gustfront.models.accumulation import MEMBERS_FOR_TOTALS
from gustfront.models.feed.history import sound_frames
from gustfront.models.forecasting import start_forecast
from gustfront.models.gauges.adjust import adjust
from gustfront.models.gauges.opening import GaugesLike
from gustfront.models.registry import ModelLike
from gustfront.models.stream import ForecastOptions

_HOLE_WINDOW = 7
_MARGIN_PIXELS = 3
_MOST_ROWS = 20_000_000
_LEAD_IN = np.timedelta64(3, "h")
"""Read before the first row, so that its frames and its period of gauge readings are whole."""


def catchments(
    observations: xr.Dataset,
    sites: PathLike,
    model: ModelLike | None = None,
    *,
    at: TimeLike | None = None,
    lead: DurationLike | None = None,
    step: DurationLike | None = None,
    past: DurationLike = "24h",
    members: int | None = None,
    seed: int = 0,
    gauges: GaugesLike | None = None,
    guidance: GuidanceLike | None = None,
    guidance_delay: DurationLike | None = None,
    zr: tuple[float, float] | None = None,
    device: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each area and step, with its mean rain in mm: first observed, then forecast.

    The columns are `site`, `start`, `end`, `kind`, `expected`, the quantiles `q10`, `q50` and `q90`
    of the step, `total_q10` to `total_q90` of the sum since the forecast's start, and `member_0`
    and so on. An observed row has its value in every member, so each column is one whole series.
    What is not known is NaN, and so is
    rain that a faulty feed hid. The options that are not listed here are those of `forecast`.

    Args:
        sites: A shapefile, GeoPackage or any other list of sites. Rules are not needed.
        step: The length of each step. By default the input's.
        past: How far back the observed rows reach, if the input does.
        members: By default 24, from models that give members.
        gauges: They correct the observed rows too, with the readings up to the start.
        out: A CSV file to write the table to.
    """
    observations, areas = checked(observations), read_areas(sites)
    if out is not None:
        out = Path(out).expanduser()
        refuse_to_overwrite(out, [sites, *sources_of(observations)])
        if out.suffix.lower() != ".csv":
            raise GustfrontError(f"cannot write {out}", "give --out a name that ends in .csv")
    own = step_of(observations)
    if own is None:
        raise GustfrontError("the time step cannot be found from one frame", "give more frames")
    length, back = (
        own if step is None else parse_duration(step, "step"),
        parse_duration(past, "past"),
    )
    box = _box_around(areas, Grid.of(observations))
    options = ForecastOptions(at, lead, length, box, members=members or 0, seed=seed, totals=length)
    stream, inputs = start_forecast(
        observations,
        model,
        options,
        quantity="rain_rate",
        gauges=gauges,
        guidance=guidance,
        guidance_delay=guidance_delay,
        zr=zr,
        device=device,
    )
    pixels, start = SitePixels(areas, stream.grid), stream.reference_time
    if not pixels.on_grid.all():
        names = [area.name for area, on in zip(areas, pixels.on_grid, strict=True) if not on]
        log.warning("%d of the areas are outside the grid, such as %r", len(names), names[0])
    count = int(min(back, start - times_of(observations)[0] + own) // length)
    if (count + len(stream.lead_times)) * len(areas) > _MOST_ROWS:
        raise GustfrontError(
            f"the table would have more than {_MOST_ROWS:,} rows", "give a longer --step"
        )
    ends = start + length * np.arange(1 - count, len(stream.lead_times) + 1)
    rates = sound_frames(inputs.observed, start - back - _LEAD_IN, start)
    if inputs.stations is not None:
        rates = adjust(rates, inputs.stations.sel(time=slice(None, start)))
    fallen = _observed(rates, pixels, start - length * np.arange(count, -1, -1), own)
    columns = _columns(fallen, *_forecast(stream, pixels), members or MEMBERS_FOR_TOTALS)
    table = pd.DataFrame(
        {
            "site": np.repeat([area.name for area in areas], len(ends)),
            "start": pd.to_datetime(np.tile(ends - length, len(areas)), utc=True),
            "end": pd.to_datetime(np.tile(ends, len(areas)), utc=True),
            "kind": np.tile(np.where(ends <= start, "observed", "forecast"), len(areas)),
        }
        | {name: values.T.ravel().astype(float).round(4) for name, values in columns.items()}
    )
    if out is not None:
        iso = {name: table[name].dt.strftime("%Y-%m-%dT%H:%M:%SZ") for name in ("start", "end")}
        save_text(csv_text(table.assign(**iso)), out)
    return table


def _box_around(areas: Sequence[Site], grid: Grid) -> tuple[float, ...] | None:
    """Only the areas' part of a large grid is forecast."""
    if grid.crs is None or grid.resolution is None or not all(a.in_degrees for a in areas):
        return None
    west, south, east, north = shapely.total_bounds([area.geometry for area in areas])
    margin = _MARGIN_PIXELS * grid.resolution / 111_000
    wide = margin / max(np.cos(np.radians(max(abs(south), abs(north)))), 0.1)
    if east - west > 180:
        return None
    return west - wide, max(south - margin, -90), east + wide, min(north + margin, 90)


def _observed(rates: xr.Dataset, pixels: SitePixels, edges: Times, step: np.timedelta64) -> Field:
    """mm `(step, site)` between `edges`.

    A frame stands for the time since the one before. After a gap of more than `MAX_GAP` steps it
    stands for one step only, and the rest of the gap is unknown.
    """
    rates, times = on_forecast_grid(rates, pixels.grid), times_of(rates)
    lengths = np.diff(times, prepend=times[0] - step)
    starts = times - np.where(lengths / step > MAX_GAP + JITTER, step, lengths)
    used = np.flatnonzero((times > edges[0]) & (times <= edges[-1]))
    means = in_threads(lambda i: pixels.mean(_without_holes(read_frame(rates, i))), used.tolist())
    fallen = np.zeros((len(edges) - 1, len(pixels.on_grid)), np.float32)
    covered = np.zeros(len(fallen))
    for index, mean in zip(used, means, strict=True):
        hours = np.diff(edges.clip(starts[index], times[index])) / HOUR
        touched = np.flatnonzero(hours)
        fallen[touched] += np.outer(hours[touched], mean)
        covered += hours
    fallen[covered < (np.diff(edges) - step * JITTER) / HOUR] = np.nan
    return fallen


def _without_holes(frame: Field) -> Field:
    """Providers blank clutter, and a few such pixels would leave a small area without a value."""
    known = ~np.isnan(frame)
    if known.all():
        return frame
    total, share = (
        np.asarray(cv2.blur(layer.astype(np.float32), (_HOLE_WINDOW, _HOLE_WINDOW)))
        for layer in (np.where(known, frame, 0), known)
    )
    return np.where(~known & (share > 0.5), total.clip(min=0) / share.clip(min=0.5), frame)


def _forecast(stream: ForecastStream, pixels: SitePixels) -> tuple[Field, Field | None]:
    """The expected mm `(step, site)`, and each member's `(member, step, site)` if there are any."""
    expected, members = [], []
    for lead in stream.leads:
        (depth,) = lead.depths
        expected.append(pixels.mean(depth.expected))
        if depth.members is not None:
            members.append(pixels.mean(depth.members))
    return np.array(expected), np.stack(members, axis=1) if members else None


def _columns(fallen: Field, expected: Field, members: Field | None, shown: int) -> dict[str, Field]:
    """Each `(step, site)`, the observed steps first."""
    columns = {"expected": np.concatenate([fallen, expected])}
    if members is None:
        return columns
    for prefix, before, values in (
        ("q", fallen, members),
        ("total_q", np.full_like(fallen, np.nan), members.cumsum(axis=1)),
    ):
        for level, quantile in zip(QUANTILES, ensemble_quantiles(values, QUANTILES), strict=True):
            columns[f"{prefix}{100 * level:.0f}"] = np.concatenate([before, quantile])
    each = {f"member_{n}": np.concatenate([fallen, m]) for n, m in enumerate(members[:shown])}
    return columns | each
