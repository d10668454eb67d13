"""Running the cycle whenever a source changes or the clock moves on."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gustfront.core.errors import GustfrontError
from gustfront.service.clocks import Clock
from gustfront.service.config import Config
from gustfront.service.cycle import Cycle, Supervision
from gustfront.service.outputs.ownership import writing

POLL_SECONDS = 1.0
"""How often the sources are listed, for file systems that do not report changes."""


@contextmanager
def started_cycle(
    config: Config, folder: Path, clock: Clock, supervision: Supervision
) -> Iterator[Cycle]:
    with writing(folder):
        cycle = Cycle(config, folder, clock, supervision)
        if clock.replay and not len(cycle.inputs.times):
            for problem in cycle.unused_files(at_once=True):
                raise problem.within("there is nothing to replay")
            raise GustfrontError("there is nothing to replay")
        cycle.report()
        yield cycle


def run_cycles(cycle: Cycle, stop: threading.Event) -> None:
    changed, ending, due = threading.Event(), threading.Event(), 0.0
    watching = [(watcher.watch, changed.set, ending) for watcher in cycle.watchers]
    with in_background(watching, ending.set):
        while not stop.is_set():
            if changed.is_set() or time.monotonic() >= due:
                changed.clear()
                began = time.monotonic()
                cycle.poll()
                # A huge folder is listed less often, so that time is left for forecasting.
                spent = time.monotonic() - began
                due = time.monotonic() + min(max(POLL_SECONDS, 20 * spent), 20)
            if not cycle.step():
                changed.wait(min(cycle.clock.tick(cycle.inputs.times), POLL_SECONDS))


@contextmanager
def in_background(calls: list[tuple[Any, ...]], end: Callable[[], None]) -> Iterator[None]:
    """A thread for each function and its arguments. `end` must make them all return."""
    threads = [threading.Thread(target=work, args=rest, daemon=True) for work, *rest in calls]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        end()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(3)
