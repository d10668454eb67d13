"""The live service on real observations: latency, load, memory, kills and a full disk.

python -m benchmarks.service [latency clients memory kills disk] [--model M] [--lead L] [--small]
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import xarray as xr

import gustfront
from benchmarks.common import print_table
from benchmarks.service_rig import Rig, until

Row = dict[str, str]


def latency(rig: Rig, options: argparse.Namespace) -> Row:
    """In turn with a warm process that is handed the same frames, already decoded."""
    model, seconds = gustfront.load_model(options.model), []
    for _ in range(options.rounds + 1):
        prepared = rig.prepare()
        time.sleep(0.1)
        began = time.perf_counter()
        rig.published(rig.arrive(prepared))
        served = time.perf_counter() - began
        rig.rest()
        frames = gustfront.open(sorted(rig.inputs.iterdir())[-model.needs.history :]).load()
        began = time.perf_counter()
        gustfront.forecast(frames, model, lead=options.lead, out=rig.out.parent / "direct.nc")
        seconds.append((served, time.perf_counter() - began))
    served, direct = np.median(seconds[1:], axis=0)
    return {
        "arrival to API": f"{served:.3f} s",
        "forecast and write": f"{direct:.3f} s",
        "ratio": f"{served / direct:.2f}",
    }


async def _ask(rig: Rig, seed: int, going: asyncio.Event, log: list) -> None:
    """One client on one connection, which asks again as soon as it has an answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    draw = random.Random(seed).uniform
    while going.is_set():
        lat, lon = (centre + draw(-0.2, 0.2) for centre in rig.feed.place)
        began = time.perf_counter()
        request = f"GET /api/point?lat={lat}&lon={lon} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        writer.write(request.encode())
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        answer = json.loads(body) if head.startswith(b"http/1.1 200") else {}
        log.append((began, time.perf_counter() - began, answer.get("id")))
    writer.close()


async def _under_load(rig: Rig, count: int) -> tuple[float, dict[str, list[float]], int]:
    """The seconds until a client sees the new forecast, the queries' seconds, and the errors."""
    going, log, prepared = asyncio.Event(), [], rig.prepare()
    going.set()
    tasks = [asyncio.create_task(_ask(rig, seed, going, log)) for seed in range(count)]
    await asyncio.sleep(1)
    began, forecast = time.perf_counter(), rig.arrive(prepared)
    while log[-1][2] != forecast.stem:
        await asyncio.sleep(0.002)
    seconds = time.perf_counter() - began
    going.clear()
    await asyncio.gather(*tasks)
    queries = {
        "idle": [took for start, took, _ in log if began - 0.7 < start < began - 0.1],
        "forecasting": [took for start, took, _ in log if start >= began],
    }
    return seconds, queries, sum(name is None for _, _, name in log)


def clients(rig: Rig, options: argparse.Namespace) -> list[Row]:
    """Forecasts with no clients, with 50 and with one take turns."""
    results = {0: [], 50: [], 1: []}
    for _, count in itertools.product(range(options.rounds), results):
        if count:
            results[count].append(asyncio.run(_under_load(rig, count)))
        else:
            prepared, began = rig.prepare(), time.perf_counter()
            rig.published(rig.arrive(prepared))
            results[0].append(time.perf_counter() - began)
        rig.rest()
    idle, rows = np.median(results.pop(0)), []
    for count, each in results.items():
        seconds, queries, errors = zip(*each, strict=True)
        pooled = {name: np.concatenate([q[name] for q in queries]) for name in queries[0]}
        rows.append(
            {
                "clients": str(count),
                "queries": str(sum(map(len, pooled.values()))),
                "errors": str(sum(errors)),
                **{f"p95 {k}": f"{1000 * np.percentile(v, 95):.1f} ms" for k, v in pooled.items()},
                "forecast, no clients": f"{idle:.2f} s",
                "with clients": f"{np.median(seconds):.2f} s",
                "ratio": f"{np.median(seconds) / idle:.2f}",
            }
        )
    return rows


def memory(rig: Rig, options: argparse.Namespace) -> Row:
    """Of all the service's processes together, with a map's requests after each cycle."""
    sizes, models, child = [], Counter(), rig.child.pid
    for cycle in range(options.cycles):
        rig.published(rig.arrive(), pause=0.03)
        for path in ("status", "map.png", "warnings.geojson", "skill"):
            rig.client.get(f"/api/{path}").raise_for_status()
        models[rig.client.get(rig.point).raise_for_status().json()["model"]] += 1
        sizes.append([process.memory_info().rss / 1e6 for process in rig.processes()])
        if cycle % 25 == 24:
            print(f"cycle {cycle + 1}: {np.median(sizes[-25:], 0).round()} MB", file=sys.stderr)
    assert rig.child.pid == child, "the child process was restarted"
    tenths = [np.median(part) for part in np.array_split(np.sum(sizes, axis=1), 10)]
    return {
        "cycles": ", ".join(f"{count} by {model}" for model, count in models.items()),
        "MB, median of each tenth": " ".join(f"{size:.0f}" for size in tenths),
        "highest over lowest": f"{max(tenths) / min(tenths):.3f}",
        "files kept": str(len(list(rig.out.rglob("*.nc")))),
        "open files": str(sum(process.num_fds() for process in rig.processes())),
    }


def faults(rig: Rig, sound: set[tuple[Path, int]]) -> int:
    """Visible files that do not read whole, and events that are missing from the log or doubled."""
    found, out = 0, rig.out
    for path in (
        p for p in out.rglob("*") if p.is_file() and "/." not in str(p.relative_to(out.parent))
    ):
        if (key := (path, path.stat().st_mtime_ns)) in sound:
            continue
        try:
            if path.suffix == ".nc":
                field = xr.load_dataset(path)[rig.feed.quantity]
                assert field.notnull().any(("y", "x")).all()
            elif path.suffix == ".jsonl":
                numbers = [json.loads(line)["sequence"] for line in path.read_text().splitlines()]
                assert numbers == list(range(1, len(numbers) + 1))
            elif path.suffix in (".xml", ".atom"):
                ElementTree.parse(path)
            else:
                json.loads(path.read_text())
            sound.add(key)
        except Exception as error:
            print(path, repr(error))
            found += 1
    return found


def _has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _clear_while_down(rig: Rig) -> int:
    """How many sites the API and the file call `clear` while the service has no working child."""
    until(lambda: "forecast process" in (rig.get("/health")["reason"] or ""), 0.01)
    path = rig.out / "warnings.geojson"
    until(lambda: json.loads(path.read_text())["stale"], 0.01)
    features = json.loads(path.read_text())["features"] + rig.get(f"/api/{path.name}")["features"]
    sites = rig.get("/api/warnings")["sites"] + [each["properties"] for each in features]
    return sum(site["status"] == "clear" for site in sites)


def kills(rig: Rig, options: argparse.Namespace) -> Row:
    """SIGKILL for the parent, the child or both, at a random moment after a file has arrived."""
    draw, sound, found, midway, clear, orphaned = random.Random(0).uniform, set(), 0, 0, 0, 0.0
    began = time.perf_counter()
    rig.published(rig.arrive(), pause=0.01)
    cycle = time.perf_counter() - began
    rig.rest()
    for victims in ("parent", "child", "parent and child") * 7:
        child = rig.child
        forecast = rig.arrive()
        time.sleep(draw(0, 1.5 * cycle))
        for name, process in (("parent", rig.parent), ("child", child)):
            if name in victims:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        began = time.perf_counter()
        until(partial(_has_ended, child), 0.001)
        orphaned = max(orphaned, (time.perf_counter() - began) * (victims == "parent"))
        midway += any(rig.out.rglob(".gustfront-*"))
        if victims == "child":
            clear += _clear_while_down(rig)
        else:
            rig.parent.wait()
            found += faults(rig, sound)
            rig.start()
        rig.published(forecast, pause=0.05)
        until(lambda: rig.get("/api/warnings")["stale"] is False)
        rig.rest()
        found += faults(rig, sound) + (rig.get("/api/forecasts/latest")["model"] != options.model)
    return {
        "kills, each resumed": "21",
        "in mid-write": str(midway),
        "faults": str(found),
        "clear while down": str(clear),
        "child outlived its parent by": f"{orphaned:.3f} s",
        "scratch left": str(len(list(rig.out.rglob(".gustfront-*")))),
        "events": str(len(rig.client.get("/api/warnings/log?limit=1000").json())),
    }


def disk(rig: Rig, options: argparse.Namespace) -> Row:
    """A limit on the size of files stands in for a full disk. It needs Linux.

    In the last trial the child is also killed, so it must start again while the disk is full.
    """
    size, sound, found = (rig.out / "latest.nc").stat().st_size, set(), 0
    rooms, usual = (0, 4096, 20_000, size // 2, 0), rig.parent.rlimit(psutil.RLIMIT_FSIZE)

    def limit(room: int) -> None:
        for process in rig.processes():
            process.rlimit(psutil.RLIMIT_FSIZE, (room, usual[1]))

    def names_the_cause() -> bool:
        return "File too large" in str(rig.get("/health")["problems"])

    for trial, room in enumerate(rooms, start=1):
        limit(room)
        forecast = rig.arrive()
        until(names_the_cause)
        if trial == len(rooms):
            rig.child.kill()
            until(lambda: "gustfront_restarts_total 1" in rig.client.get("/metrics").text)
            until(lambda: "warnings." in str(rig.get("/health")["problems"]))
            found += sum(site["status"] != "unknown" for site in rig.get("/api/warnings")["sites"])
        health = rig.client.get("/health")
        print(f"room for {room} bytes: {health.json()['reason']}")
        rig.client.get(rig.point).raise_for_status()
        found += faults(rig, sound) + forecast.exists() + health.is_success
        limit(usual[0])
        rig.published(forecast, pause=0.05)
        until(lambda: rig.client.get("/health").is_success)
        rig.rest()
    return {
        "full disks, each resumed": str(len(rooms)),
        "faults": str(found + faults(rig, sound)),
        "scratch left": str(len(list(rig.out.rglob(".gustfront-*")))),
    }


def main() -> None:
    parts = {part.__name__: part for part in (latency, clients, memory, kills, disk)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="drift", help="`latency` needs a model for rain")
    parser.add_argument("--lead", default="1h")
    parser.add_argument("--small", action="store_true", help="crop the radar to 200 x 200")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cycles", type=int, default=500)
    options = parser.parse_args()
    for name in options.parts:
        with (
            tempfile.TemporaryDirectory() as folder,
            Rig(Path(folder), options.model, options.lead, options.small) as rig,
        ):
            rows = parts[name](rig, options)
        print_table(rows if isinstance(rows, list) else [rows])


if __name__ == "__main__":
    main()
