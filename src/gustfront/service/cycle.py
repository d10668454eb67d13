"""The cycle: it forecasts from the newest frame, warns, and then does the less urgent work."""

import time
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from pydantic_core import to_json

from gustfront.alerts.publish import Publisher
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.sampling.stored import stream_of
from gustfront.alerts.sites.site import longest_total
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log, notify
from gustfront.core.forecasts import ForecastStream
from gustfront.core.grid import Grid
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.core.roles import ForecastInputs
from gustfront.core.times import MINUTE, Times, format_time, infer_step
from gustfront.core.windows import read_frame
from gustfront.io.regrid import crop
from gustfront.models.fallback import InputFailed
from gustfront.models.gauges.correction import GAUGE_HISTORY
from gustfront.models.preparation import CADENCE_FRAMES
from gustfront.models.registry import load_model, refuse_unused_device
from gustfront.service.clocks import Clock, Replay
from gustfront.service.config import Config
from gustfront.service.forecaster import LiveForecaster, cause_of
from gustfront.service.inputs.frames import InputFrames
from gustfront.service.inputs.gauges import GaugeFiles
from gustfront.service.inputs.guidance import GuidanceFiles
from gustfront.service.inputs.watcher import SourceWatcher
from gustfront.service.live_scores import LiveScores
from gustfront.service.memory import release_memory
from gustfront.service.outputs.feed_state import SavedMonitor
from gustfront.service.outputs.ownership import FolderOwner
from gustfront.service.outputs.store import LeadTaker, OutputFolder, StoredFile
from gustfront.service.state import PublishedWarnings, Report, why_not_current

RETRY_SECONDS = 2.0
_RECENT_FILES = 120


@dataclass(frozen=True)
class Supervision:
    """What the cycle tells the service that runs it, and what it learns from there."""

    report: Callable[[Report], None] = lambda report: None
    lead: LeadTaker = lambda index, arrays: None
    """It gets the leads of the newest forecast, before the report that lists that forecast."""
    running: Callable[[str | None], None] = lambda model: None
    """It is called with a model's name as that model makes progress, and with None at the end."""
    restarted: bool = False
    paused: Mapping[str, float] = field(default_factory=dict)
    """Models that ended an earlier process, each with the Unix time when it may run again."""


class Cycle:
    def __init__(
        self, config: Config, folder: Path, clock: Clock, supervision: Supervision | None = None
    ) -> None:
        self.config, self.clock, self._supervision = config, clock, supervision or Supervision()
        refuse_unused_device([config.model], config.device)
        self._chosen = None if config.model is None else load_model(config.model, config.device)
        own = self._chosen.needs.quantity if self._chosen else None
        if self._chosen and own and config.quantity not in (None, own):
            raise GustfrontError(f"{self._chosen.name} forecasts {own}, not {config.quantity}")
        reach = longest_total(rule for site in config.sites for rule in site.rules)
        if self._chosen and self._chosen.needs.step:
            reach = max(reach, self._chosen.needs.step * self._chosen.needs.history)
        if config.gauges:
            reach = max(reach, GAUGE_HISTORY)
        limit = None if clock.replay else _RECENT_FILES + int(reach / MINUTE)  # a file a minute
        watchers = [SourceWatcher(source, folder, limit) for source in config.sources]
        self.guidance = GuidanceFiles(config.guidance, folder, clock.replay, config.guidance_delay)
        self.gauges = GaugeFiles(config.gauges, folder, clock.replay)
        self.watchers = [*watchers, *self.guidance.watchers, *self.gauges.watchers]
        self._owner = FolderOwner(folder, self.watchers if watchers else [], clock.replay)
        self._feed = SavedMonitor(folder)
        self.inputs = InputFrames(watchers, config.quantity or own, config.zr)
        self._logged: set[str] = set()
        self._done: dict[tuple[str, np.datetime64], Hashable] = {}
        self.poll()
        self._owner.save(self.inputs.quantity)
        self.outputs, self.scores = OutputFolder(folder), LiveScores(folder)
        self.publisher = Publisher(config, folder, clock.replay)
        if isinstance(clock, Replay) and self.latest is not None:
            clock.start = self.latest.time
            at = format_time(clock.start)
            log.info("resuming the replay at %s UTC; name a new folder to start again", at)
        self._failures: dict[str, str] = {}
        self._made: list[tuple[str, float]] = []
        self._failed = 0
        self._retry_at: dict[str, float] = {}
        self._sampled: tuple[str, SiteSampler] | None = None
        self._announced: Hashable = None
        self._warnings: tuple[Hashable, PublishedWarnings] | None = None

    @property
    def quantity(self) -> Quantity | None:
        name = self.inputs.quantity or self._owner.quantity
        return QUANTITIES[name] if name else None

    @property
    def latest(self) -> StoredFile | None:
        return self.outputs.forecasts.latest

    @property
    def horizon(self) -> np.datetime64:
        return self.clock.now() + self.clock.tolerance

    def not_current(self) -> str | None:
        """Why there is no forecast to rely on, or None if there is one."""
        return self._clock_error or why_not_current(self.config, self.latest, self.clock.now())

    @property
    def _clock_error(self) -> str | None:
        clock = self.clock
        return None if clock.replay else self.inputs.clock_error(clock.now(), clock.tolerance)

    def unused_files(self, at_once: bool = False) -> list[GustfrontError]:
        own = self.inputs.problems(None if self.clock.replay else self.horizon, at_once)
        return [*own, *self.guidance.problems(at_once), *self.gauges.problems(at_once)]

    def poll(self) -> None:
        self.inputs.poll()
        self.guidance.poll()
        self.gauges.poll()
        unused = self.unused_files()
        for problem in (each for each in unused if each.cause not in self._logged):
            log.warning("skipping %s", problem)
        if (wrong := self._clock_error) and wrong not in self._logged:
            notify(wrong, "give --timezone, or check the clocks")
        self._logged = {problem.cause for problem in unused} | {wrong or ""}
        if self.inputs.quantity is not None:
            self._owner.check(self.inputs.quantity)
            _ = self._forecaster  # settings that do not suit the quantity stop the service here
        # Once the service is forecasting, no input may stop it.
        if not (self._done or self._supervision.restarted):
            self._refuse_unused()

    def _refuse_unused(self) -> None:
        self.inputs.refuse_unused_options()
        if self.config.zr is not None and self.inputs.converts is False:
            raise GustfrontError(
                f"the input already holds {self.inputs.quantity}, so nothing is converted",
                "remove --zr",
            )

    def step(self) -> bool:
        """Do what is most urgent. It gives whether there was anything to do."""
        worked = False
        for task in (
            self._forecast_newest,
            self._warn,
            self._link,
            self._record_newest,
            self._score,
        ):
            if self._try(task):
                worked = True
                self.report()
        worked = worked or self._try(self._record_earlier) or self._try(self._forecast_earlier)
        self.report()
        return worked

    def report(self) -> None:
        report = Report(
            quantity=self.quantity.name if self.quantity else None,
            forecasts=self.outputs.forecasts.items,
            observed=self.outputs.observed.items,
            warnings=self._published_warnings(),
            skill=self.scores.rows,
            failures=self._failures,
            clock_error=self._clock_error,
            silent_stations=self.inputs.stations.silent,
            silent_gauges=self.gauges.silent,
            unused_files=list(map(str, self.unused_files())),
            replay_time=self.clock.now() if self.clock.replay else None,
            replay_ended=self.clock.ended,
            made=self._made,
            failed=self._failed,
        )
        self._made, self._failed = [], 0
        self._supervision.report(report)

    def _published_warnings(self) -> PublishedWarnings:
        publisher, quantity = self.publisher, self.quantity
        key = publisher.version, quantity and quantity.name
        if self._warnings is None or self._warnings[0] != key:
            statuses, geojson = (
                publisher.statuses(quantity, None),
                publisher.geojson(quantity, None),
            )
            made = publisher.version, publisher.warnings.state.time, statuses, to_json(geojson)
            self._warnings = key, PublishedWarnings(*made)
        return self._warnings[1]

    def _try(self, task: Callable[[], bool]) -> bool:
        """Nothing that goes wrong in a task stops the others, or the task's next try."""
        name = task.__name__.strip("_")
        if time.monotonic() < self._retry_at.get(name, 0):
            return False
        try:
            worked = task()
        except InputFailed:
            self.inputs.assign_roles()
            return True
        except Exception as error:
            foreseen = isinstance(error, GustfrontError | OSError)
            other = f"the task {name} failed with {type(error).__name__}"
            cause = cause_of(error) if foreseen else other
            if self._failures.get(name) != cause:
                log.error("%s; trying again", error if foreseen else f"{name}: {error!r}")
            self._failures = self._failures | {name: cause}
            self._retry_at[name] = time.monotonic() + RETRY_SECONDS
            self._failed += 1
            return False
        self._failures = {key: cause for key, cause in self._failures.items() if key != name}
        return worked

    def _forecast_newest(self) -> bool:
        at, latest = self.inputs.newest_ready(self.horizon, not self.clock.replay), self.latest
        if at is None or self._clock_error or (latest is not None and at < latest.time):
            return False
        inputs = self.inputs.key(at), self.inputs.available(at, self._frames)
        if self._done.get(("forecast", at)) == inputs:
            return False
        # A duplicate changes nothing. A corrected frame does, and so may a file that came late.
        same = latest is not None and latest.time == at and "fallback" not in latest.attributes
        if not (same and latest and latest.attributes.get("input_checksum") == self._checksum(at)):
            self._owner.save(self.inputs.quantity)
            self.outputs.prune(at - self.config.keep, self.config.max_size)
            began = time.perf_counter()
            stored, sampler = self._forecast(at)
            self._sampled, seconds = (stored.version, sampler), time.perf_counter() - began
            self.inputs.release_frames(self._stride)
            name, why = stored.attributes["model"], stored.attributes.get("fallback")
            self._made.append((name, seconds))
            self.report()
            release_memory()
            since = f", since {why}" if why else ""
            log.info("%s UTC: forecast by %s in %.1f s%s", format_time(at), name, seconds, since)
            for note in set(stored.notes) - set(latest.notes if latest else ()):
                log.warning("%s", note)
        since = self._recent(CADENCE_FRAMES)[-1]
        self._done = {key: value for key, value in self._done.items() if key[1] >= since}
        self._done["forecast", at] = inputs
        return True

    def _forecast_earlier(self) -> bool:
        for at in () if self.not_current() else self._recent():
            if at not in self.outputs.forecasts.items and ("forecast", at) not in self._done:
                self._forecast(at)
                self._done["forecast", at] = None
                self.outputs.prune(at - self.config.keep, self.config.max_size)
                return True
        return False

    def _recent(self, more: int = 0) -> Times:
        """The times whose forecasts have not ended, and `more` earlier ones, newest first."""
        times, latest = self.inputs.times, self.latest
        if latest is None:
            return times[:0]
        first = np.searchsorted(times, latest.time - min(self.config.lead, self.config.keep))
        return times[max(first - more, 0) : np.searchsorted(times, latest.time, "right")][::-1]

    @property
    def _frames(self) -> int:
        """How many frames the model's history needs, even if it skips some."""
        assert self.quantity is not None
        needs = self._forecaster.first.needs
        return CADENCE_FRAMES + self._stride * (needs.history_for(self.quantity) + 3)

    @property
    def _stride(self) -> int:
        own, step = (
            self._forecaster.first.needs.step,
            infer_step(self.inputs.times[-CADENCE_FRAMES:]),
        )
        return max(int(own // step), 1) if own and step else 1

    @cached_property
    def _forecaster(self) -> LiveForecaster:
        assert self.quantity is not None
        running, paused = self._supervision.running, self._supervision.paused
        monitor = self._feed.monitor
        return LiveForecaster(self._chosen, self.quantity, self.config, monitor, running, paused)

    def _checksum(self, at: np.datetime64) -> str:
        """It covers the frame, and all settings that a forecast from it depends on."""
        frame = np.ascontiguousarray(read_frame(self.inputs.observations(at, alone=True), 0))
        return f"{zlib.crc32(frame.data, zlib.crc32(self._forecaster.settings.encode())):08x}"

    def _forecast(self, at: np.datetime64) -> tuple[StoredFile, SiteSampler]:
        times, span = self.inputs.times, self._forecaster.first.needs.station_history
        since = at - self._forecaster.lookback
        count = max(self._frames, int(((since <= times) & (times <= at)).sum()))
        while self.inputs.corrected:
            self._feed.monitor.summaries.pop(self.inputs.corrected.pop(), None)
        try:
            observations, problem = self.inputs.observations(at, count), None
        except GustfrontError as error:  # the companions do not fit, which is no reason to stop
            observations = self.inputs.observations(at, count, alone=True)
            problem = cause_of(error)
        step = infer_step(observations["time"].values[-CADENCE_FRAMES:]) or np.timedelta64(0, "s")
        about = {"input_checksum": self._checksum(at), "input_step_seconds": step.astype(int)}

        def publish(stream: ForecastStream) -> tuple[StoredFile, SiteSampler]:
            sampler = self.publisher.sample(
                replace(stream, attributes={**stream.attributes, **about})
            )
            self._feed.save()
            return self.outputs.publish(sampler.stream, self._supervision.lead), sampler

        stations = self.gauges.readings if span is None else self.inputs.stations.history(at, span)
        inputs = ForecastInputs(observations, stations, self.guidance.runs)
        try:
            return self._forecaster.run(inputs, publish, problem)
        finally:
            self._supervision.running(None)

    def _warn(self) -> bool:
        latest, why_not = self.latest, self.not_current()
        if latest is None or self._announced == (latest.version, why_not):
            return False
        if self.clock.replay and self.clock.now() < latest.time:  # it is about to resume
            return False
        if why_not:
            self.publisher.mark_unknown(latest.quantity, why_not)
            if not self._clock_error:
                notify(why_not, "if these files are an archive, give --replay")
        else:
            if self._sampled is None or self._sampled[0] != latest.version:  # after a restart
                sampler = self.publisher.sample(stream_of(latest.path))
                deque(sampler.stream.leads, maxlen=0)
                self._sampled = latest.version, sampler
            self.publisher.publish(
                self._sampled[1], self.inputs.times, self._frame_for_totals, self.clock.now()
            )
        self._announced = latest.version, why_not
        return True

    def _link(self) -> bool:
        return self.outputs.point_at_latest()

    def _observed(self, at: np.datetime64) -> xr.Dataset:
        observations = self.inputs.observations(at, alone=True, remember=False)
        return observations if self.config.bbox is None else crop(observations, self.config.bbox)

    def _frame_for_totals(self, at: np.datetime64) -> Field:
        return self._sound_values(self._observed(at), at)

    def _sound_values(self, observed: xr.Dataset, at: np.datetime64) -> Field:
        return self._feed.monitor.without_faults(read_frame(observed, 0), Grid.of(observed), at)

    def _record_newest(self) -> bool:
        return any(map(self._record, self._recent()[:1]))

    def _record_earlier(self) -> bool:
        more = self.quantity.gap_history - 1 if self.quantity else 0  # for persistence's scores
        return any(map(self._record, self._recent(more)))

    def _record(self, at: np.datetime64) -> bool:
        """Keep an observed frame for the viewer and for scoring, as the models saw it."""
        key = self.inputs.key(at), any(fault.covers(at) for fault in self._feed.monitor.faults)
        if self._done.get(("observed", at)) == key:
            return False
        observed, kept = self._observed(at), self.outputs.observed.items.get(at)
        name, values = self.inputs.quantity, self._sound_values(observed, at)
        if kept is None or not np.array_equal(kept.plane(0), values, equal_nan=True):
            frame = observed[[name]].drop_dims("station", errors="ignore")
            recent = self._recent()
            self.outputs.record(frame.copy(data={name: values[None]}), recent[-1], len(recent))
        self._done["observed", at] = key
        return True

    def _score(self) -> bool:
        return self.scores.score(self.outputs)
