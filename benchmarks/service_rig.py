"""A real `gustfront serve` with its child process, and the observations that it is fed."""

import itertools
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.service_feeds import Arrival, feed_for


def until(ready: Callable[[], object], pause: float = 0.05, seconds: float = 200) -> None:
    for _ in range(int(seconds / pause)):
        if ready():
            return
        time.sleep(pause)
    raise TimeoutError(f"waited {seconds} s")


class Service:
    def __init__(self, folder: Path, *arguments: object) -> None:
        self.out, self._log = folder / "out", folder / "log"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60)
        self._clock = folder / "clock"
        self._clock.touch()
        words = self._clock, "serve", *arguments, "-o", self.out, "--port", self.port
        self._command = [sys.executable, "-m", "benchmarks.service_clock", *map(str, words)]

    def set_clock(self, time: object) -> None:
        seconds = int(np.datetime64(time, "s").astype(int))
        os.utime(self._clock, (seconds, seconds))

    def __enter__(self):
        self.start()
        try:
            until(lambda: self.get("/api/warnings").get("stale") is False)
            self.rest()
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, *error: object) -> None:
        for process in self.processes():
            process.kill()
        self.parent.wait()
        if error[0] is not None:
            print(self._log.read_text()[-2000:], file=sys.stderr)

    def start(self) -> None:
        with self._log.open("a") as log:
            self.parent = psutil.Popen(self._command, stderr=log, stdin=subprocess.DEVNULL)

    def processes(self) -> list[psutil.Process]:
        """The parent, the child, and the resource tracker that Python starts with a child."""
        return [self.parent, *self.parent.children()] if self.parent.poll() is None else []

    @property
    def child(self) -> psutil.Process:
        return next(p for p in self.parent.children() if "spawn_main" in " ".join(p.cmdline()))

    def get(self, path: str) -> dict:
        """It is empty while the service does not answer."""
        assert self.parent.poll() is None, "the service has stopped"
        with suppress(httpx.TransportError):
            return self.client.get(path).json()
        return {}

    def rest(self) -> None:
        """Wait until the work that follows a forecast is done too."""

        def times() -> tuple[float, bool]:
            processes = self.processes()
            running = any(p.status() != psutil.STATUS_SLEEPING for p in processes)
            return sum(sum(p.cpu_times()[:2]) for p in processes), running

        def idle() -> bool:
            before, was_running = times()
            time.sleep(0.3)
            after, is_running = times()
            return after - before < 0.025 and not (was_running or is_running)

        until(idle)


class Rig(Service):
    def __init__(self, folder: Path, model: str, lead: str, small: bool) -> None:
        self.inputs, config = folder / "inputs", folder / "service.toml"
        self.inputs.mkdir()
        self.feed, self._numbers = feed_for(model, small)(self.inputs), itertools.count()
        config.write_text(f"sites = {self.feed.sites}")
        options = "--config", config, "--model", model, "--lead", lead, *self.feed.options
        super().__init__(folder, self.inputs, *options)
        self.point = "/api/point?lat={}&lon={}".format(*self.feed.place)
        for _ in range(self.feed.history):
            self.arrive()

    def prepare(self) -> tuple[Arrival, Path]:
        """What makes the next observations arrive, and the path that their forecast will have."""
        number = next(self._numbers)
        name = f"{self.feed.time(number):%Y%m%dT%H%M%S}Z.nc"
        arrival = self.feed.prepare(number)
        self.set_clock(self.feed.time(number))
        return arrival, self.out / "forecasts" / name

    def arrive(self, prepared: tuple[Arrival, Path] | None = None) -> Path:
        arrival, forecast = prepared or self.prepare()
        arrival()
        return forecast

    def published(self, forecast: Path, pause: float = 0.003) -> None:
        """Wait until it is on disk and is the API's latest."""
        until(forecast.exists, pause)
        until(lambda: self.get("/api/forecasts/latest").get("id") == forecast.stem, pause)
