import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import gustfront
from tests.weather import showers, write_frames, write_tiff

VALUES = showers((32, 40), range(5), (1, 0))


def modules_after(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(result.stdout.split())


def test_help_loads_nothing_heavy():
    loaded = modules_after("from gustfront.cli.main import run; run(['forecast', '--help'])")
    assert "--lead" in loaded
    assert not loaded & {"numpy", "xarray", "torch", "matplotlib"}


def test_a_default_forecast_needs_no_torch(tmp_path):
    write_frames(tmp_path / "in", VALUES)
    arguments = ["forecast", str(tmp_path / "in"), "-o", str(tmp_path / "a.nc")]
    assert "torch" not in modules_after(f"from gustfront.cli.main import run; run({arguments})")
    assert (tmp_path / "a.nc").exists()


def test_from_files_to_a_store_a_forecast_and_a_picture(cli, tmp_path):
    write_frames(tmp_path / "my radar", VALUES)
    store, out = tmp_path / "a.zarr", tmp_path / "new" / "a.nc"
    assert cli("ingest", tmp_path / "my radar", "-o", store, "--bbox", "-5,50,5.51,54")[0] == 0
    assert "5, every 5min, 0 absent" in cli("info", store)[1]
    assert cli("forecast", store, "-o", out, "--lead", "30min") == (
        0,
        f"{out}\n",
        "using the model drift\n",
    )
    xr.testing.assert_equal(
        xr.load_dataset(out), gustfront.forecast(gustfront.open(store), lead="30min")
    )
    assert "drift from 2024-06-01T12:20" in cli("info", out)[1]
    for source in (out, store):
        assert cli("plot", source, "-o", tmp_path / "a.gif")[0] == 0
        assert Image.open(tmp_path / "a.gif").n_frames == (6 if source == out else 5)


def test_reader_options_reach_the_reader(cli, tmp_path):
    for minute in (10, 15):
        write_tiff(tmp_path / f"2024060112{minute}.tif", np.full((8, 8), 40, np.uint8))
    out = tmp_path / "a.nc"
    assert cli("forecast", tmp_path, "-o", out, "--unit", "dBZ", "--zr", "300,1.4")[0] == 0
    assert xr.load_dataset(out)["rain_rate"].mean() == pytest.approx(12.24, abs=0.01)


def test_simulated_events_open_as_an_archive(cli, tmp_path):
    arguments = ("simulate", "rain", "-o", tmp_path, "--events", 2, "--frames", 3, "--size", 32)
    assert cli(*arguments)[0] == 0
    archive = gustfront.open_archive(tmp_path)
    assert archive.ids == ["rain-0", "rain-1"]
    assert archive[1].attrs["simulated"] == "true"
    assert "exists" in cli(*arguments)[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lead", "soon"], "not a duration"),
        (["--at", "2024-06-01T12:00"], "too little history"),
        (["--model", "runs/nowhere"], "neither a model nor a run"),
        (["--plot", "a.bmp"], "a.bmp"),
        (["--bbox", "1,2"], "--bbox"),
        (["--leed", "1h"], "--leed"),
        (["absent.nc"], "absent.nc: no such file"),
    ],
)
def test_a_mistake_is_one_line_and_no_output(cli, tmp_path, arguments, cause):
    write_frames(tmp_path / "in", VALUES)
    status, out, err = cli("forecast", tmp_path / "in", "-o", tmp_path / "a.nc", *arguments)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_knmi_files_to_an_animation(cli, data, tmp_path):
    outputs = ("-o", tmp_path / "a.nc", "--plot", tmp_path / "a.gif")
    when = ("--at", "2010-08-26T04:00", "--lead", "2h")
    assert cli("forecast", data / "rain/knmi-2010", *when, *outputs)[0] == 0
    nowcast = xr.load_dataset(tmp_path / "a.nc")
    assert nowcast["rain_rate"].shape == (24, 765, 700)
    assert nowcast["time"][-1] == np.datetime64("2010-08-26T06:00")
    assert 10 < nowcast["rain_rate"].max() <= 20.52
    assert Image.open(tmp_path / "a.gif").n_frames == 24
