"""A forecast for other programs: the sites' time series as CSV, and the fields as GeoTIFF."""

import csv
import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.alerts.records import iso, number
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.core.arrays import THREADS
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.times import MINUTE
from gustfront.io.atomic import atomic_output
from gustfront.io.table_output import as_text


def series_csv(sampler: SiteSampler) -> str:
    """A row for each site and lead. What is not known is empty."""
    stream, name = sampler.stream, sampler.stream.quantity.name
    series = sampler.series
    highest, mean = series.field.highest[1:], series.field.mean[1:]
    chances = None if series.probability is None else series.probability.highest[1:]
    levels = () if chances is None else stream.thresholds
    file = io.StringIO()
    table = csv.writer(file)
    table.writerow(
        ["site", "time", "lead_minutes", name, f"{name}_mean", "unit"]
        + [f"probability_{level:g}" for level in levels]
    )
    times = [(iso(t), f"{(t - stream.reference_time) / MINUTE:g}") for t in sampler.times[1:]]
    for index, site in enumerate(sampler.sites):
        for lead, when in enumerate(times):
            values = map(number, (highest[lead, index], mean[lead, index]))
            odds = () if chances is None else map(number, chances[lead, :, index])
            table.writerow([as_text(site.name), *when, *values, stream.quantity.unit_label, *odds])
    return file.getvalue()


def tiff_names(stream: ForecastStream) -> list[str]:
    return [f"{stream.quantity.name}.tif", *(f"probability_{t:g}.tif" for t in stream.thresholds)]


def into_tiffs(stream: ForecastStream, folder: Path) -> ForecastStream:
    """Each lead is written as a band when it is read. The field and each threshold have a file."""
    return replace(stream, leads=_written(stream, folder))


def _written(stream: ForecastStream, folder: Path) -> Iterator[Lead]:
    import rasterio

    grid = stream.grid
    left, _, _, top = grid.bounds
    profile: dict[str, Any] = {
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": len(stream.lead_times),
        "dtype": "float32",
        "nodata": np.nan,
        "crs": grid.crs,
        "transform": rasterio.Affine(grid.dx, 0, left, 0, -grid.dy, top),
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": THREADS,
        "tiled": True,
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    with ExitStack() as stack:
        rasters: list[Any] = []
        for name in tiff_names(stream):
            scratch = stack.enter_context(atomic_output(folder / name))
            raster = stack.enter_context(rasterio.open(scratch, "w", "GTiff", **profile))
            raster.update_tags(forecast_reference_time=iso(stream.reference_time))
            raster.descriptions = [iso(stream.reference_time + lead) for lead in stream.lead_times]
            raster.units = ["1" if rasters else stream.quantity.unit] * raster.count
            rasters.append(raster)
        for band, lead in enumerate(stream.leads, start=1):
            planes = lead.field, *(() if lead.probability is None else lead.probability)
            for raster, plane in zip(rasters, planes, strict=True):
                raster.write(plane, band)
            yield lead
