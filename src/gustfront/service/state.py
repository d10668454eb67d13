"""What the cycle last reported, and what follows from that at the present time.

The HTTP server reads only this, so it goes on answering while the cycle is busy or has died.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from gustfront.alerts import freshness
from gustfront.alerts.lifecycle import WarningLog, WarningState
from gustfront.alerts.records import to_datetime64
from gustfront.alerts.webhook import Webhook
from gustfront.core.arrays import Field
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.service.clocks import Clock
from gustfront.service.config import Config
from gustfront.service.live_scores import LeadSkill
from gustfront.service.metrics import Metrics
from gustfront.service.outputs.store import ByLead, StoredFile


@dataclass(frozen=True, eq=False)
class PublishedWarnings:
    """The warnings as they stand while their forecast is current."""

    version: str
    """It is empty until this cycle has published warnings."""
    time: datetime | None
    statuses: Sequence[WarningState]
    geojson: bytes


@dataclass(frozen=True, eq=False)
class Report:
    quantity: str | None
    forecasts: dict[np.datetime64, StoredFile]
    observed: dict[np.datetime64, StoredFile]
    warnings: PublishedWarnings
    skill: list[LeadSkill]
    failures: Mapping[str, str]
    """The cause of each task that keeps failing, by the task's name."""
    clock_error: str | None
    silent_stations: list[str]
    silent_gauges: list[str]
    unused_files: list[str]
    replay_time: np.datetime64 | None
    replay_ended: bool
    made: Sequence[tuple[str, float]]
    """The model and the seconds of each forecast since the last report."""
    failed: int
    """How many tasks failed since the last report."""


def stale_after(config: Config, latest: StoredFile | None) -> np.timedelta64:
    if config.stale_after is not None or latest is None:
        return config.stale_after or freshness.MIN_STALE_AFTER
    lead = latest.times[-1] - latest.time
    return freshness.usual_stale_after(latest.input_step, lead, latest.attributes)


def why_not_current(config: Config, latest: StoredFile | None, now: np.datetime64) -> str | None:
    if latest is None:
        return "there is no forecast yet"
    limit = stale_after(config, latest)
    return freshness.why_not_current(latest.time, max(now, latest.time), limit)


class ServiceState:
    """One thread hands it leads and reports. Others may read it after the first report."""

    report: Report

    def __init__(self, config: Config, folder: Path, clock: Clock) -> None:
        self.config, self.folder, self.clock = config, folder, clock
        self.metrics = Metrics()
        self.webhook: Webhook | None = None
        self.interrupted: str | None = None
        """Why the cycle stopped. It stays until a new cycle has published the warnings."""
        self._leads: dict[str, ByLead] = {}

    def take_lead(self, index: int, arrays: dict[str, Field]) -> None:
        if index == 0:
            self._leads = {name: ByLead() for name in arrays}
        for name, values in arrays.items():
            self._leads[name].leads.append(values)

    def update(self, report: Report) -> None:
        forecasts = list(report.forecasts.values())
        if report.made:
            forecasts[-1].arrays.update(self._leads)
        elif self.interrupted and (held := self.latest):  # a new cycle has only the file
            for same in (each for each in forecasts[-1:] if each.version == held.version):
                same.arrays.update(held.arrays)
        self.report, self._leads = report, {}
        for forecast in forecasts[:-1]:  # only the newest forecast stays in memory
            forecast.arrays.clear()
        if report.warnings.version or not report.forecasts:
            self.interrupted = None
        for model, seconds in report.made:
            self.metrics.published(model, seconds)
        self.metrics.failures.inc(report.failed)
        if self.webhook:
            self.webhook.wake.set()

    @cached_property
    def warning_log(self) -> WarningLog:
        """It is only for reading, because the cycle writes the log."""
        return WarningLog(self.folder, self.config.clear_after)

    @property
    def quantity(self) -> Quantity | None:
        return QUANTITIES[name] if (name := self.report.quantity) else None

    @property
    def latest(self) -> StoredFile | None:
        return next(reversed(self.report.forecasts.values()), None)

    @property
    def stale_after(self) -> np.timedelta64:
        return stale_after(self.config, self.latest)

    def now(self) -> np.datetime64:
        replayed = self.report.replay_time
        return self.clock.now() if replayed is None else replayed

    def age(self) -> np.timedelta64 | None:
        """The age of the newest forecast. None if there is none, or if its time is in doubt."""
        latest = self.latest
        return None if latest is None or self.report.clock_error else self.now() - latest.time

    def not_current(self) -> str | None:
        """Why there is no forecast to rely on, or None if there is one."""
        return self.report.clock_error or why_not_current(self.config, self.latest, self.now())

    def no_warnings(self) -> str | None:
        """Why the warnings are not those of a current forecast, or None if they are."""
        if why_not := self.interrupted or self.not_current():
            return why_not
        published = self.report.warnings
        if (
            not published.version
            or published.time is None
            or self.now() - to_datetime64(published.time) > self.stale_after
            or "warn" in self.report.failures
        ):
            return "the warnings are not ready yet"
        return None
