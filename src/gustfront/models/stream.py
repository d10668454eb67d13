"""The one path from inputs to a forecast's leads, for every model and every interface."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import gustfront
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    marks_of,
    quantity_of,
    step_of,
    times_of,
)
from gustfront.core.roles import ForecastInputs
from gustfront.core.tiles import Region
from gustfront.core.times import (
    DurationLike,
    TimeLike,
    parse_duration,
)
from gustfront.core.totals import Periods
from gustfront.io.guidance.status import guidance_attributes
from gustfront.io.regrid import resample
from gustfront.models.accumulation import predict_with_totals
from gustfront.models.fallback import first_in_range
from gustfront.models.feed.monitor import FeedMonitor
from gustfront.models.feed.screening import without_unknown
from gustfront.models.preparation import cadence_at, prepare, too_little_history, with_surroundings
from gustfront.models.present import adding_present, last_reports, report_attributes
from gustfront.models.protocol import Model, Request, checked_leads
from gustfront.models.tiling import Drawing, TiledLeads, then
from gustfront.models.timing import lead_times_of, reference_index, whole_periods


@dataclass(frozen=True)
class ForecastOptions:
    """What is asked for. `forecast` describes each."""

    at: TimeLike | None = None
    lead: DurationLike | None = None
    step: DurationLike | None = None
    bbox: Sequence[float] | None = None
    thresholds: Sequence[float] | None = None
    members: int = 0
    seed: int = 0
    explain: bool = False
    totals: DurationLike | None = None
    amounts: Sequence[float] | None = None
    member_totals: bool = True
    """Whether members of rain come with their totals up to the last lead."""
    scheduler: str | None = None

    @property
    def periods(self) -> Periods | None:
        if self.totals is None:
            return None
        return Periods.of(parse_duration(self.totals, "totals"), self.amounts)


def stream_forecast(
    inputs: ForecastInputs,
    model: Model,
    options: ForecastOptions,
    monitor: FeedMonitor | None = None,
) -> ForecastStream:
    """`forecast` of checked observations of the right quantity, lead by lead and in silence."""
    observations, grid = inputs.observed, Grid.of(inputs.observed)
    times, usual = times_of(observations), step_of(observations)
    last = reference_index(times, options.at, usual)
    cadence = cadence_at(times, last) or usual
    if cadence is None and model.needs.min_history > 1:
        raise too_little_history(model, times[last], 1)
    if cadence is None and options.step is None:
        raise GustfrontError("one frame does not tell the time between leads", "give --step")
    step = None if options.step is None else parse_duration(options.step, "step")
    cadence = cadence or step
    assert cadence is not None
    quantity, periods = quantity_of(observations), options.periods
    step = step or model.needs.step or cadence
    lead = options.lead if periods is None else whole_periods(model, options.lead, step, periods)
    if periods and not quantity.accumulates:
        raise GustfrontError(f"{quantity.name} has no totals", "leave out --totals")
    lead_times = lead_times_of(model, lead, step)
    model, fallback = first_in_range(model, quantity, grid.resolution, cadence, lead_times[-1])
    if fallback and options.members and not model.needs.probabilistic:
        raise GustfrontError(
            f"{fallback}, and {model.name} gives no members",
            "leave them out, or train a model on this input",
        )
    if fallback:
        fallback += f": using {model.name}"
        fallback += "" if model.needs.probabilistic else ", which gives no probabilities"

    if options.bbox is not None:
        region = grid.select(options.bbox)
        if inputs.stations is None:  # with gauges all is kept, since distant ones count too
            margin = (model.needs.guided_margin if inputs.guidance else None) or model.needs.margin
            around = with_surroundings(observations, region, margin, lead_times[-1])
            inputs = replace(inputs, observed=around)
        grid = grid.crop(*region)
    prepared = prepare(inputs, model, last, cadence, monitor)
    window = prepared.window

    request = Request(lead_times / window.step, explain=options.explain)
    if model.needs.probabilistic:
        pick = (
            quantity.forecast_thresholds
            if model.needs.heavy_thresholds
            else quantity.pick_thresholds
        )
        levels = pick(options.thresholds)
        request = replace(request, thresholds=levels, members=options.members, seed=options.seed)
    totals = None
    if periods or (request.members and quantity.accumulates and options.member_totals):
        leads, totals = predict_with_totals(model, window, request, lead_times, periods)
    else:
        leads = checked_leads(model, window, request)
    reports = last_reports(observations, window)
    leads = then(leads, adding_present(window, reports), window.grid.shape)
    if (unknown := prepared.screened.unknown) is not None:
        leads = then(leads, partial(_masking, unknown, bool(unknown.all())), window.grid.shape)
    if options.scheduler is not None and model.needs.tiled and not isinstance(leads, TiledLeads):
        raise GustfrontError(f"{model.name} gave no tiles", "leave out --scheduler")
    leads = _on_grid(leads, window.grid, grid, options.scheduler)
    attributes = {
        "model": model.name,
        "model_version": model.version,
        "input_step_seconds": int(cadence / np.timedelta64(1, "s")),
        "source": f"gustfront {gustfront.__version__}",
        **({"fallback": fallback} if fallback else {}),
        **({"conversions": "; ".join(prepared.conversions)} if prepared.conversions else {}),
        **({"zr": observations.attrs["zr"]} if "zr" in observations.attrs else {}),
        **({"gauges": prepared.gauges} if prepared.gauges else {}),
        **marks_of(observations),
        **report_attributes(reports),
        **prepared.screened.attributes,
        **guidance_attributes(
            inputs.guidance, model.needs.guidance, grid, window.time, lead_times[-1]
        ),
    }
    return ForecastStream(
        quantity, grid, window.time, lead_times, request.thresholds, leads, attributes, totals
    )


def _masking(unknown: np.ndarray, everywhere: bool, tile: Region) -> Drawing:
    return partial(map, partial(without_unknown, unknown=unknown[tile], everywhere=everywhere))


def _on_grid(
    leads: Iterator[Lead], source: Grid, target: Grid, scheduler: str | None
) -> Iterator[Lead]:
    """From the window's grid to the forecast's, which may be a part of it or have other pixels."""
    region = source.find(target)
    if isinstance(leads, TiledLeads):
        leads = replace(leads, region=region or leads.region, scheduler=scheduler)
        if region is not None:
            return leads

    def moved(array: Field) -> Field:
        if region is not None:
            return np.ascontiguousarray(array[..., *region], np.float32)
        planes = [resample(plane, source, target) for plane in array.reshape(-1, *source.shape)]
        return np.array(planes, np.float32).reshape(*array.shape[:-2], *target.shape)

    return leads if source == target else (lead.map(moved) for lead in leads)
