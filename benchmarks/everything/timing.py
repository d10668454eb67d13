"""Timing one job at both sizes. Its calls run in a process of their own, to know their memory."""

import contextlib
import logging
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.common import command, in_a_new_process, peak_gigabytes
from benchmarks.everything.floors import Work
from benchmarks.everything.inputs import built
from benchmarks.everything.jobs import PARTS, Job

SCALES = (1, 10)
_LEAST_SECONDS, _MOST_RUNS = 0.6, 7


def _at_each_scale(folder: Path, part: str, name: str) -> Iterator[tuple[int, Job]]:
    """The current folder is that of the scale's inputs."""
    for scale in SCALES:
        (folder / str(scale)).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder / str(scale)):
            yield scale, next(job for job in PARTS[part](scale) if job.name == name)


def build_inputs(folder: Path, part: str, names: Sequence[str]) -> None:
    logging.disable()
    for name in names:
        for scale, job in _at_each_scale(folder, part, name):
            for each in job.inputs:
                built(each, scale)


def _empty_out() -> None:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def _seconds(work: Work, clock: Callable[[], float], warm_up: bool) -> float:
    """Quick work is repeated, and its median is taken."""
    runs: list[float] = []
    while len(runs) < _MOST_RUNS and sum(runs[warm_up:]) < _LEAST_SECONDS:
        _empty_out()
        start = clock()
        work()
        runs.append(clock() - start)
    return statistics.median(runs[warm_up:])


def _calls(folder: Path, part: str, name: str, rough: bool) -> dict[str, list[str]]:
    logging.disable()
    clock = time.process_time if rough else time.perf_counter
    calls, peaks = {}, []
    for scale, job in _at_each_scale(folder, part, name):
        calls[scale] = _seconds(job.call, clock, warm_up=job.warm_up or scale == 1)
        peaks.append(peak_gigabytes())
        shutil.rmtree("made", ignore_errors=True)
        Path("out").rename("made")
    ratios = [
        calls[scale] / _seconds(job.floor.prepare(), clock, warm_up=job.warm_up or scale == 1)
        for scale, job in _at_each_scale(folder, part, name)
        if job.floor
    ]
    return {
        "Python, s": [f"{seconds:.2f}" for seconds in calls.values()],
        "Python, GB": [f"{peak:.2f}" for peak in peaks],
        "Over the floor": [f"{ratio:.1f}x" for ratio in ratios],
    }


def job_row(folder: Path, part: str, name: str, rough: bool) -> dict[str, str]:
    commands = []
    for _, job in _at_each_scale(folder, part, name):
        if job.command and not rough:
            _empty_out()
            commands.append(command(*job.command.split()))
    cells = {
        "Command, s": [f"{seconds:.1f}" for seconds, _ in commands],
        "Command, GB": [f"{peak:.2f}" for _, peak in commands],
        **in_a_new_process(_calls, folder, part, name, rough),
    }
    row = {"Job": name, "Usual size": job.size} | {k: " / ".join(v) for k, v in cells.items()}
    row["Floor"] = job.floor.name if job.floor else ""
    print(*row.values(), sep=" | ", file=sys.stderr)  # a whole table takes minutes
    return row
