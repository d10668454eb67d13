"""`verify`: forecast the weather of an archive with several models, and score them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gustfront.core.archive import ArchiveLike, as_archive
from gustfront.core.errors import GustfrontError
from gustfront.core.observations import convert, default_target, source_of
from gustfront.core.quantities import Quantity, get_quantity
from gustfront.core.times import DurationLike, TimeLike, parse_duration, parse_period
from gustfront.io.atomic import PathLike
from gustfront.io.guidance.opening import GuidanceLike
from gustfront.models.forecasting import check_ensemble, target_of
from gustfront.models.gauges.opening import GaugesLike, gauges_for
from gustfront.models.guided import guidance_for
from gustfront.models.protocol import Model
from gustfront.models.registry import ModelLike, default_model, refuse_unused_device
from gustfront.models.stream import ForecastOptions
from gustfront.verification.evaluation import FAMILIES, evaluate, make_settings
from gustfront.verification.hindcast.models import (
    Forecaster,
    any_on_mps,
    common_lead_times,
    load_models,
)
from gustfront.verification.hindcast.planning import Planner
from gustfront.verification.hindcast.truth import Truth
from gustfront.verification.matching.points import Withheld, records_for, withheld_share
from gustfront.verification.matching.selection import models_that_run, with_steps
from gustfront.verification.plan import LeadTimes
from gustfront.verification.results import Scores
from gustfront.verification.warnings.replay import replay_warnings, sites_to_verify

_Events = list[tuple[xr.Dataset, np.timedelta64]]


def verify(
    data: ArchiveLike,
    models: ModelLike | Sequence[ModelLike] = (),
    *,
    lead: DurationLike | None = None,
    step: DurationLike | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
    quantity: str | None = None,
    thresholds: Iterable[float] | None = None,
    scales: Iterable[int] | None = None,
    average: str = "pooled",
    skip: Iterable[str] = (),
    stations: bool | xr.Dataset = False,
    withhold: Withheld = None,
    members: int = 0,
    seed: int = 0,
    totals: DurationLike | None = None,
    area: str | float | None = None,
    gauges: GaugesLike | None = None,
    sites: PathLike | None = None,
    threshold: float | str | None = None,
    guidance: GuidanceLike | None = None,
    guidance_delay: DurationLike | None = None,
    zr: tuple[float, float] | None = None,
    device: str | None = None,
    scheduler: str | None = None,
) -> Scores:
    """Forecast past weather with each model and with persistence, and score the forecasts.

    Cases that any of the models was trained or tuned on are left out.

    Args:
        data: Observations, a list of them, or an archive.
        models: Names, run folders or `Model`s. The default is drift, breeze or haze.
        lead: How far ahead to forecast. The default is an hour, if all models reach that far.
        step: The time between leads. The default is the shortest that suits data and models.
        start: The earliest time to forecast from; `end` is the latest.
        every: The time between cases. By default, a case starts at every frame.
        quantity: What to forecast and score, if the observations can give several quantities.
        thresholds: The values from which an event counts. Each quantity has its own default.
        scales: The sides of the FSS neighbourhoods, in pixels. The default is 5 and 15.
        average: "pooled", or the mean of the scores of each "event", "lead" or "sample".
        skip: Any of "pooled", "fss", "ssim", "overlap", "spectra" and "maps", to save time.
        stations: Score against the readings that the data was gridded from, not against its
            frames. A dataset from `open_stations` gives other readings to score against.
        withhold: Stations or gauges to use only for scoring: names, or a share like "20%".
        members: The size of the ensemble, for the models that give members.
        seed: Makes the members, and a share of withheld stations, repeatable.
        gauges: Rain gauges to correct the radar with: files, or a dataset from `open_stations`.
        sites: A list of sites, whose warnings are replayed and scored as `Scores.warnings`.
        threshold: The threshold for the sites that have no rule of their own.
        guidance: Runs of a weather model or of a nowcast: files, folders or datasets.
        guidance_delay: How long after its start a run arrives. See `open_guidance`.
        totals: Score the rain in periods of this length, not its rate. Thresholds are then in mm.
        area: Score the mean of those totals over squares with this side, such as "10km".
        zr: a and b of Z = a R^b, where reflectivity and rain rate are converted.
        device: Where the networks of run folders run.
        scheduler: The address of a Dask cluster to run on.
    """
    archive = as_archive(data)
    if not len(archive):
        raise GustfrontError("the archive has no events")
    given = [models] if isinstance(models, str | os.PathLike | Model) else list(models)
    refuse_unused_device(given, device)
    _check_draws(members, seed, bool(members or totals) or withheld_share(withhold) is not None)
    first, device = archive[0], device or ("cpu" if scheduler else None)
    loaded = load_models(given or [default_model(quantity or default_target(first))], device)
    target = get_quantity(target_of(first, loaded.values(), quantity))

    readings = None if gauges is None else gauges_for(convert(first, target.name, zr), gauges)
    truth = Truth.choose(first, target, stations, withhold, readings, seed)
    truth = truth.with_totals(totals, area, target, step)
    periods = truth.periods
    scored, step = (periods.as_quantity(target), periods.length) if periods else (target, step)
    if truth.pointwise:  # stations have no neighbouring pixels
        skip = [*([skip] if isinstance(skip, str) else skip), *FAMILIES]
    settings = make_settings(scored, thresholds, scales, skip, average)
    period = parse_period(start, end)
    spacing = None if every is None else parse_duration(every, "every")
    listed = sites_to_verify(sites, threshold, target, not truth.is_the_input)

    loaded, events, lead_times, notes = _what_runs(loaded, with_steps(archive), target, lead, step)
    probabilistic = any(model.needs.probabilistic for model in loaded.values())
    _refuse_unused(loaded, events, target, members > 0 and not probabilistic, zr)
    guided = guidance_for(loaded.values(), guidance, guidance_delay)
    asked = ForecastOptions(members=members, seed=seed, totals=totals, member_totals=False)
    forecasters = {n: Forecaster(m, asked, guided, truth.correcting) for n, m in loaded.items()}

    with_chances = bool(listed) and probabilistic and target.hazard == "rain"
    planner = Planner(forecasters, guided, lead_times, period, spacing, with_chances)
    records = records_for(loaded.values(), [event for event, _ in events], truth.withheld)
    for (event, own), past in zip(events, records, strict=True):
        planner.add(event, convert(event, target.name, zr), own, past)
    planner.require_cases(events[0][0], bounded=start is not None or end is not None)
    planned = [truth.applied_to(event) for event in planner.planned]

    scores = evaluate(
        list(loaded),
        planned,
        lead_times,
        settings,
        probabilistic=probabilistic,
        ensemble=members > 0 or (probabilistic and periods is not None),
        notes=list(dict.fromkeys([*notes, *truth.notes(), *planner.notes()])),
        scheduler=scheduler,
        at_stations=truth.pointwise,
        of_totals=periods is not None,
        one_thread=any_on_mps(loaded.values()),
    )
    for name, model in loaded.items():
        for side, counts in model.needs.intensities.items():
            scores.diagnostics[f"dust/split/{name}: {side}"] = np.array(counts)
    if not listed:
        return scores
    streams = {name: forecaster.stream for name, forecaster in forecasters.items()}
    return replace(scores, warnings=replay_warnings(listed, streams, planned, lead_times))


def _check_draws(members: int, seed: int, anything_drawn: bool) -> None:
    check_ensemble(members, seed)
    if seed and not anything_drawn:
        raise GustfrontError(
            "nothing here is drawn at random, so a seed has no effect",
            "leave out --seed, or give --members",
        )


def _what_runs(
    models: Mapping[str, Model],
    events: _Events,
    target: Quantity,
    lead: DurationLike | None,
    step: DurationLike | None,
) -> tuple[dict[str, Model], _Events, LeadTimes, list[str]]:
    """The models after fallbacks, the events that they run on, their leads, and notes on that."""
    notes: dict[str, None] = {}
    lead_times = common_lead_times(models.values(), [own for _, own in events], lead, step)
    running, events = models_that_run(models, events, target, lead_times[-1], notes)
    # The events that were left out no longer decide the step.
    lead_times = common_lead_times(running.values(), [own for _, own in events], lead, step)
    return running, events, lead_times, list(notes)


def _refuse_unused(
    models: Iterable[str],
    events: _Events,
    target: Quantity,
    lacks_members: bool,
    zr: tuple[float, float] | None,
) -> None:
    if lacks_members:
        raise GustfrontError(
            f"none of the models ({', '.join(models)}) gives members", "leave out --members"
        )
    if zr is not None and all(source_of(event, target.name) == target.name for event, _ in events):
        raise GustfrontError(
            f"the input already holds {target.name}, so nothing is converted", "leave out --zr"
        )
