import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import numpy as np

from tests.service.live import RAIN, at_pixel, eventually, site_file
from tests.weather import STEP, lonlat_dataset


def test_the_command_serves_arriving_files_without_torch_and_stops_cleanly(cli, tmp_path, receiver):
    (radar := tmp_path / "radar").mkdir()
    sites = site_file(
        tmp_path, {"name": "A", "threshold": 0.1, "radius": "15km", **at_pixel(16, 20)}
    )
    options = ["-o", tmp_path / "out", "--port", "0", "--model", "extrapolation", "--sites", sites]
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    words = [sys.executable, "-m", "gustfront", "serve", radar, *options, "--webhook", receiver.url]
    no_torch = os.environ | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=no_torch) as service:
        try:
            url = re.search(r"http://127.0.0.1:\d+/", service.stderr.readline())[0]
            assert httpx.get(f"{url}health").status_code == 503
            for host, status in (("localhost:8000", 200), ("elsewhere.example", 400)):
                assert httpx.get(url, headers={"Host": host}).status_code == status
            assert "another process is writing" in cli("serve", radar, *options)[2]
            start = np.datetime64("now", "m") - STEP
            lonlat_dataset(RAIN[:2], start).to_netcdf(radar / "now.nc")
            eventually(lambda: receiver.got)
            point = httpx.get(f"{url}api/point", params=at_pixel(16, 20)).json()
            assert (point["reference_time"], point["stale"]) == (f"{start + STEP}Z", False)
            assert httpx.get(f"{url}health").status_code == 200
        finally:
            service.terminate()
        assert service.wait(30) == 128 + signal.SIGTERM
        assert "Traceback" not in service.stderr.read()
    assert not list((tmp_path / "out").rglob(".*"))


def test_a_taken_port_and_an_empty_replay_are_named(cli, tmp_path):
    (radar := tmp_path / "radar").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "give another --port" in cli("serve", radar, "-o", tmp_path / "a", "--port", port)[2]
    (radar / "a.nc").write_text("junk")
    error = cli("serve", radar, "-o", tmp_path / "a", "--port", 0, "--replay")[2]
    assert "nothing to replay: a.nc: is truncated" in error
