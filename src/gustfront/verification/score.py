"""`score`: compare existing forecasts from any source with observations."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.archive import Archive, ArchiveLike, as_archive
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.observations import quantity_of, times_of
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.core.readings import STATION
from gustfront.core.times import format_duration, match_times
from gustfront.core.windows import history_indices, read_frame
from gustfront.io.forecasts.reading import StoredForecast
from gustfront.io.opening import open_archive
from gustfront.io.paths import Inputs, find_files, looks_like_data
from gustfront.io.stations.formats.aeronet import is_aeronet
from gustfront.io.stations.opening import open_stations
from gustfront.models.baselines import persisted
from gustfront.verification.evaluation import evaluate, make_settings
from gustfront.verification.matching.forecasts import by_model
from gustfront.verification.matching.observations import any_step, match_observations
from gustfront.verification.matching.references import (
    Schedule,
    at_sites,
    is_own_product,
    other_product,
)
from gustfront.verification.plan import Case, ForecastSource, LeadTimes, PlannedEvent
from gustfront.verification.results import Scores
from gustfront.verification.wording import counted, with_interval


def score(
    forecasts: Any,
    observed: ArchiveLike | Inputs,
    *,
    thresholds: Iterable[float] | None = None,
    scales: Iterable[int] | None = None,
    average: str = "pooled",
    skip: Iterable[str] = (),
    scheduler: str | None = None,
    **reading: Any,
) -> Scores:
    """Score forecasts on the cases and leads that all models share, beside persistence.

    `forecasts` is a forecast, a file, folder or glob, a list of these, or a mapping from model
    names to them. Plain arrays go through `as_forecast`. The options are those of `verify`.

    `observed` may be files, with `open`'s options in `reading`. For AOD it may also be another
    product, on any grid, or AERONET's sites.
    """
    models = by_model(forecasts)
    stored = [forecast for cases in models.values() for forecast in cases.values()]
    first, notes = stored[0], []
    for other in stored:
        if (other.quantity, other.zr) != (first.quantity, first.zr):
            raise GustfrontError(
                f"mismatched units: {first.label} is {first.quantity.name} and {other.label} is "
                f"{other.quantity.name}" + (" by another Z-R relation" * (other.zr != first.zr))
            )
    if thresholds is None:
        thresholds = next((forecast.thresholds for forecast in stored if forecast.thresholds), None)
    settings = make_settings(first.quantity, thresholds, scales, skip, average)
    for forecast in stored:
        if forecast.thresholds and not (
            forecast.members or forecast.has_probabilities(settings.thresholds)
        ):
            raise GustfrontError(
                f"{forecast.label} has probabilities only for {forecast.thresholds}",
                "choose --thresholds from that list",
            )
    starts = sorted(set.intersection(*map(set, models.values())))
    if not starts:
        raise GustfrontError(f"mismatched times: {' and '.join(models)} share no reference time")
    lead_times = reduce(
        np.intersect1d, (m[start].lead_times for m in models.values() for start in starts)
    )
    lead_times = np.unique(lead_times[lead_times > np.timedelta64(0)])
    if not len(lead_times):
        raise GustfrontError("mismatched times: the forecasts share no lead time")
    if unshared := len(stored) - len(starts) * len(models):
        notes.append(
            f"Left out {counted(unshared, 'forecast')} from times that not every model has."
        )
    if any(len(forecast.lead_times) > len(lead_times) for forecast in stored):
        notes.append(f"Scored only {counted(len(lead_times), 'lead')} that every forecast has.")

    truth, kind = _open_observed(observed, reading, first.quantity), "own"
    grid, schedule = first.grid, Schedule(starts, lead_times)
    within = f"within {format_duration(schedule.reach)} of each valid time"
    if isinstance(truth, xr.Dataset):
        if first.quantity.name not in truth:
            raise GustfrontError(
                f"mismatched units: {first.label} is {first.quantity.name}, "
                f"not {_held_at_stations(truth)}"
            )
        if scales is not None:
            raise GustfrontError("there is no FSS at single sites", "leave out --scales")
        truth, kind = as_archive(at_sites(truth, first.quantity, grid, schedule)), "sites"
        settings = replace(settings, families=frozenset())
        notes.append(f"Scored at sun photometers, against their mean AOD at 550 nm {within}.")
    elif first.quantity.hazard == "dust" and not is_own_product(truth, grid, schedule):
        truth, kind = as_archive(other_product(truth, first.quantity, grid, schedule)), "product"
        notes.append(f"Scored against the maps {within}, averaged onto the forecasts' grid.")
    placed = match_observations(
        [[cases[start] for cases in models.values()] for start in starts], truth, lead_times
    )
    if unobserved := len(starts) - sum(len(cases) for _, cases in placed):
        notes.append(
            f"Left out {counted(unobserved, 'case')} with no observation at any valid time."
        )
    baseline = "persistence" not in models and kind == "own"
    if baseline and not all(_has_starts(event, cases) for event, cases in placed):
        baseline = False
        notes.append("Persistence is left out, since not every reference time was observed.")
    planned = [_plan(event, cases, baseline) for event, cases in placed]
    scores = evaluate(
        ["persistence"] * baseline + list(models),
        planned,
        lead_times,
        settings,
        probabilistic=any(forecast.members or forecast.thresholds for forecast in stored),
        ensemble=any(forecast.members for forecast in stored),
        notes=notes,
        scheduler=scheduler,
        at_stations=kind == "sites",
    )
    if kind == "product" and "overlap" in settings.families:
        scores.notes.extend(_overlap_note(scores, model) for model in scores.models)
    return scores


def _open_observed(
    observed: Any, reading: dict[str, Any], wanted: Quantity
) -> Archive | xr.Dataset:
    """An archive of maps, or the readings of sun photometers."""
    first = observed[0] if isinstance(observed, list | tuple) and observed else observed
    if not isinstance(first, str | os.PathLike):
        _refuse_reading(reading, "the observations are already open")
        at_stations = isinstance(observed, xr.Dataset) and _held_at_stations(observed)
        return observed if at_stations else as_archive(observed)
    files = find_files(observed)
    sites = [path for path in files if not looks_like_data(path) and is_aeronet(path)]
    if sites and not any(path.is_dir() or looks_like_data(path) for path in files):
        _refuse_reading(reading, "AERONET files need no reading options")
        return open_stations(sites, **reading)
    archive = open_archive(observed, **reading)
    # A table of stations may hold both mean wind and gusts, and opens as the first of them.
    if STATION in archive[0].dims and quantity_of(archive[0]) != wanted:
        return open_archive(
            observed, **reading | {"quantity": reading.get("quantity", wanted.name)}
        )
    return archive


def _held_at_stations(data: xr.Dataset) -> str | None:
    """The name of the dust quantity that sun photometers' readings hold."""
    names = (q.name for q in QUANTITIES.values() if q.hazard == "dust" and q.name in data)
    return next((name for name in names if STATION in data[name].dims), None)


def _refuse_reading(reading: dict[str, Any], reason: str) -> None:
    for name in reading:
        raise GustfrontError(reason, f"leave out --{name.replace('_', '-')}")


def _overlap_note(scores: Scores, model: str) -> str:
    """Products differ in scale, but each one's highest fifth can still lie in the same place."""
    jaccard, hits, precision = (
        with_interval(*scores.get(model, f"top_{name}"))
        for name in ("jaccard", "hit_ratio", "precision")
    )
    return (
        f"The highest 20% of {model} and of the observations overlap with a Jaccard index of "
        f"{jaccard}, a hit ratio of {hits} and a precision of {precision}."
    )


def _has_starts(event: xr.Dataset, cases: Sequence[Sequence[StoredForecast]]) -> bool:
    starts = np.array([case[0].reference_time for case in cases])
    return bool((match_times(times_of(event), starts, any_step(event)) >= 0).all())


def _plan(
    event: xr.Dataset, cases: Sequence[Sequence[StoredForecast]], baseline: bool
) -> PlannedEvent:
    times, step = times_of(event), any_step(event)
    planned = []
    for case in cases:
        start = case[0].reference_time
        sources: list[ForecastSource] = [partial(_persist, step)] * baseline
        sources += [partial(_read, forecast) for forecast in case]
        planned.append(Case(start, int(np.searchsorted(times, start)), sources))
    return PlannedEvent(event.attrs["id"], event, step, planned)


def _read(
    forecast: StoredForecast,
    observations: xr.Dataset,
    time: np.datetime64,
    lead_times: LeadTimes,
    thresholds: tuple[float, ...],
) -> Iterator[Lead]:
    return forecast.leads(lead_times, thresholds)


def _persist(
    step: np.timedelta64,
    observations: xr.Dataset,
    time: np.datetime64,
    lead_times: LeadTimes,
    thresholds: tuple[float, ...],
) -> Iterator[Lead]:
    """Persistence at any leads: other people's need not be evenly spaced."""
    times = times_of(observations)
    last = int(match_times(times, np.array([time]), step)[0])
    quantity = quantity_of(observations)
    indices = history_indices(times, last, step, quantity.gap_history)
    kept = persisted(quantity, (read_frame(observations, index) for index in indices[::-1]))
    return (kept for _ in lead_times)
