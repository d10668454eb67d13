"""The speed of `drift`: beside STEPS, on more cores, and on a continent.

Name one or more of `steps`, `cores`, `continent`, `region` and `ensemble` to run only those.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

import gustfront
from benchmarks import drift_peers
from benchmarks.common import DATA, Case, cases, command, in_a_new_process, print_table, race
from gustfront.core import arrays

MRMS = DATA / "formats/mrms"
THIRTY_LEADS = "--lead", "60min", "--step", "2min"
BOX = -91, 30, -85, 35
"""It holds heavy storms."""
ENSEMBLES = {"`drift`": 0, "With 20 members": drift_peers.MEMBERS}


def _cases() -> list[Case]:
    storm = gustfront.open(DATA / "rain/us-storms/storm-8.nc").isel(time=slice(8, 12)).load()
    return [Case("storm-8", storm, np.empty(0)), *cases(storms=[7])[::2]]


def _one_thread(work: Callable, *arguments: object):
    with patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        return in_a_new_process(work, *arguments)


def _beside_steps(case: Case) -> dict[str, str]:
    """Ours runs both before and after STEPS, so that a slow spell of the machine hits both."""
    cv2.setNumThreads(1)
    ours = {name: lambda n=n: case.nowcast("drift", n) for name, n in ENSEMBLES.items()}
    before = race(ours, 5, time.process_time)
    theirs = drift_peers.run(drift_peers.steps, case)[1]
    after = race(ours, 5, time.process_time)
    seconds = {name: (before[name] + after[name]) / 2 for name in ours}
    cells = {name: f"{each:.2f} ({theirs / each:.0f}x)" for name, each in seconds.items()}
    return {"Case": case.event, "STEPS, 20 members": f"{theirs:.1f}", **cells}


def steps() -> None:
    print_table([_one_thread(_beside_steps, case) for case in _cases()])


def _on_threads(count: int, work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        cv2.setNumThreads(count)
        with patch.object(arrays, "THREADS", count):
            work()

    return run


def cores() -> None:
    counts = [count for count in (1, 2, 4, 8) if count <= arrays.THREADS]
    jobs = {
        f"{case.event}, {name}": (lambda case=case, n=n: case.nowcast("drift", n), 9)
        for case in _cases()
        for name, n in ENSEMBLES.items()
    }
    part = gustfront.open(MRMS).isel(y=slice(1000, 3000), x=slice(3000, 5500)).load()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        # To a file: in memory, the system's time for a new gigabyte of pages would hide the rest.
        options = {"lead": "30min", "step": "5min", "out": Path(scratch) / "part.nc"}
        jobs["MRMS, 2000 x 2500"] = lambda: gustfront.forecast(part, **options), 5
        for name, (work, rounds) in jobs.items():
            seconds = race({str(count): _on_threads(count, work) for count in counts}, rounds)
            cells = {
                f"Cores: {n}": f"{s:.2f} ({seconds['1'] / s:.2f}x)" for n, s in seconds.items()
            }
            rows.append({"Seconds": name, **cells})
    print_table(rows)


@contextmanager
def _forecast(label: str, *options: object) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "mrms.nc"
        seconds, peak = command("forecast", MRMS, *options, "-o", out)
        print(f"{label}: {seconds:.0f} s, {peak:.2f} GB, file {out.stat().st_size / 1e9:.2f} GB")
        yield out


def continent() -> None:
    with _forecast("MRMS, 30 leads", *THIRTY_LEADS):
        pass


def ensemble() -> None:
    with _forecast("MRMS, 30 leads with 20 members", *THIRTY_LEADS, "--members", 20):
        pass


def region() -> None:
    """How far a box differs from the whole."""
    box = "--bbox", ",".join(map(str, BOX))
    with _forecast("MRMS, 30 leads in a box", *THIRTY_LEADS, *box):
        pass
    options = "--lead", "60min", "--step", "20min"
    with _forecast("Whole", *options) as whole, _forecast("Box", *options, *box) as inside:
        part = gustfront.open_forecast(inside)
        same = gustfront.open_forecast(whole).sel(x=part["x"], y=part["y"], method="nearest")
        for name in ("probability", "rain_rate"):
            print(f"{name} differs by {np.nanmax(abs(same[name].values - part[name].values)):.1e}")


if __name__ == "__main__":
    for each in (steps, cores, continent, region, ensemble):
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            each()
