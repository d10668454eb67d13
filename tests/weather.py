"""Weather with a known motion, and files to hold it."""

import numpy as np
import rasterio
import xarray as xr

import gustfront

START = np.datetime64("2024-06-01T12:00:00")
STEP = np.timedelta64(300, "s")
TINY = {
    "history": 3,
    "leads": 2,
    "network.width": 4,
    "crop": 32,
    "batch_size": 4,
    "steps_per_epoch": 3,
    "epochs": 2,
    "validation_windows": 2,
}


def showers(shape, steps, velocity=(0.0, 0.0), spin=0.0, seed=0):
    """Cells that move (east, south) pixels and turn `spin` radians about the centre each step."""
    rng = np.random.default_rng(seed)
    count = max(shape[0] * shape[1] // 220, 4)
    cells = rng.uniform(-0.75, 0.75, (count, 2)) * shape[::-1]
    radii, peaks = rng.uniform(2.5, 6, count), rng.lognormal(1.3, 0.6, count)
    x, y = (np.arange(side)[:, None] - (side - 1) / 2 for side in shape[::-1])
    frames = []
    for step in steps:
        cos, sin = np.cos(spin * step), np.sin(spin * step)
        centres = cells @ np.array([[cos, sin], [-sin, cos]]) + np.multiply(velocity, step)
        along, down = (
            np.exp(-0.5 * ((axis - c) / radii) ** 2)
            for axis, c in zip((x, y), centres.T, strict=True)
        )
        frames.append((down * peaks) @ along.T)
    return np.maximum(np.array(frames, np.float32) - 0.2, 0)


def observe(frames, **options):
    defaults = {"quantity": "rain_rate", "step": STEP, "first_time": START, "resolution": 1000.0}
    return gustfront.as_observations(frames, **defaults | options).load()


def storm(frames=8, shape=(48, 64), velocity=(2, 1), seed=0, **options):
    return observe(showers(shape, range(frames), velocity, seed=seed), **options)


def lonlat_dataset(values, start=START, name="precip", **attributes):
    """A CF dataset whose north-west pixel is at 5 E, 53 N, with pixels of 0.02 degrees."""
    frames, rows, columns = values.shape
    return xr.Dataset(
        {name: (("time", "lat", "lon"), values, attributes or {"units": "mm/h"})},
        {
            "time": (start + STEP * np.arange(frames)).astype("datetime64[ns]"),
            "lat": ("lat", 53 - 0.02 * np.arange(rows), {"units": "degrees_north"}),
            "lon": ("lon", 5 + 0.02 * np.arange(columns), {"units": "degrees_east"}),
        },
    )


def write_frames(folder, values, start=START):
    """A NetCDF file for each frame."""
    folder.mkdir(exist_ok=True)
    data = lonlat_dataset(values, start)
    paths = [folder / f"{str(time)[:16].replace(':', '')}.nc" for time in data["time"].values]
    for index, path in enumerate(paths):
        data.isel(time=[index]).to_netcdf(path)
    return paths


def write_tiff(path, values, tags=None, **profile):
    bands = values.reshape(-1, *values.shape[-2:])
    placed = {"crs": "EPSG:3067", "transform": rasterio.Affine(500, 0, 3e5, 0, -500, 7e6)}
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **placed | profile
    ) as raster:
        raster.write(bands)
        raster.update_tags(**(tags or {}))
    return path


def season(count):
    """Storms a month apart."""
    return [
        storm(seed=n, first_time=START + np.timedelta64(31 * n, "D")).assign_attrs(id=f"case-{n}")
        for n in range(count)
    ]
