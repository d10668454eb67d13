"""Time and peak memory of every command, call and endpoint, at the usual size and ten times it.

Give words to run only the parts or jobs that have them in their names: `start`, `http`, `ingest`.
"""

import contextlib
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx

from benchmarks import everything_inputs
from benchmarks.common import DATA, command, in_a_new_process, peak_gigabytes, print_table, race
from benchmarks.everything_jobs import jobs

SCALES = (1, 10)
GUSTFRONT = (sys.executable, "-m", "gustfront")


def _process(*words: object) -> Callable[[], object]:
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def _afresh(work: Callable[[], object]) -> object:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return work()


def start(scratch: Path) -> None:
    script, out = Path(__file__).with_name("knmi_scripts.py"), scratch / "a.nc"
    knmi = everything_inputs.KNMI
    forecast = (*GUSTFRONT, "forecast", knmi, "--lead", "2h", "-o", out, "--model")
    seconds = race(
        {
            "pysteps' extrapolation, scripted": _process(
                sys.executable, script, "pysteps", knmi, scratch / "b.nc"
            ),
            "`forecast --model extrapolation`": _process(*forecast, "extrapolation"),
            "`forecast --model drift`": _process(*forecast, "drift"),
            "Imports, reading and writing alone": _process(
                sys.executable, script, "floor", knmi, scratch / "c.nc"
            ),
            "`import typer`": _process(sys.executable, "-c", "import typer"),
            "`gustfront --help`": _process(*GUSTFRONT, "--help"),
        },
        rounds=3,
    )
    print_table([{"Whole process": job, "Seconds": f"{s:.3f}"} for job, s in seconds.items()])


def continent(scratch: Path) -> None:
    mrms = ("forecast", DATA / "formats/mrms", "--lead", "5h", "--model", "extrapolation")
    seconds, peak = command(*mrms, "-o", scratch / "mrms.nc")
    print(f"MRMS, 3500 x 7000, 30 leads of extrapolation: {seconds:.1f} s, {peak:.2f} GB\n")


def _call(folder: Path, name: str, scale: int) -> tuple[dict[str, float], float]:
    os.chdir(folder)
    logging.disable()
    job = jobs(scale)[name]
    seconds = race({"call": partial(_afresh, job.call)}, rounds=1)
    peak = peak_gigabytes()
    if job.floor:
        seconds |= race({"floor": partial(_afresh, job.floor)}, rounds=1)
    return seconds, peak


def job_row(folders: dict[int, Path], name: str) -> dict[str, str]:
    cells: dict[str, list[str]] = {}
    for scale, folder in folders.items():
        job = jobs(scale)[name]
        with contextlib.chdir(folder):
            whole = job.command and _afresh(partial(command, *job.command.split()))
        seconds, peak = in_a_new_process(_call, folder, name, scale)
        for column, text in {
            "Command, s": whole and f"{whole[0]:.1f}",
            "GB": whole and f"{whole[1]:.2f}",
            "Python, s": f"{seconds['call']:.2f}",
            "Python, GB": f"{peak:.2f}",
            "Over the floor": f"{seconds['call'] / seconds['floor']:.1f}x" if job.floor else "",
        }.items():
            cells.setdefault(column, []).append(text)
    figures = {column: " / ".join(filter(None, texts)) for column, texts in cells.items()}
    print(name, figures, file=sys.stderr)  # the whole table takes ten minutes
    return {"Job": name, "Usual size": job.grows, **figures, "Floor": job.floor_is}


@contextlib.contextmanager
def _served(folder: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    words = [*GUSTFRONT, "serve", "radar.nc", "-o", "live", "--sites", "sites.csv"]
    shutil.rmtree(folder / "live", ignore_errors=True)
    options = ["--port", port, "--stale-after", "99999d"]
    with (
        subprocess.Popen([*words, *options], cwd=folder, stderr=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        try:
            while server.poll() is None:
                time.sleep(2)
                with contextlib.suppress(httpx.TransportError):
                    if client.get("/api/forecasts/latest").is_success:
                        break
            time.sleep(5)  # warnings and scores follow the forecast
            yield client
        finally:
            server.terminate()


def http(folders: dict[int, Path]) -> None:
    rows: dict[str, list[str]] = {}
    for folder in folders.values():
        with _served(folder) as client:
            widths = iter(range(1024, 2048))  # so that no picture comes from a cache
            gets = {
                path: partial(client.get, path, params={"lat": 52.1, "lon": 5.2})
                for template in ("/", *client.get("/openapi.json").json()["paths"])
                if (path := template.replace("{forecast}", "latest")) and "{" not in path
            }
            gets["/api/map.png"] = lambda get=client.get, widths=widths: get(
                "/api/map.png", params={"width": next(widths)}
            )
            for get in gets.values():
                get().raise_for_status()
            for path, seconds in race(gets, rounds=9).items():
                rows.setdefault(path, []).append(f"{1e3 * seconds:.1f}")
    print_table([{"GET": f"`{path}`", "ms": " / ".join(times)} for path, times in rows.items()])


def main(words: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    with tempfile.TemporaryDirectory() as scratch:
        for part in (start, continent):
            if wanted(part.__name__):
                part(Path(scratch))
        names = list(filter(wanted, jobs(1)))
        if not (names or wanted("http")):
            return
        kept = Path(os.environ.get("GUSTFRONT_BENCHMARK_INPUTS", scratch))
        folders = {scale: kept / str(scale) for scale in SCALES}
        for scale, folder in folders.items():
            if not folder.exists():
                in_a_new_process(everything_inputs.build, folder, scale)
        print_table([job_row(folders, name) for name in names])
        if wanted("http"):
            http(folders)


if __name__ == "__main__":
    main(sys.argv[1:])
