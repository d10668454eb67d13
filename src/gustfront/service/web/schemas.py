"""The API's responses: their shapes, as OpenAPI shows them, and how they are made."""

from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

import gustfront
from gustfront.alerts.records import stamp, to_datetime
from gustfront.core.cf.variables import SIMULATED
from gustfront.core.grid import Box
from gustfront.models.feed.screening import FAULT, FAULT_STATE
from gustfront.service.outputs.store import StoredFile
from gustfront.service.state import ServiceState
from gustfront.service.web.map_images import CHANCE_SCALE, TOTAL_SCALE, Scale, extent, field_scale
from gustfront.service.web.vocabulary import Vocabulary, vocabulary
from gustfront.service.web.warnings import warning_answers

_MAX_PROBLEMS = 40
_MAX_STATIONS = 10


class ErrorDetail(BaseModel):
    detail: str


class About(BaseModel):
    id: str = Field(description="The reference time as it stands in file names.")
    reference_time: datetime
    stale: bool = Field(description="True unless it is the newest forecast, and recent.")
    model: str
    fallback: str | None = Field(description="Why a simpler model stood in.")
    notes: list[str] = Field(description="Faults of the feed or the cluster, and missing inputs.")
    quantity: str
    unit: str


class Forecast(About):
    version: str = Field(description="It changes if the forecast is made again.")
    valid_times: list[datetime]
    thresholds: list[float] = Field(description="The thresholds that it has probabilities for.")
    bounds: Box = Field(description="West, south, east, north.")
    georeferenced: bool = Field(description="If not, places are in the grid's x and y.")
    simulated: bool
    input_step_seconds: int = Field(description="The usual time between observations, or 0.")
    total_ends: list[datetime] = Field(description="The ends of the periods of its totals.")
    has_stations: bool
    has_estimate: bool = Field(description="Whether it fills the gaps of the present.")
    guidance: str | None = Field(description="The weather model's run that it used.")
    gauges: str | None = Field(description="How gauges corrected the radar.")


class Health(BaseModel):
    status: Literal["ok", "failing"]
    reason: str | None
    reference_time: datetime | None
    age_seconds: int | None
    stale_after_seconds: int
    problems: list[str] = Field(description="Faulty or silent inputs, and tasks that fail.")


class Status(Health):
    gustfront: str
    now: datetime = Field(description="In a replay, the archive's time.")
    replay: Literal["playing", "ended"] | None
    forecast: Forecast | None
    observed: dict[datetime, str] = Field(description="Recent frames' times and versions.")
    covered: Box | None = Field(description="The bounds of the area that has a forecast.")
    warnings_version: str
    label: str | None
    field_scale: Scale | None
    probability_scale: Scale
    total_scale: Scale
    vocabulary: Vocabulary | None


def about(service: ServiceState, stored: StoredFile) -> dict[str, object]:
    latest = service.latest
    return {
        "id": stamp(stored.time),
        "reference_time": to_datetime(stored.time),
        "stale": latest is None or stored.time != latest.time or service.not_current() is not None,
        "model": stored.attributes["model"],
        "fallback": stored.attributes.get("fallback"),
        "notes": stored.notes,
        "quantity": stored.quantity.name,
        "unit": stored.quantity.unit_label,
    }


def forecast(service: ServiceState, stored: StoredFile) -> Forecast:
    return Forecast.model_validate(
        about(service, stored)
        | {
            "version": stored.version,
            "valid_times": list(map(to_datetime, stored.times)),
            "thresholds": stored.thresholds,
            "bounds": extent(stored.grid),
            "georeferenced": stored.grid.crs is not None,
            "simulated": SIMULATED in stored.attributes,
            "input_step_seconds": _seconds(stored.input_step),
            "total_ends": list(map(to_datetime, stored.total_ends)),
            "has_stations": "station" in stored.variables,
            "has_estimate": "present_observed" in stored.variables,
            "guidance": stored.attributes.get("guidance"),
            "gauges": stored.attributes.get("gauges"),
        }
    )


def before(service: ServiceState, stored: StoredFile) -> list[StoredFile]:
    """The observed frames that lead up to a forecast."""
    since, frames = stored.time - service.config.lead, service.report.observed.values()
    recent = (frame for frame in frames if since <= frame.time <= stored.time)
    return [frame for frame in recent if frame.grid.shape == stored.grid.shape]


def health(service: ServiceState) -> Health:
    latest, failures, webhook = service.latest, service.report.failures, service.webhook
    failed = failures.get("forecast_newest") or failures.get("warn")
    reason = service.interrupted or failed or service.not_current()
    if latest is not None and latest.attributes.get(FAULT_STATE) == "failed":
        reason = reason or latest.attributes[FAULT]
    problems = [
        *failures.values(),
        *(latest.notes if latest else ()),
        *_some(service.report.silent_stations, "stations are silent"),
        *_some(service.report.silent_gauges, "gauges are silent"),
        *service.report.unused_files,
    ]
    age = service.age()
    if webhook is not None and webhook.failure:
        problems.insert(0, webhook.failure)
    return Health(
        status="failing" if reason else "ok",
        reason=reason,
        reference_time=to_datetime(latest.time) if latest else None,
        age_seconds=None if age is None else max(_seconds(age), 0),
        stale_after_seconds=_seconds(service.stale_after),
        problems=list(dict.fromkeys(problems))[:_MAX_PROBLEMS],
    )


def _some(lines: list[str], rest: str) -> list[str]:
    more = len(lines) - _MAX_STATIONS
    return lines if more <= 1 else [*lines[:_MAX_STATIONS], f"{more} more {rest}"]


def _seconds(duration: np.timedelta64) -> int:
    return int(duration / np.timedelta64(1, "s"))


def status(service: ServiceState) -> Status:
    latest, quantity = service.latest, service.quantity
    replay: Literal["ended", "playing"] = "ended" if service.report.replay_ended else "playing"
    return Status(
        **dict(health(service)),
        gustfront=gustfront.__version__,
        now=to_datetime(service.now()),
        replay=replay if service.clock.replay else None,
        forecast=forecast(service, latest) if latest else None,
        observed={to_datetime(f.time): f.version for f in before(service, latest)}
        if latest
        else {},
        covered=extent(latest.covered) if latest else None,
        warnings_version=service.report.warnings.version + "-stale" * bool(service.no_warnings()),
        label=quantity.label if quantity else None,
        field_scale=field_scale(quantity.name) if quantity else None,
        probability_scale=CHANCE_SCALE,
        total_scale=TOTAL_SCALE,
        vocabulary=vocabulary(quantity.name) if quantity else None,
    )


def metrics(service: ServiceState) -> None:
    """Set the metrics that describe the present."""
    metric, state, latest, report = service.metrics, health(service), service.latest, service.report
    metric.healthy.set(state.status == "ok")
    metric.age.set(np.nan if state.age_seconds is None else state.age_seconds)
    metric.fallback.set(latest is not None and "fallback" in latest.attributes)
    metric.feed_fault.set(latest is not None and FAULT in latest.attributes)
    metric.silent.set(len(service.report.silent_stations) + len(service.report.silent_gauges))
    metric.unused.set(len(service.report.unused_files))
    metric.size.set(sum(f.size for f in (*report.forecasts.values(), *report.observed.values())))
    metric.webhook.set(bool(service.webhook and service.webhook.failure))
    statuses = [state.status for state in warning_answers(service).statuses]
    for name in ("warning", "clear", "unknown"):
        metric.rules.labels(name).set(statuses.count(name))
    metric.csi.clear()
    for row in service.report.skill:
        for of, csi in (("model", row.csi), ("persistence", row.persistence_csi)):
            if csi is not None:
                metric.csi.labels(row.model, f"{row.lead_minutes:g}", of).set(csi)
