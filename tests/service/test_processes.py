"""The child process: a user's script, kills, hangs, and what cannot go to another process."""

import json
import logging
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import fields, replace

import httpx
import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient

import gustfront
from gustfront import GustfrontError
from gustfront.models.baselines import Persistence
from gustfront.service.clocks import Clock
from gustfront.service.config import load_config
from gustfront.service.outputs.ownership import writing
from gustfront.service.processes.channel import Channel
from gustfront.service.processes.messages import Changes, Notice
from gustfront.service.processes.supervisor import Supervisor
from gustfront.service.state import ServiceState
from gustfront.service.web.routes import make_app
from tests.service.live import Live, at_pixel, even, eventually, site_file
from tests.weather import START, STEP, lonlat_dataset

SCRIPT = """
import logging, sys
import gustfront
from gustfront.core.forecasts import Lead
from gustfront.models.baselines import Persistence

class Counting(Persistence):
    name, calls = "counting", 0

    def predict(self, window, request):
        self.calls += 1
        return (Lead(0 * window.frames[-1] + self.calls) for _ in request.leads)

logging.basicConfig(level="INFO", format="%(message)s")
print("the script runs", flush=True)
gustfront.serve(
    "radar", "out", model=Counting(), sites="sites.toml", port=0, keep="1min", stale_after="99999d"
)
"""


def arrive(folder, index, value=0):
    (radar := folder / "radar").mkdir(exist_ok=True)
    lonlat_dataset(even(value)[None], START + index * STEP).to_netcdf(radar / ".arriving")
    (radar / ".arriving").replace(radar / f"{index}.nc")


def statuses(client, out):
    """In the API's two answers and in the file."""
    maps = client.get("/api/warnings.geojson").json(), (out / "warnings.geojson").read_text()
    features = [*maps[0]["features"], *json.loads(maps[1])["features"]]
    sites = [each["properties"] for each in features if each["properties"]["kind"] == "site"]
    return {site["status"] for site in (*sites, *client.get("/api/warnings").json()["sites"])}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_script_with_no_main_guard_serves_its_own_model_and_leaves_no_process(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    site_file(tmp_path, {"name": "A", "threshold": 9, **at_pixel(9, 9)})
    arrive(tmp_path, 0)
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with psutil.Popen([sys.executable, "script.py"], cwd=tmp_path, text=True, **pipes) as script:
        try:
            url = next(line for line in script.stderr if "serving on" in line).split()[-1]

            def value():
                return httpx.get(f"{url}api/point", params=at_pixel(9, 9)).json().get("values", [0])

            eventually(lambda: value()[0] == 1)
            arrive(tmp_path, 1)
            eventually(lambda: value()[0] == 2)  # the model keeps its state
            children = script.children()
            child = next(each for each in children if "spawn_main" in " ".join(each.cmdline()))
            if sys.platform == "linux":
                child.suspend()  # as if it hung inside a C library
        finally:
            script.kill()
        eventually(lambda: all(map(has_ended, children)))
        assert script.stdout.read() == "the script runs\n"


def test_a_child_that_hangs_or_dies_is_replaced_and_no_site_is_clear_meanwhile(tmp_path):
    hanging = tmp_path / "hanging"

    class Hanging(Persistence):
        name = "hanging"

        def predict(self, window, request):
            if window.frames[-1].any():
                hanging.touch()
                threading.Event().wait()
            return super().predict(window, request)

    class Noon(Clock):
        def now(self):
            return np.datetime64("2024-06-01T12:05:00")

    arrive(tmp_path, 0)
    sites = site_file(tmp_path, {"name": "A", "threshold": 9, **at_pixel(9, 9)})
    config = load_config(None, tmp_path / "radar", sites, model=Hanging(), lead="5min")
    state, stop = ServiceState(config, tmp_path / "out", Noon()), threading.Event()
    client = TestClient(make_app(state))
    with closing(Supervisor(state)) as supervisor, ThreadPoolExecutor(1) as pool:
        assert supervisor.wait_for_start(stop)
        pool.submit(supervisor.run, stop)
        try:
            eventually(lambda: state.no_warnings() is None)
            assert statuses(client, state.folder) == {"clear"}
            with pytest.raises(GustfrontError, match="another process"), writing(state.folder):
                pass

            arrive(tmp_path, 1, 0.01)
            eventually(lambda: hanging.exists() and supervisor._child.model == "hanging")
            first = state.metrics.child
            supervisor._child.heard -= 301
            eventually(lambda: state.metrics.child != first)
            assert "did not answer for 300 seconds" in client.get("/health").json()["reason"]
            assert statuses(client, state.folder) == {"unknown"}

            eventually(lambda: state.no_warnings() is None)
            assert state.latest.is_in_memory()
            np.testing.assert_array_equal(
                state.latest.plane(0), replace(state.latest, arrays={}).plane(0)
            )
            assert "hanging hung or crashed" in state.latest.attributes["fallback"]
            assert (state.latest.time, client.get("/health").status_code) == (START + STEP, 200)
            assert statuses(client, state.folder) == {"clear"}

            second = state.metrics.child
            psutil.Process(second).kill()
            eventually(lambda: state.metrics.child != second)
            assert client.get("/health").status_code == 503
            assert statuses(client, state.folder) == {"unknown"}
            assert "gustfront_restarts_total 2" in client.get("/metrics").text
        finally:
            stop.set()
    assert not list(state.folder.rglob(".*"))


def test_a_model_that_cannot_be_copied_forecasts_in_this_process(tmp_path, caplog):
    class Stopping(Persistence):
        stop = threading.Event()

        def predict(self, window, request):
            self.stop.set()
            return super().predict(window, request)

    arrive(tmp_path, 0)
    gustfront.serve(
        tmp_path / "radar", tmp_path / "out", model=Stopping(), stop=Stopping.stop, port=0
    )
    assert "forecasting in this process" in caplog.text
    assert (tmp_path / "out/latest.nc").exists()


def test_the_parent_rebuilds_each_report_and_gets_each_file_once(tmp_path):
    live, sent, rebuilt, carried = Live(tmp_path, keep="10min"), None, None, []
    for index in (0, 1, 3, 2, 4, 5):
        live.feed(index)
        changes = Changes.between(sent, live.state.report)
        sent, rebuilt = live.state.report, changes.applied_to(rebuilt)
        carried += [f.time for f in changes.fields["observed"].values() if f and f.arrays]
        for name in (field.name for field in fields(sent)):
            own, other = getattr(sent, name), getattr(rebuilt, name)
            if name in ("forecasts", "observed"):
                own, other = ([(f.version, [*f.arrays]) for f in s.values()] for s in (own, other))
            assert own == other
    assert len(carried) == len(set(carried)) == 6


def test_a_channel_carries_large_and_small_arrays_and_tells_its_end():
    large = np.random.default_rng(0).random((3, 700, 500), np.float32)
    arrays = [large, large[:, ::2], large.T, large[0, 0], large[:0]]
    near, far = map(Channel, socket.socketpair())
    threading.Thread(target=lambda: (near.send(arrays), near.close())).start()
    for got, sent in zip(far.receive(), arrays, strict=True):
        np.testing.assert_array_equal(got, sent)
    with pytest.raises(EOFError), closing(far):
        far.receive()


def test_a_notice_keeps_its_hint_apart_and_its_text_as_text():
    error = GustfrontError("no unit", "give --unit")
    record = logging.makeLogRecord({"msg": "%s %d", "args": (error, 2), "levelno": 30})
    assert Notice.of(record).arguments[0].for_command_line() == "no unit; give --unit"
    record = logging.makeLogRecord({"msg": "at %r", "args": ("100%s",), "levelno": 20})
    assert Notice.of(record) == Notice(20, "at '100%s'")
