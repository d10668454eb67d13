"""Each option of each command changes its result, or is refused with a message."""

import shutil
from dataclasses import fields
from functools import cache
from pathlib import Path

import pytest
import xarray as xr
from typer.main import get_command

import gustfront
from gustfront.cli.main import app
from gustfront.core.frames import ReadOptions
from tests.service.live import at_pixel, site_file
from tests.weather import showers, write_frames

OTHER_INPUTS = {
    "--gauges": "absent.csv",
    "--gauge-unit": "mm",
    "--gauge-period": "1h",
    "--guidance": "absent.nc",
    "--guidance-delay": "1h",
}
FORECAST = OTHER_INPUTS | {
    "--at": "2024-06-01T12:20",
    "--lead": "5min",
    "--step": "10min",
    "--plot": "out/a.png",
    "--bbox": "5.1,52.6,5.4,52.9",
    "--thresholds": "3",
    "--members": "2",
    "--seed": "1",
    "--explain": None,
    "--totals": "5min",
    "--amounts": "3",
    "--zr": "300,1.4",
    "--device": "cuda",
    "--scheduler": "no address",
}
SCORING = {
    "--thresholds": "1",
    "--scales": "3",
    "--average": "lead",
    "--skip": "fss",
    "--scheduler": "no address",
}
VERIFY = SCORING | OTHER_INPUTS
VERIFY |= {
    "--sites": "absent.toml",
    "--threshold": "1",
    "--model": "extrapolation",
    "--lead": "5min",
    "--step": "10min",
    "--start": "2024-06-01T12:20",
    "--end": "2024-06-01T12:15",
    "--every": "10min",
    "--stations": None,
    "--totals": "5min",
    "--area": "5km",
    "--withhold": "20%",
    "--members": "2",
    "--seed": "1",
    "--zr": "300,1.4",
    "--device": "cuda",
}
TRIALS = {
    "forecast radar --lead 10min -o out/a.nc": FORECAST | {"--model": "persistence"},
    "forecast radar --lead 10min -o out/a.nc --model persistence": FORECAST,
    "verify radar --lead 10min -o out": VERIFY,
    "verify radar --lead 10min -o out --model persistence": VERIFY,
    "score a.nc --observed radar -o out": SCORING,
    "plot a.nc -o out/a.png": {
        "--observed": "radar",
        "--variable": "probability",
        "--unit": "mm",
        "--threshold": "2",
        "--site": "5.2,52.8",
        "--speed-unit": "knots",
    },
    "ingest radar -o out/a.zarr": {
        "--bbox": "5.1,52.6,5.4,52.9",
        "--resolution": "0.04deg",
        "--step": "10min",
        "--weather": "nearest",
        "--scheduler": "no address",
    },
    "simulate rain -o out --events 1 --frames 2 --size 16": {
        "--events": "2",
        "--frames": "3",
        "--size": "20",
        "--seed": "1",
    },
    "warn a.nc --sites sites.toml --threshold 2": {
        "--out": "out",
        "--threshold": "7",
        "--webhook": "no address",
        "--period": "5min",
        "--observed": "absent.nc",
    },
    "catchments radar --sites sites.toml --lead 10min -o out/a.csv": OTHER_INPUTS
    | {name: FORECAST[name] for name in ("--at", "--step", "--members", "--seed", "--zr")}
    | {"--model": "persistence", "--past": "5min", "--device": "cuda"},
}
"""A command that works, and a value for each of its options that asks for something else."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    write_frames(folder / "radar", showers((24, 32), range(7), (1, 0)))
    radar = gustfront.open(folder / "radar")
    gustfront.forecast(radar, at="2024-06-01T12:15", lead="10min", out=folder / "a.nc")
    site_file(folder, {"name": "A", **at_pixel(10, 10)})
    return folder


@cache
def unchanged(command):
    return []


def outcome(cli, words):
    """The status, the message of a refusal, and all that was printed and written."""
    out = Path("out")
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    status, printed, notices = cli(*words)
    written = {
        path: repr(xr.load_dataset(path).to_dict()) if path.suffix == ".nc" else path.read_bytes()
        for path in out.rglob("*")
        if path.is_file() and path.suffix != ".html"
    }
    return status, notices, (printed, written)


@pytest.mark.parametrize("name", sorted({command.split()[0] for command in TRIALS}))
def test_no_option_of_these_commands_goes_untried(name):
    """The readers' options are tried in test_readers.py, and the clock's in tests/alerts."""
    elsewhere = {f"--{field.name.replace('_', '-')}" for field in fields(ReadOptions)}
    tried = {*elsewhere, "--stale-after", "--replay"}
    for command, options in TRIALS.items():
        tried |= {*command.split(), *options} if command.startswith(name) else set()
    flags = [p.opts for p in get_command(app).commands[name].params if p.opts[0][0] == "-"]
    assert [each for each in flags if not tried & set(each)] == []


@pytest.mark.parametrize(
    ("command", "option"), [(command, option) for command in TRIALS for option in TRIALS[command]]
)
def test_an_option_has_an_effect_or_is_refused(command, option, folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    # The report is slow to draw, and its table holds every score.
    monkeypatch.setattr(gustfront, "report", lambda s, _: s.table.to_csv(), raising=False)
    if not (usual := unchanged(command)):
        usual += outcome(cli, command.split())
        assert usual[0] == 0, usual[1]
        assert outcome(cli, command.split())[2] == usual[2]  # or any option would seem to work
    value = TRIALS[command][option]
    status, notices, result = outcome(cli, [*command.split(), option, *[value] * bool(value)])
    if status:
        assert status == 1 and notices.splitlines()[-1].startswith("error:")
    else:
        assert result != usual[2]
