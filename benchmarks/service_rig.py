"""A real `gustfront serve` process, fed with the KNMI files for as long as a benchmark likes."""

import itertools
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import httpx
import numpy as np
import psutil

from benchmarks.common import DATA

FILES = sorted((DATA / "rain/knmi-2010").glob("*.h5"))
START, STEP = datetime(2010, 8, 26), timedelta(minutes=5)
CONFIG = """
stale_after = "99999d"  # the files are from 2010, and warnings must still be worked out
sites = [
    {name = "Schiphol", lat = 52.31, lon = 4.76, threshold = 4},
    {name = "Rotterdam", lat = 51.92, lon = 4.48, radius = "10km", threshold = [2, 8]},
    {name = "Veluwe", lat = 52.2, lon = 5.8, radius = "15km", total = 2},
]
"""


def until(ready: Callable[[], object], pause: float = 0.05, seconds: float = 200) -> None:
    for _ in range(int(seconds / pause)):
        if ready():
            return
        time.sleep(pause)
    raise TimeoutError(f"waited {seconds} s")


class Rig:
    def __init__(self, folder: Path, model: str, *options: str, out: Path | None = None) -> None:
        self.radar, self.out = folder / "radar", out or folder / "out"
        self.radar.mkdir()
        (folder / "service.toml").write_text(CONFIG)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60)
        self._command = [
            *(sys.executable, "-m", "gustfront", "serve", self.radar, "-o", self.out),
            *("--config", folder / "service.toml", "--model", model, "--port", str(self.port)),
            *options,
        ]
        self._log, self._numbers = folder / "log", itertools.count()

    def __enter__(self) -> "Rig":
        for _ in range(4):
            newest = self.arrive()
        self.start()
        self.published(newest)
        self.rest()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        if error[0] is not None:
            print(self._log.read_text()[-2000:], file=sys.stderr)

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = psutil.Popen(self._command, stderr=log, stdin=subprocess.DEVNULL)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def prepare(self) -> tuple[Path, datetime]:
        """The next file, still hidden. Past the last one, the day runs backward and forward."""
        number, last = next(self._numbers), len(FILES) - 1
        hidden, end = self.radar / ".arriving", START + number * STEP
        shutil.copyfile(FILES[last - abs(number % (2 * last) - last)], hidden)
        with h5py.File(hidden, "r+") as file:
            for name, when in (("start", end - STEP), ("end", end)):
                text = f"{when:%d}-AUG-{when:%Y;%H:%M:%S}.000"
                file["overview"].attrs[f"product_datetime_{name}"] = np.bytes_(text)
        return hidden, end

    def arrive(self, prepared: tuple[Path, datetime] | None = None) -> Path:
        """Gives the path that its forecast will have."""
        hidden, end = prepared or self.prepare()
        hidden.rename(self.radar / f"RAD_NL25_RAP_5min_{end:%Y%m%d%H%M}.h5")
        return self.out / "forecasts" / f"{end:%Y%m%dT%H%M%S}Z.nc"

    def published(self, forecast: Path) -> None:
        """Wait until it is on disk and is the API's latest."""

        def served() -> bool:
            try:
                return self.client.get("/api/forecasts/latest").json().get("id") == forecast.stem
            except httpx.TransportError:
                return False

        until(forecast.exists, 0.002)
        until(served, 0.002)

    def rest(self) -> None:
        """Wait until the work that follows a forecast is done too."""

        def idle() -> bool:
            before = sum(self.process.cpu_times()[:2])
            time.sleep(0.3)
            return sum(self.process.cpu_times()[:2]) - before < 0.025

        until(idle)
