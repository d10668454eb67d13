"""Simulated guidance: a day's later radar frames, spoilt in the ways in which models go wrong."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial

import cv2
import numpy as np

from benchmarks.blending.days import GRID, STEP, Day
from gustfront.core.guidance import GuidanceRun, Series
from gustfront.core.times import MINUTE
from gustfront.models.drift.blending.placing import on_cells
from gustfront.models.drift.pyramid import resize
from gustfront.models.drift.signal import RAIN
from gustfront.motion import estimate_motion


@dataclass(frozen=True)
class Quality:
    km: float = 3.0
    interval: int = 60
    """Minutes between frames."""
    means: bool = False
    """Whether each frame is the mean of its interval, as from totals."""
    age: int = 180
    """Minutes from the start of the run to that of the forecast."""
    shift: float = 0.0
    """In km, in a random direction."""
    lag: int = 0
    """Minutes by which the run's rain is late."""
    gain: float = 1.0
    errors: float = 0.0
    """The size of the errors that change with place and time, and so cannot be corrected.

    At 1, systems are 20 km out and cells 8 km more, the shift drifts by 4 km an hour, strengths
    are out by a factor of two, and a quarter of the area has another day's rain.
    """
    fitted_minutes: float = 0.0
    """With radar assimilation: the lead at which those errors have grown to half their size."""
    spread: float = 0.0
    """In km. The rain is widened by this much, as in a model that rains too often."""
    another_day: bool = False
    dry_edges: bool = False
    """Whether what is shifted in from off the grid is called dry, and not unknown."""


QUALITIES = {
    "right": Quality(),
    "displaced": Quality(shift=30, lag=30),
    "imperfect": Quality(shift=15, lag=20, gain=1.4, errors=1.0),
    "coarse totals": Quality(km=12, means=True, age=300, shift=15, gain=0.7, errors=1.0),
    "too wet": Quality(shift=15, lag=20, gain=2, errors=1.5, spread=9),
    "another day": Quality(another_day=True),
}


def random_quality(rng: np.random.Generator) -> Quality:
    """Most are as wrong as real models are. A few are nearly right, and a few useless."""
    km = rng.choice([1, 2, 3, 5, 12, 25], p=[0.1, 0.15, 0.4, 0.12, 0.15, 0.08])
    interval = int(rng.choice([5, 15, 60, 180], p=[0.1, 0.2, 0.65, 0.05]))
    quality = Quality(
        km,
        interval,
        means=interval >= 60 and rng.random() < 0.3,
        age=int(rng.choice([60, 120, 180, 300, 480]) + 5 * rng.integers(12)),
        shift=rng.uniform(0, 50) * (rng.random() < 0.7),
        lag=int(5 * rng.integers(-10, 11) * (rng.random() < 0.6)),
        gain=math.exp(rng.normal(0, 0.4) * (rng.random() < 0.7)),
        dry_edges=rng.random() < 0.4,
    )
    kind = rng.choice(5, p=[0.1, 0.14, 0.4, 0.14, 0.22])
    errors = rng.uniform(0.2, 2.4)
    if kind >= 2 and rng.random() < 0.45:
        quality = replace(quality, spread=rng.uniform(2, 12), gain=quality.gain * rng.uniform(1, 2))
    return [
        replace(quality, shift=0, lag=0),
        quality,
        replace(quality, errors=errors),
        replace(
            quality,
            shift=0,
            lag=0,
            age=60 + quality.age % 60,
            errors=errors + 0.4,
            fitted_minutes=rng.uniform(60, 200),
        ),
        replace(quality, another_day=True),
    ][kind]


def simulate(
    quality: Quality, day: Day, other: Day, time: np.datetime64, rng: np.random.Generator
) -> GuidanceRun:
    """A run that reaches seven hours past `time`. It lacks the frames that the radar lacks."""
    issued = time - quality.age * MINUTE
    shape = [round(side / quality.km) for side in GRID.shape]
    grid = replace(GRID.with_pixels(*(1000 * np.divide(GRID.shape, shape))), shape=tuple(shape))
    span = max((other.times[-1] - other.times[0]) // STEP - 120, 1)
    elsewhen = other.times[0] + STEP * rng.integers(span) - (time - 180 * MINUTE)
    heading, drift = rng.uniform(0, 2 * math.pi), rng.normal(0, 2.8, 2)
    shift = quality.shift * np.array([math.cos(heading), math.sin(heading)])
    noises = [_Noise(km, hours, rng) for km, hours in [(120, 6)] * 3 + [(25, 1.5)] * 2 + [(50, 2)]]

    def seen(source: Day, moment: np.datetime64) -> np.ndarray:
        count = 6 if quality.means else 1
        moments = moment - (
            quality.interval * (np.arange(count) + 0.5) / 6 * quality.means * MINUTE
        )
        frames = [source.rain(int(abs(source.times - each).argmin())) for each in moments]
        return np.nan_to_num(on_cells(np.mean(frames, 0), shape))

    def frame(moment: np.datetime64) -> np.ndarray:
        if quality.another_day:
            rain = seen(other, moment + elsewhen)
            return _widened(rain * quality.gain, quality) if quality.spread else rain
        lead = (moment - issued) / MINUTE
        size = quality.errors * (lead + 1e-3) / (lead + 1e-3 + quality.fitted_minutes)
        east, south, swap, fine_east, fine_south, strength = (n.at(lead, shape) for n in noises)
        way = np.dstack([14 * east + 6 * fine_east, 14 * south + 6 * fine_south])
        way = (shift + size * (way + drift * lead / 60)) / quality.km
        flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
        edge = {"borderValue": 0 if quality.dry_edges or size else math.nan}
        rain = seen(day, moment - quality.lag * MINUTE)
        rain = cv2.remap(rain, way.astype(np.float32), None, flags, **edge) if way.any() else rain
        if size:
            swapped = 1 / (1 + np.exp(4 * (0.67 / size**1.5 - swap).clip(-9, 9)))
            rain = rain + swapped * (seen(other, moment + elsewhen) - rain)
        rain = _widened(rain, quality)
        return (rain * quality.gain * np.exp(0.7 * size * strength - 0.25 * size**2)).astype(
            np.float32
        )

    interval = quality.interval * MINUTE
    times = np.arange(issued + interval, time + 421 * MINUTE, interval)
    if not quality.another_day:
        times = times[[day.index(each - quality.lag * MINUTE, 10) >= 0 for each in times]]
    loaders = tuple(cache(partial(frame, each)) for each in times)
    series = Series(times, times - interval * quality.means, loaders)
    return GuidanceRun({RAIN.name: (series,)} if len(times) else {}, grid, issued, time)


def _widened(rain: np.ndarray, quality: Quality) -> np.ndarray:
    if not (side := round(quality.spread / quality.km)):
        return rain
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * side + 1,) * 2)
    return np.maximum(rain, cv2.blur(cv2.dilate(np.nan_to_num(rain), disc), disc.shape) / 2)


def extrapolated(day: Day, time: np.datetime64, age: int) -> GuidanceRun:
    """A provider's nowcast, which matches the radar well and knows nothing that it does not."""
    last = int(np.searchsorted(day.times, time - age * MINUTE, "right")) - 1
    frames, issued = [day.rain(index) for index in range(last - 2, last + 1)], day.times[last]
    motion = estimate_motion(frames, (issued - day.times[last - 2 : last + 1]) / STEP, RAIN, 1000)
    leads = np.arange(1, 37)
    loaders = tuple(lambda n=n: next(motion.advect(frames[-1], [n])) for n in leads)
    times = issued + STEP * leads
    return GuidanceRun({RAIN.name: (Series(times, times, loaders),)}, GRID, issued, time)


class _Noise:
    """Smooth and normal. It turns into another pattern in about so many hours."""

    def __init__(self, km: float, hours: float, rng: np.random.Generator) -> None:
        shape = [math.ceil(side / km) + 1 for side in GRID.shape]
        self.patterns = 1.4 * rng.standard_normal((int(18 / hours) + 2, *shape), np.float32)
        self.minutes = 60 * hours

    def at(self, minutes: float, shape: list[int]) -> np.ndarray:
        index, turn = divmod(minutes / self.minutes, 1)
        first, second = self.patterns[int(index) : int(index) + 2]
        return resize(
            math.cos(turn * math.pi / 2) * first + math.sin(turn * math.pi / 2) * second, shape
        )
