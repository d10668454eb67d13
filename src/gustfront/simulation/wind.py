"""Simulated wind with its radar: outflow fronts that follow their storms' echoes after a delay.

Each cell's rain peaks first. About half an hour later its cold air reaches the ground and spreads
as a front, strongest ahead of the cell. So the radar knows of a gust before any station does.
"""

import cv2
import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.cf.variables import NOMINAL_TIME, SIMULATED
from gustfront.core.errors import GustfrontError
from gustfront.core.frame_times import NOMINAL_START
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations
from gustfront.core.quantities import reflectivity_from_rain
from gustfront.core.times import MINUTE, DurationLike, parse_duration

_MAX_SIZE, _MAX_FRAMES = 1024, 288
_PIXEL = 2.0
"""In km."""
_DELAY = 30.0
"""Minutes from a cell's heaviest rain to its strongest wind."""
_CELL_AREA = 330_000.0
"""Square km times minutes for each cell."""


def simulate_wind(
    *, frames: int = 60, size: int = 96, step: DurationLike = "6min", seed: int = 0
) -> xr.Dataset:
    """`wind_speed` and `reflectivity` on a square grid of 2 km pixels, with nominal times.

    The terrain is the same for every seed.
    """
    if not (16 <= size <= _MAX_SIZE and 1 <= frames <= _MAX_FRAMES and seed >= 0):
        raise GustfrontError(
            f"simulated wind takes a size of 16 to {_MAX_SIZE}, 1 to {_MAX_FRAMES} frames "
            "and a seed of 0 or more"
        )
    rng, interval = np.random.default_rng([seed, 1]), parse_duration(step, "step")
    minutes = float(interval / MINUTE)
    clock = np.arange(frames) * minutes
    # Places and velocities are complex numbers: east, and i times south.
    axis = (np.arange(size, dtype=np.float32) - size / 2) * _PIXEL
    places = axis + 1j * axis[:, None]
    steering = rng.uniform(0.35, 0.7) * np.exp(1j * rng.uniform(-0.9, 0.9))  # km a minute
    cells = _draw_cells(rng, size * _PIXEL, clock[-1], steering)
    exposure = np.exp(0.22 * _noise(np.random.default_rng(0), size, 2.5))
    breeze, period = rng.uniform(2.5, 5.5), rng.uniform(300, 700)
    phase, eddies = rng.uniform(0, 2 * np.pi), _noise(rng, size, 4)
    memory = np.exp(-minutes / 25)

    wind, rain = np.empty((2, frames, size, size), np.float32)
    for index, now in enumerate(clock):
        eddies = memory * eddies + np.sqrt(1 - memory**2) * _noise(rng, size, 4)
        bent = places + 2.0 * eddies * (1 + 1j)  # no real front is a circle
        echo, outflow = _storms(cells, bent, now, steering)
        background = breeze * (1 + 0.25 * np.sin(2 * np.pi * now / period + phase))
        velocity = background * steering / abs(steering) + outflow
        wind[index] = np.abs(velocity) * exposure * np.exp(0.08 * eddies)
        rain[index] = echo * np.exp(0.35 * _noise(rng, size, 1.2))
    echoes = reflectivity_from_rain(np.where(rain < 0.1, 0, rain)).clip(max=70)
    variables = {
        name: xr.Variable(("time", "y", "x"), values.round(1 + (name == "wind_speed")))
        for name, values in (("wind_speed", wind), ("reflectivity", echoes))
    }
    metres = _PIXEL * 1000
    grid = Grid((size, size), metres / 2, (size - 0.5) * metres, metres, metres)
    times = NOMINAL_START + interval * np.arange(frames)
    return make_observations(variables, times, grid, {NOMINAL_TIME: "true", SIMULATED: "true"})


def _noise(rng: np.random.Generator, size: int, pixels: float) -> Field:
    smooth = cv2.GaussianBlur(rng.standard_normal((size, size), np.float32), (0, 0), pixels)
    return np.asarray(smooth / smooth.std(), np.float32)


def _draw_cells(
    rng: np.random.Generator, side: float, span: float, steering: complex
) -> np.ndarray:
    """When and where each cell's rain peaks, how hard, its radius, and its outflow's delay."""
    reach, first, last = side / 2 + 70, -120.0, span + 40
    count = max(round((2 * reach) ** 2 * (last - first) / _CELL_AREA), 1)
    return np.rec.fromarrays(
        [
            rng.uniform(first, last, count),
            rng.uniform(-reach, reach, (count, 2)) @ np.array([1, 1j]) - 40 * steering,
            rng.lognormal(np.log(45), 0.5, count),
            rng.lognormal(np.log(6), 0.2, count),
            rng.normal(_DELAY, 5, count),
        ],
        dtype=[
            ("time", float),
            ("place", complex),
            *((n, float) for n in ("rain", "radius", "delay")),
        ],
    )


def _storms(
    cells: np.ndarray, places: np.ndarray, now: float, steering: complex
) -> tuple[np.ndarray, np.ndarray]:
    """Rain rate in mm/h, and the outflow's velocity in m/s."""
    rain, outflow = np.zeros(places.shape, np.float32), np.zeros(places.shape, np.complex64)
    for time, place, peak, radius, delay in cells[abs(now - cells["time"] - 35) < 110].tolist():
        age = now - time
        centre = place + steering * age
        rows, columns = (
            slice(*np.searchsorted(axis, [middle - 75, middle + 75]))
            for axis, middle in ((places[:, 0].imag, centre.imag), (places[0].real, centre.real))
        )
        offset = places[rows, columns] - centre
        distance = np.abs(offset) + 1e-3
        rain[rows, columns] += peak * np.exp(-0.5 * ((age / 18) ** 2 + (distance / radius) ** 2))
        after = age - delay
        strength = 3.6 * peak ** (1 / 3) * np.exp(-0.5 * (after / (10 if after < 0 else 35)) ** 2)
        front = 1.5 * radius + 0.25 * max(after + 15, 0)
        # A sharp edge ahead, and a slow easing behind it.
        profile = np.exp(-0.5 * ((distance - front) / np.where(distance > front, 2.5, 9.0)) ** 2)
        direction = 0.7 * offset / distance + 0.45 * steering / abs(steering)
        outflow[rows, columns] += strength * profile * direction
    return rain, outflow
