"""Forecasting with the service's settings, through the fallback chain."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gustfront.alerts.chances.thresholds import thresholds_for
from gustfront.core.errors import GustfrontError, import_extra, log, without_folders
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.observations import times_of
from gustfront.core.quantities import Quantity
from gustfront.core.roles import ForecastInputs
from gustfront.core.times import format_duration, infer_step
from gustfront.core.totals import Periods
from gustfront.core.workers import ClusterFailed
from gustfront.models.fallback import chain_from, first_that_works
from gustfront.models.feed.monitor import LOOKBACK, FeedMonitor
from gustfront.models.forecasting import refuse_unused
from gustfront.models.gauges.correction import OLDEST_READING
from gustfront.models.guided import guidance_for
from gustfront.models.preparation import CADENCE_FRAMES
from gustfront.models.protocol import Model
from gustfront.models.registry import default_model, load_model
from gustfront.models.stream import ForecastOptions, stream_forecast
from gustfront.models.timing import lead_times_of, whole_periods
from gustfront.service.config import Config

_SECOND = np.timedelta64(1, "s")
_USUAL_STEP = 300 * _SECOND
"""It is used until a second frame shows the real step."""
_CLUSTER_PAUSE, _LONGEST_CLUSTER_PAUSE = 30, 1800.0
"""A cluster that failed is left alone for this many times the seconds that were lost on it."""
_NO_CLUSTER = "the Dask cluster is not available, so the forecast was made on the service's machine"
"""It omits the address, with which any client of the API could run code on the cluster."""
_Taken = TypeVar("_Taken")


class LiveForecaster:
    """It tries the best model first. Each model stays loaded, and keeps its caches."""

    def __init__(
        self,
        chosen: Model | None,
        quantity: Quantity,
        config: Config,
        monitor: FeedMonitor,
        running: Callable[[str | None], None],
        paused: Mapping[str, float],
    ) -> None:
        """`Supervision` describes `running` and `paused`."""
        self._quantity, self._monitor = quantity, monitor
        self._running, self._paused = running, paused
        self.first = chosen or load_model(default_model(quantity.name), config.device)
        self._models, self._config = chain_from(self.first, quantity), config
        self._thresholds = thresholds_for(config.sites, quantity, config.thresholds)
        self._cluster_due = 0.0
        _check_settings(config, self.first, quantity)

    @property
    def settings(self) -> str:
        """All but the observations that a forecast depends on."""
        config, model = self._config, self.first
        asked = config.lead, config.step, config.bbox, config.members, sorted(self._thresholds)
        paths = [source.path for source in (*config.guidance, *config.gauges)]
        more = [each for each in (config.totals, config.amounts, paths) if each]
        return repr((model.name, model.version, asked, *more))

    @property
    def lookback(self) -> np.timedelta64:
        """How far back frames may be read, beyond the model's own history."""
        needs, none = self.first.needs, np.timedelta64(0, "s")
        searched = LOOKBACK if self._quantity.hazard == "rain" else none
        return max(searched, needs.guidance_history or none, needs.lookback or none)

    def run(
        self,
        inputs: ForecastInputs,
        take: Callable[[ForecastStream], _Taken],
        input_problem: str | None = None,
    ) -> _Taken:
        """`take` each model's forecast until one comes out whole."""
        problems, notes = [input_problem] if input_problem else [], {}
        if (scheduler := self._config.scheduler) is not None:
            if (began := time.monotonic()) >= self._cluster_due:
                try:
                    return self._run(inputs, take, problems, {}, scheduler)
                except ClusterFailed as error:
                    log.warning("%s; forecasting on this machine", error)
                    pause = _CLUSTER_PAUSE * (time.monotonic() - began)
                    self._cluster_due = began + min(pause, _LONGEST_CLUSTER_PAUSE)
            notes["scheduler_warning"] = _NO_CLUSTER
        return self._run(inputs, take, problems, notes, None)

    def _run(
        self,
        inputs: ForecastInputs,
        take: Callable[[ForecastStream], _Taken],
        problems: list[str],
        notes: dict[str, str],
        scheduler: str | None,
    ) -> _Taken:
        config = self._config
        if config.guidance and not inputs.guidance:
            notes["guidance_warning"] = "the guidance is not used: no run has arrived"
        if config.gauges and not _has_recent_readings(inputs):
            notes["gauge_warning"] = "the gauges are not used: no recent reading has arrived"
            inputs = replace(inputs, stations=None)

        def attempt(model: Model) -> ForecastStream:
            return self._attempt(inputs, notes, model, scheduler)

        # If guidance or gauges make the model fail, the same model is tried without them.
        optional: list[tuple[str, str, dict[str, Any]]] = []
        if inputs.guidance:
            optional.append(("guidance_warning", "the guidance is", {"guidance": ()}))
        if config.gauges and inputs.stations is not None:
            optional.append(("gauge_warning", "the gauges are", {"stations": None}))
        for attribute, subject, without in optional:
            try:
                return first_that_works([self.first], attempt, take)
            except ClusterFailed:
                raise
            except GustfrontError as error:
                notes[attribute] = f"{subject} not used: {error.public_cause}"
                inputs = replace(inputs, **without)
        return first_that_works(self._models, attempt, take, problems)

    def _attempt(
        self, inputs: ForecastInputs, notes: dict[str, str], model: Model, scheduler: str | None
    ) -> ForecastStream:
        """The lead is cut to what the model reaches in whole steps: the feed's step may change."""
        config, needs = self._config, model.needs
        if time.time() < self._paused.get(model.name, 0) and model is not self._models[-1]:
            raise GustfrontError(f"{model.name} hung or crashed, and is left out for half an hour")
        self._running(model.name)
        cadence = infer_step(times_of(inputs.observed)[-CADENCE_FRAMES - 1 :])
        reach = min(config.lead, needs.horizon)
        step = (
            config.step or needs.step or (cadence if cadence and cadence <= reach else _USUAL_STEP)
        )
        totals, unit = config.totals, step
        if totals is not None:  # the last lead must also end a period
            unit = _SECOND * np.lcm(totals // _SECOND, step // _SECOND)
        lead = unit * max(int(reach // unit), 1)
        members = config.members if needs.probabilistic else 0
        options = ForecastOptions(
            lead=lead,
            step=step,
            bbox=config.bbox,
            thresholds=self._thresholds,
            members=members,
            totals=totals,
            amounts=config.amounts,
            scheduler=scheduler,
        )
        stream = stream_forecast(inputs, model, options, self._monitor)

        def leads() -> Iterator[Lead]:
            for each in stream.leads:
                self._running(model.name)
                yield each

        return replace(stream, leads=leads(), attributes={**stream.attributes, **notes})


def _has_recent_readings(inputs: ForecastInputs) -> bool:
    if inputs.stations is None:
        return False
    now = times_of(inputs.observed)[-1]
    return inputs.stations.sel(time=slice(now - OLDEST_READING, now)).sizes["time"] > 0


def _check_settings(config: Config, model: Model, quantity: Quantity) -> None:
    """Otherwise a setting would be ignored, or would bring in a simpler model in every cycle."""
    asked = ForecastOptions(
        thresholds=config.thresholds,
        members=config.members,
        totals=config.totals,
        amounts=config.amounts,
        scheduler=config.scheduler,
    )
    refuse_unused(model, asked)
    if config.scheduler is not None:
        _check_address(config.scheduler)
    guidance_for([model], () if config.guidance else None, None)
    for name in ("totals", "gauges"):
        if getattr(config, name) and not quantity.accumulates:
            raise GustfrontError(f"{name} are for rain, not {quantity.name}", f"leave out --{name}")
    lead = config.lead if "lead" in config.model_fields_set else None
    if lead is not None and lead > model.needs.horizon:
        log.info("%s reaches only %s ahead", model.name, format_duration(model.needs.horizon))
        lead = None
    if config.totals is not None:
        whole_periods(
            model, lead, config.step or config.totals, Periods.of(config.totals, config.amounts)
        )
    if config.step is not None:
        lead_times_of(model, lead, config.step)


def _check_address(scheduler: str) -> None:
    """A scheduler that is down may come back, but a mistyped address never works."""
    addressing = import_extra("distributed.comm.addressing", "cluster", "a Dask scheduler")
    try:
        addressing.get_address_host_port(scheduler)
    except ValueError:
        raise GustfrontError(
            f"{scheduler!r} is not the address of a Dask scheduler", "write it like tcp://HOST:8786"
        ) from None


def cause_of(error: Exception) -> str:
    return error.public_cause if isinstance(error, GustfrontError) else without_folders(str(error))
