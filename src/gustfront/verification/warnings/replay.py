"""Replaying the warnings of each case, beside what then happened at the sites."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from gustfront.alerts.chances.thresholds import thresholds_for
from gustfront.alerts.evaluate import assess, evidence_by_group
from gustfront.alerts.publish import observed_rain
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.settings import load_settings
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import Site, rules_of
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Extra, ForecastStream, Lead
from gustfront.core.grid import Grid
from gustfront.core.observations import keep_decoded, quantity_of, times_of
from gustfront.core.quantities import Quantity
from gustfront.core.readings import DIRECTION, STATION, stations_of
from gustfront.core.times import JITTER, MINUTE
from gustfront.core.windows import read_frame
from gustfront.io.atomic import PathLike
from gustfront.verification.intervals import group_of, independent_units
from gustfront.verification.plan import LeadTimes, PlannedEvent
from gustfront.verification.warnings.scores import SUMS, WarningScores, case_sums, warning_scores

Forecaster = Callable[[xr.Dataset, np.datetime64, LeadTimes, tuple[float, ...]], ForecastStream]

_ENOUGH_OBSERVED = 0.75
"""The share of a window's frames that must show a site, for the case to count."""
_CACHE_PIXELS = 2**27


@dataclass(frozen=True)
class _Outcome:
    """By rule."""

    counted: np.ndarray
    """Whether the window was observed, and the rule was not met already."""
    minutes: np.ndarray
    """Until the event started. NaN if there was none."""


def sites_to_verify(
    path: PathLike | None, threshold: float | str | None, quantity: Quantity, other_truth: bool
) -> list[Site]:
    """Read before any forecast is made, so that a mistake in the list shows at once."""
    if path is None:
        if threshold is not None:
            raise GustfrontError(
                "there is a rule for warnings, but no sites", "give --sites, or use --thresholds"
            )
        return []
    if other_truth:
        raise GustfrontError(
            "warnings can only be scored against the input itself",
            "leave out --sites, or leave out --totals, --withhold and any separate stations",
        )
    if not (sites := load_settings(path, threshold).sites):
        raise GustfrontError(f"{path} lists no sites")
    rules_of(sites, quantity)
    return sites


def replay_warnings(
    sites: Sequence[Site],
    forecasters: Mapping[str, Forecaster],
    planned: Sequence[PlannedEvent],
    lead_times: LeadTimes,
) -> WarningScores:
    quantity = quantity_of(planned[0].observations)
    rules, thresholds = rules_of(sites, quantity), tuple(thresholds_for(sites, quantity, None))
    labels = [("points" if sites[each.site].is_point else "areas", each.text) for each in rules]
    kinds = {label: row for row, label in enumerate(dict.fromkeys(labels))}
    rows = np.array([kinds[label] for label in labels])
    events, units, _ = independent_units(planned, lead_times[-1], "pooled")
    groups = map(partial(group_of, units=max(units) + 1), units)
    sums: dict[int, np.ndarray] = defaultdict(
        lambda: np.zeros((len(forecasters), len(kinds), SUMS))
    )
    pixels: SitePixels | None = None
    for event in events:
        grid = Grid.of(event.observations)
        pixels = pixels if pixels and pixels.grid == grid else SitePixels(sites, grid)
        held = min(int(lead_times[-1] / event.step) + 8, _CACHE_PIXELS // int(np.prod(grid.shape)))
        observations = keep_decoded(event.observations, max(held, 1))
        rain: dict[np.datetime64, Field] = {}
        starts = np.array([case.time for case in event.cases])
        gaps = np.diff(starts, append=starts[-1] + lead_times[-1]) / MINUTE
        warned_for = np.zeros((len(forecasters), len(rules)))
        for time, gap in zip(starts, gaps, strict=True):
            truth = _sampled(
                _observed_stream(observations, time, lead_times[-1], event.step),
                sites,
                pixels,
                False,
            )
            rain = _rain_so_far(truth, observations, rain)
            outcome, group = _outcome(truth, rain), next(groups)
            for model, forecast in enumerate(forecasters.values()):
                sampler = _sampled(
                    forecast(observations, time, lead_times, thresholds), sites, pixels, True
                )
                said = assess(sampler, rain)
                # An event's notice is counted once, at the last case before it.
                notice = np.where(
                    outcome.minutes <= gap, warned_for[model] + outcome.minutes, np.nan
                )
                added = case_sums(said, ~np.isnan(outcome.minutes), notice)
                np.add.at(sums[group][model], rows[outcome.counted], added[outcome.counted])
                warned = np.array([each.status == "warning" for each in said])
                unbroken = warned & outcome.counted & (gap <= lead_times[-1] / MINUTE)
                warned_for[model] = np.where(unbroken, warned_for[model] + gap, 0)
    stacked = np.stack(list(sums.values()))
    if not stacked.any():
        raise GustfrontError(
            "no warning can be scored: in every case, each site was either not observed or already "
            "over its threshold",
            "check that the sites lie on the grid",
        )
    return warning_scores(stacked, list(forecasters), list(kinds))


def _sampled(
    stream: ForecastStream, sites: Sequence[Site], pixels: SitePixels, follow_motion: bool
) -> SiteSampler:
    sampler = SiteSampler(stream, sites, pixels, follow_motion=follow_motion, draw=False)
    deque(sampler.stream.leads, maxlen=0)
    return sampler


def _rain_so_far(
    truth: SiteSampler, observations: xr.Dataset, known: dict[np.datetime64, Field]
) -> dict[np.datetime64, Field]:
    times = times_of(observations)

    def frame(time: np.datetime64) -> Field:
        return read_frame(observations, int(np.searchsorted(times, time)))

    return observed_rain(truth, times, frame, known)


def _observed_stream(
    observations: xr.Dataset, time: np.datetime64, lead: np.timedelta64, step: np.timedelta64
) -> ForecastStream:
    """Every frame of the window, as a forecast that came true."""
    times, quantity = times_of(observations), quantity_of(observations)
    first = int(np.searchsorted(times, time))
    stop = int(np.searchsorted(times, time + lead + JITTER * step, "right"))
    stations = stations_of(observations.isel(time=slice(first, stop)))

    def at_stations(row: int) -> dict[str, Extra]:
        if stations is None:
            return {}
        coords = {name: stations.variables[name] for name in (STATION, "lon", "lat")}
        sources = {
            "station_reading": (quantity.name, 0),
            "station_age": ("age", 0),
            "station_reading_direction": (DIRECTION, 0),
            "station_value": (quantity.name, row),
            "station_direction": (DIRECTION, row),
        }
        return {
            name: Extra(stations[source].values[index], "", dims=(STATION,), coords=coords)
            for name, (source, index) in sources.items()
            if source in stations
        }

    def leads() -> Iterator[Lead]:
        present = {"present": Extra(read_frame(observations, first), "")}
        for index in range(first + 1, stop):
            yield Lead(read_frame(observations, index), extras=present | at_stations(index - first))

    lead_times = times[first + 1 : stop] - time
    return ForecastStream(quantity, Grid.of(observations), time, lead_times, (), leads())


def _outcome(truth: SiteSampler, rain: Mapping[np.datetime64, Field]) -> _Outcome:
    position = {rule: index for index, rule in enumerate(truth.rules)}
    counted, minutes = np.zeros(len(position), bool), np.full(len(position), np.nan)
    for rules, _, evidence in evidence_by_group(truth, rain, truth.times[0]):
        indices = [position[rule] for rule in rules]
        met = evidence.values >= np.array([rule.level for rule in rules], np.float32)
        seen = evidence.known[1:].sum(axis=0) >= max(_ENOUGH_OBSERVED * (len(met) - 1), 1)
        counted[indices] = seen & ~met[0]
        minutes[indices] = np.where(
            met.any(axis=0), truth.series.minutes[met.argmax(axis=0)], np.nan
        )
    return _Outcome(counted, minutes)
