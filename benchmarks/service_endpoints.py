"""Every endpoint of the service, on a usual input and on one ten times as large.

The floor is a bare server that sends the same bytes from memory.

python -m benchmarks.service_endpoints [rain wind]
"""

import contextlib
import itertools
import multiprocessing
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse

import gustfront
from benchmarks.common import DATA, print_table, race
from benchmarks.service_rig import Service
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations
from gustfront.io.writers import write_observations

SCALES, ROUNDS = (1, 10), 15
NOW = pd.Timestamp("2024-06-01T12:00")
PLACE = "lat=52.1&lon=5.2"


def _places(count: int) -> pd.DataFrame:
    places = np.random.default_rng(count).uniform((51, 3.5), (53, 6.5), (count, 2))
    return pd.DataFrame(places, columns=["lat", "lon"]).rename(index="place {}".format)


def rain(folder: Path, scale: int) -> tuple[list[object], list[str]]:
    """Finnish radar, mirrored out to 400 x 400 pixels with 20 sites, or ten times each."""
    side, source = round(400 * scale**0.5), sorted((DATA / "rain/finland").glob("*.nc"))[0]
    radar = gustfront.open(source, quantity="rain_rate")
    radar = radar.isel(time=slice(10, 18), y=slice(500, 900), x=slice(200, 600))
    field = radar["rain_rate"].variable
    wide = type(field)(field.dims, np.pad(field, [(0, 0), *[(0, side - 400)] * 2], "symmetric"))
    crs = "+proj=laea +lat_0=52 +lon_0=5 +datum=WGS84"
    grid = Grid.from_corner((side, side), -side * 500, side * 500, 1000, 1000, crs)
    wide.attrs, times = field.attrs, pd.date_range(end=NOW, periods=8, freq="5min").values
    observations = make_observations({"rain_rate": wide}, times, grid, {})
    write_observations(observations, folder / "radar.nc")
    sites = _places(20 * scale).assign(threshold=0.5, radius="5km")
    sites.to_csv(folder / "sites.csv", index_label="name")
    options = "--sites", folder / "sites.csv", "--totals", "1h", "--step", "5min", "--keep", "5min"
    return [folder / "radar.nc", *options], [
        *("/", "/assets/leaflet.js", "/openapi.json", "/health", "/metrics"),
        *("/api/status", "/api/forecasts", "/api/forecasts/latest", "/api/forecasts/latest.nc"),
        *(f"/api/point?{PLACE}", "/api/skill", "/api/warnings", "/api/warnings.geojson"),
        *("/api/warnings/log", "/api/warnings.atom", "/api/cap/{name}.xml"),
        *("/api/towns?name=utr", f"/api/towns/nearest?{PLACE}", "/api/basemap.geojson"),
        *("/api/map.png", "/api/map.png?threshold=1", "/api/map.png?layer=total"),
    ]


def wind(folder: Path, scale: int) -> tuple[list[object], list[str]]:
    """A day of random readings from 30 stations, or from 300."""
    times = pd.DataFrame({"time": pd.date_range(end=NOW, periods=144, freq="10min")})
    table = times.merge(_places(30 * scale).rename_axis("station").reset_index(), how="cross")
    draw = np.random.default_rng(0).uniform
    table = table.assign(speed=draw(2, 9, len(table)), direction=draw(200, 280, len(table)))
    table.to_csv(folder / "wind.csv", index=False)
    options = "--unit", "m/s", "--timezone", "UTC", "--keep", "5min"
    return [folder / "wind.csv", *options], ["/api/stations", "/api/stations?name=place+7"]


def _bare_server(listener: socket.socket, bodies: list[bytes]) -> None:
    app = FastAPI()

    @app.get("/{index}")
    async def answer(index: int) -> Response:
        body = memoryview(bodies[index])

        async def blocks():  # the event loop would copy a large body again and again
            for start in range(0, len(body), 2**20):
                yield body[start : start + 2**20]

        length = {"Content-Length": str(len(body))}
        return StreamingResponse(blocks(), headers=length) if len(body) > 2**20 else Response(body)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextlib.contextmanager
def _floor(bodies: list[bytes]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.get_context("spawn").Process(
            target=_bare_server, args=(listener, bodies)
        )
        server.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.kill()


def _getter(port: int) -> Callable[[str], bytes]:
    """It does not unpack the answer, so that the client's own work stays small."""
    connection = HTTPConnection("127.0.0.1", port)

    def get(path: str) -> bytes:
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, (path, body)
        return body

    return get


def measure(service: Service, paths: list[str]) -> Iterator[dict[str, str]]:
    message = next((service.out / "cap").glob("*.xml"), Path()).stem
    asked = [path.format(name=message) for path in paths]
    get, bodies, first = _getter(service.port), [], []
    for path in asked:
        began = time.perf_counter()
        bodies.append(get(path))
        first.append(time.perf_counter() - began)
    with _floor(bodies) as port:
        (bare := _getter(port))("/0")
        get = _getter(service.port)
        for index, path in enumerate(asked):
            seconds = race({"own": partial(get, path), "floor": partial(bare, f"/{index}")}, ROUNDS)
            yield {
                "kB": f"{len(bodies[index]) / 1e3:.0f}",
                "First, ms": f"{1e3 * first[index]:.0f}",
                "Later, ms": f"{1e3 * seconds['own']:.1f}",
                "Over the floor": f"{seconds['own'] / seconds['floor']:.1f}x",
            }


def main(*names: str) -> None:
    cells: dict[str, list[dict[str, str]]] = {}
    for name, scale in itertools.product(names or ("rain", "wind"), SCALES):
        with tempfile.TemporaryDirectory() as scratch:
            arguments, paths = {"rain": rain, "wind": wind}[name](Path(scratch), scale)
            service = Service(Path(scratch), *arguments)
            service.set_clock(NOW)
            with service:
                for path, row in zip(paths, measure(service, paths), strict=True):
                    cells.setdefault(path, []).append(row)
    print_table(
        [
            {"GET": f"`{path}`"} | {key: " / ".join(row[key] for row in rows) for key in rows[0]}
            for path, rows in cells.items()
        ]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
