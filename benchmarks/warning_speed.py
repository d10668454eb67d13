"""What many sites cost: `python -m benchmarks.warning_speed`.

It times a cycle of the service, and `warn` from a file, in CPU seconds on the KNMI grid.
"""

import argparse
import json
import logging
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gustfront
from benchmarks.common import DATA
from gustfront.service.clocks import Clock
from gustfront.service.config import load_config
from gustfront.service.cycle import Cycle

FILES = sorted((DATA / "rain/knmi-2010").glob("*.h5"))[20:30]


def site_list(folder: Path, radius: str, count: int) -> Path:
    places = np.random.default_rng(0).uniform((51, 3.5), (53.3, 7), (count, 2))
    rows = [
        f"{n},{lat:.4f},{lon:.4f},{radius},{(2, 8)[n % 2]},30%"
        for n, (lat, lon) in enumerate(places)
    ]
    (path := folder / "sites.csv").write_text(
        "\n".join(["name,lat,lon,radius,threshold,probability", *rows])
    )
    return path


def cycle_seconds(folder: Path, sites: Path) -> float:
    """The median CPU time of the service's work for one new frame."""
    (radar := folder / "radar").mkdir()
    times, clock, cycle, seconds = gustfront.open(FILES)["time"].values, Clock(), None, []
    for path, now in zip(FILES, times.astype("datetime64[s]"), strict=True):
        (radar / path.name).write_bytes(path.read_bytes())
        clock.now = lambda now=now: now
        cycle = cycle or Cycle(load_config(None, radar, sites), folder / "out", clock)
        start = time.process_time()
        cycle.poll()
        while cycle.step():
            pass
        seconds.append(time.process_time() - start)
    assert json.loads((folder / "out/warnings.geojson").read_bytes())["reference_time"] == f"{now}Z"
    return float(np.median(seconds[5:]))


def measure(job: str, radius: str, count: str) -> None:
    logging.disable()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sites = site_list(folder, radius, int(count))
        if job == "cycle":
            seconds = cycle_seconds(folder, sites)
        else:
            gustfront.forecast(gustfront.open(FILES), out=folder / "a.nc")
            start = time.process_time()
            gustfront.warn(folder / "a.nc", sites)
            seconds = time.process_time() - start
    print(f"{seconds:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=3, metavar=("JOB", "RADIUS", "SITES"))
    given = parser.parse_args()
    if given.one:
        return measure(*given.one)
    for job in ("cycle 10km 1", "cycle 10km 1000", "warn 10km 1000", "warn 1000km 1000"):
        words = [sys.executable, "-m", __spec__.name, "--one", *job.split()]
        print(f"{job}: {subprocess.check_output(words, text=True).strip()}")


if __name__ == "__main__":
    main()
