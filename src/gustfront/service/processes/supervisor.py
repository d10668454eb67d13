"""Starting the child process, and starting it again when it dies or hangs."""

import multiprocessing
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType

import cloudpickle

from gustfront.alerts.publish import Publisher
from gustfront.core.errors import GustfrontError, log
from gustfront.service.forecaster import cause_of
from gustfront.service.memory import release_memory
from gustfront.service.outputs.ownership import writing
from gustfront.service.outputs.store import LeadTaker, remove_scratch
from gustfront.service.processes import child
from gustfront.service.processes.channel import Channel
from gustfront.service.processes.messages import (
    Changes,
    LeadArrays,
    Notice,
    NotTransferable,
    Running,
)
from gustfront.service.state import Report, ServiceState

HANG_SECONDS = 300.0
"""A child that finishes no task and no lead for this long is taken to hang."""
_LONGEST_HANG_SECONDS = 3600.0
_PAUSED_SECONDS = 1800.0
"""How long simpler models stand in for one that hangs, or that ends the process twice."""
_LONGEST_RESTART_SECONDS = 30.0
_CHECK_SECONDS = 0.1
_STARTING = threading.Lock()


class _Child:
    """One child process, with the thread that reads its messages."""

    def __init__(
        self,
        job: bytes,
        restarted: bool,
        paused: Mapping[str, float],
        take: Callable[[Report], None],
        take_lead: LeadTaker,
    ) -> None:
        own, other = socket.socketpair()
        self._channel, self._take, self._take_lead = Channel(own), take, take_lead
        self.process = multiprocessing.get_context("spawn").Process(
            target=child.main, args=(other,), name="gustfront-cycle", daemon=True
        )
        with other, _STARTING:
            # Otherwise the child would run the user's script again, which may lack a main guard.
            script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                self.process.start()
            finally:
                sys.modules["__main__"] = script
        self.heard = time.monotonic()
        self.report: Report | None = None
        self.model: str | None = None
        self.error: Exception | None = None
        start = job, restarted, dict(paused)
        self._reader = threading.Thread(target=self._read, args=(start,), daemon=True)
        self._reader.start()

    def _read(self, start: object) -> None:
        with suppress(EOFError, OSError):
            self._channel.send(start)
            while True:
                self._handle(self._channel.receive())
                self.heard = time.monotonic()

    def _handle(self, message: Changes | LeadArrays | Running | Notice | Exception) -> None:
        if isinstance(message, Changes):
            self._take(report := message.applied_to(self.report))
            self.report = report
            if report.made:
                release_memory()
        elif isinstance(message, LeadArrays):
            self._take_lead(message.index, message.arrays)
        elif isinstance(message, Running):
            self.model = message.model
        elif isinstance(message, Notice):
            log.log(message.level, message.text, *message.arguments)
        else:
            self.error = message

    def is_alive(self, wait: float) -> bool:
        self._reader.join(wait)
        return self._reader.is_alive() and self.process.is_alive()

    def end(self, grace: float) -> None:
        """It has `grace` seconds to end by itself."""
        self.process.join(grace)
        self.process.kill()
        self.process.join()
        self._reader.join(1)  # for its last messages
        self._channel.close()
        self._reader.join()

    def cause_of_end(self) -> str:
        status = self.process.exitcode or 0
        if self.error is not None:
            return f"the forecast process stopped ({cause_of(self.error)})"
        if status < 0:
            guess = ", perhaps for lack of memory" if status == -9 else ""
            return f"the forecast process was ended by signal {-status}{guess}"
        return f"the forecast process stopped with status {status}"


class Supervisor:
    """One thread must call all its methods, because on Linux a child ends with that thread."""

    def __init__(self, state: ServiceState) -> None:
        """It starts the child, and does not wait for it."""
        if multiprocessing.current_process().daemon:
            raise NotTransferable("a daemon process cannot start another process")
        try:
            self._job = cloudpickle.dumps((state.config, state.folder, state.clock))
        except Exception as error:
            raise NotTransferable(repr(error)) from None
        self._state, self._patience = state, HANG_SECONDS
        self._deaths: Counter[str] = Counter()
        """By the model that was running, since that model's last forecast."""
        self._paused: dict[str, float] = {}
        self._restarts_in_a_row, self._has_started, self._has_forecast = 0, False, False
        self._child = self._started(restarted=False)

    def _started(self, restarted: bool) -> _Child:
        started = _Child(self._job, restarted, self._paused, self._take, self._state.take_lead)
        self._state.metrics.child = started.process.pid
        return started

    def _take(self, report: Report) -> None:
        self._state.update(report)
        self._has_started = True
        for model, _ in report.made:
            self._deaths[model], self._restarts_in_a_row, self._has_forecast = 0, 0, True

    def wait_for_start(self, stop: threading.Event) -> bool:
        """Gives False if `stop` came first. It raises the child's error if the child failed."""
        while not (self._has_started or stop.is_set()):
            if not self._child.is_alive(_CHECK_SECONDS / 10):
                self._child.end(grace=3)
                raise self._child.error or GustfrontError(self._child.cause_of_end())
        return self._has_started

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not self._child.is_alive(_CHECK_SECONDS):
                self._state.interrupted = "the forecast process stopped"
                self._child.end(grace=3)
                if self._child.error is not None and not self._has_forecast:
                    raise self._child.error  # the settings do not suit the first files
                self._restart(self._child.cause_of_end(), stop, deaths=1)
            elif time.monotonic() - self._child.heard > self._patience:
                self._child.end(grace=0)
                why = f"the forecast process did not answer for {self._patience:.0f} seconds"
                # It may only have been slow.
                self._patience = min(2 * self._patience, _LONGEST_HANG_SECONDS)
                self._restart(why, stop, deaths=2)

    def _restart(self, why: str, stop: threading.Event, deaths: int) -> None:
        self._state.interrupted = why
        self._state.metrics.restarts.inc()
        log.error("%s; all sites are unknown until it has started again", why)
        self._mark_unknown(why)
        if (model := self._child.model) is not None:
            self._deaths[model] += deaths
            if self._deaths[model] >= 2:
                self._paused[model] = time.time() + _PAUSED_SECONDS
        while not stop.wait(min(2**self._restarts_in_a_row - 1, _LONGEST_RESTART_SECONDS)):
            self._restarts_in_a_row = min(self._restarts_in_a_row + 1, 10)
            try:
                self._child = self._started(restarted=True)
                return
            except OSError as error:
                log.error("cannot start the forecast process: %s; trying again", error)

    def _mark_unknown(self, why: str) -> None:
        """In the files and for the webhook, since the new child may fail as well."""
        state = self._state
        if state.latest is None:
            return
        try:
            with writing(state.folder):
                settings = state.config.model_copy(update={"webhook": None})
                publisher = Publisher(settings, state.folder, state.clock.replay)
                publisher.mark_unknown(state.latest.quantity, why)
        except (GustfrontError, OSError) as error:
            log.error("%s", error)

    def close(self) -> None:
        self._child.process.terminate()
        self._child.end(grace=3)
        if self._has_started:  # only then is the folder known to be the service's own
            with suppress(GustfrontError, OSError), writing(self._state.folder):
                remove_scratch(self._state.folder)
