"""Whole processes: the start-up beside pysteps, a continental forecast, and the demo."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.common import DATA, command, print_table, race
from benchmarks.everything.grid_files import KNMI

_GUSTFRONT = (sys.executable, "-m", "gustfront")


def _process(*words: object) -> Callable[[], object]:
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def start(scratch: Path) -> None:
    script = sys.executable, Path(__file__).parents[1] / "knmi_scripts.py"
    forecast = (*_GUSTFRONT, "forecast", KNMI, "--lead", "2h", "-o", scratch / "a.nc", "--model")
    seconds = race(
        {
            "pysteps' extrapolation, scripted": _process(
                *script, "pysteps", KNMI, scratch / "b.nc"
            ),
            "`forecast --model extrapolation`": _process(*forecast, "extrapolation"),
            "`forecast --model drift`": _process(*forecast, "drift"),
            "Imports, reading and writing alone": _process(
                *script, "floor", KNMI, scratch / "c.nc"
            ),
            "`import typer`": _process(sys.executable, "-c", "import typer"),
            "`gustfront --help`": _process(*_GUSTFRONT, "--help"),
        },
        rounds=3,
    )
    print_table([{"Whole process": job, "Seconds": f"{s:.3f}"} for job, s in seconds.items()])


def continent(scratch: Path) -> None:
    mrms = ("forecast", DATA / "formats/mrms", "--lead", "5h", "--model", "extrapolation")
    seconds, peak = command(*mrms, "-o", scratch / "mrms.nc")
    print(f"MRMS, 3500 x 7000, 30 leads of extrapolation: {seconds:.1f} s, {peak:.2f} GB\n")


def demo(scratch: Path) -> None:
    seconds, peak = command("demo", "-o", scratch / "demo")
    print(f"`gustfront demo`: {seconds:.1f} s, {peak:.2f} GB\n")


PROCESSES = {part.__name__: part for part in (start, continent, demo)}
