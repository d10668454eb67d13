"""Forecasts at random sites with what then happened, for training and testing warnings' chances."""

import math
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import shapely

import gustfront
from benchmarks.common import DATA
from gustfront.alerts.chances.totals import fallen
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.sampling.series import SiteSeries
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import Site
from gustfront.core.grid import Grid
from gustfront.core.observations import convert, step_of, times_of
from gustfront.core.roles import ForecastInputs
from gustfront.core.times import MINUTE
from gustfront.core.windows import read_frame
from gustfront.models.stream import ForecastOptions, stream_forecast

_FEWEST_FRAMES = 16
_SHORT = ("germany-2017", "germany-2021/radar.nc")
"""An hour each, which leaves 40 minutes to forecast."""


def _slovenia(first: str, last: str) -> list[str]:
    days = sorted(path.stem for path in (DATA / "rain/slovenia").glob("*.nc"))
    return [f"slovenia/{day}.nc" for day in days if first <= day[5:] <= last]


def _storms(*numbers: int) -> list[str]:
    return [f"us-storms/storm-{number}.nc" for number in numbers]


def files_of(side: str) -> list[str]:
    finland = ["finland/2016-09-28.nc", "finland/2017-05-09.nc"]
    return {
        "train": [*_storms(*range(6)), *finland, *_slovenia("07-01", "08-05")],
        "tune": [*_storms(6), *_slovenia("08-06", "08-11")],
        "test": [*_storms(7, 8, 9), "knmi-2010", *_slovenia("08-16", "08-31")],
        "finland": finland,
        "others": ["gothenburg/radar.nc", *_SHORT],
    }[side]


@dataclass(frozen=True)
class Event:
    """Rain rates, with no frame absent."""

    frames: np.ndarray
    km: float
    minutes: float


def events_in(name: str) -> Iterator[Event]:
    """The unbroken stretches of a file that are long enough for a case."""
    fewest = 12 if name in _SHORT else _FEWEST_FRAMES
    for observations in gustfront.open_archive(DATA / "rain" / name):
        if observations.sizes["time"] < fewest:
            continue
        rain = convert(observations, "rain_rate")
        if name.startswith("knmi"):
            rain = rain.isel(y=slice(200, 650), x=slice(140, 600))
        times, step = times_of(rain), step_of(rain)
        km = (Grid.of(rain).resolution or 1000) / 1000
        for part in np.split(
            np.arange(len(times)), np.flatnonzero(np.diff(times) > 1.2 * step) + 1
        ):
            if len(part) >= fewest:
                yield Event(np.stack([read_frame(rain, i) for i in part]), km, step / MINUTE)


@dataclass(frozen=True)
class Case:
    """`highest` and `mean` are observed, by `(frame, site)`. Frame `now` is the reference time."""

    source: str
    series: SiteSeries
    radii: np.ndarray
    highest: np.ndarray
    mean: np.ndarray
    now: int
    stride: int
    """Frames from one lead to the next. The frames between leads count as events too."""


@cache
def _sites(grid: Grid, count: int, mixed: bool) -> tuple[list[Site], np.ndarray, SitePixels]:
    """Points and 10 km circles, and if `mixed` also circles of 2 to 50 km."""
    rng, (left, bottom, right, top) = np.random.default_rng(0), grid.bounds
    radii = np.resize([0.0, 10.0, np.nan] if mixed else [0.0, 10.0], count)
    radii = np.where(np.isnan(radii), np.exp(rng.uniform(math.log(2), math.log(50), count)), radii)
    sites = []
    for metres in 1000 * radii:
        margin = max(metres, 10_000)
        point = shapely.Point(
            *rng.uniform((left + margin, bottom + margin), (right - margin, top - margin))
        )
        shape = shapely.MultiPolygon([point.buffer(metres, 9)]) if metres else point
        sites.append(Site(str(len(sites)), shape, (), in_degrees=False))
    return sites, radii, SitePixels(sites, grid)


def make_case(
    source: str, event: Event, now: int, leads: int, stride: int, sites: int, mixed: bool = False
) -> Case:
    step = np.timedelta64(round(60 * event.minutes) * stride, "s")
    past = event.frames[now % stride : now + 1 : stride][-4:]
    observations = gustfront.as_observations(
        past, quantity="rain_rate", step=step, resolution=1000 * event.km
    )
    options = ForecastOptions(lead=leads * step)
    stream = stream_forecast(ForecastInputs(observations), gustfront.load_model("drift"), options)
    listed, radii, pixels = _sites(stream.grid, sites, mixed)
    sampler = SiteSampler(stream, listed, pixels)
    deque(sampler.stream.leads, maxlen=0)
    first = max(now - 12, 0)
    frames = event.frames[first : now + leads * stride + 1]
    observed = pixels.highest(frames), pixels.mean(frames)
    return Case(source, sampler.series, radii, *observed, now - first, stride)


def cases_of(
    names: Sequence[str], make: Callable[[str], Iterator[Case]], cache: Path | None
) -> list[Case]:
    """Those of each file. A `cache` folder keeps them between runs."""
    cases = []
    for name in names:
        kept = cache and cache / f"{name.replace('/', '-')}.pickle"
        own = pickle.loads(kept.read_bytes()) if kept and kept.exists() else list(make(name))
        if kept and not kept.exists():
            cache.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(pickle.dumps(own))
        cases += own
    return cases


def plain_cases(name: str, sites: int, stride: int = 1, coarsen: int = 1) -> Iterator[Case]:
    """An hour's forecast from every 50th minute that has some rain."""
    for event in events_in(name):
        skip = stride if event.minutes == 5 else 1
        event = coarsened(event, coarsen) if event.km < 1.5 else event
        leads = min(round(60 / event.minutes / skip), len(event.frames) // skip - 4)
        # A large grid is mostly dry, and a small one has few places.
        count = {"gothenburg/radar.nc": 60}.get(name, 8000 if name in _SHORT else sites)
        for now in range(3 * skip, len(event.frames) - leads * skip, round(50 / event.minutes)):
            if np.mean(event.frames[now] >= 1) > 0.005:
                yield make_case(name.split("/")[0], event, now, leads, skip, count)


def coarsened(event: Event, factor: int) -> Event:
    if factor == 1:
        return event
    size = [side // factor for side in event.frames.shape[:0:-1]]
    whole = event.frames[:, : size[1] * factor, : size[0] * factor]
    frames = np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in whole])
    return Event(frames, event.km * factor, event.minutes)


def observed_totals(case: Case, period: np.timedelta64) -> tuple[np.ndarray, np.ndarray]:
    """`(time, site)`: the mm that had fallen at the reference time, and the mm in the end."""
    series = case.series
    step = (series.times[1] - series.times[0]) // case.stride
    times = series.times[0] + step * (np.arange(len(case.mean)) - case.now)
    past = dict(zip(times[: case.now + 1], case.mean, strict=False))
    before = fallen(past, series.times, period, case.mean.shape[1])[0]
    share = (times > series.times[0]) & (times <= series.times[:, None])
    share &= times > series.times[:, None] - period
    return before, before + share @ np.nan_to_num(case.mean) * (step / np.timedelta64(1, "h"))
