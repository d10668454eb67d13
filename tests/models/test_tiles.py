"""Tiles and regions have the values of the whole. Small grids stand in for continents."""

import os
import signal
import socket
import tempfile
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import distributed
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import gustfront
from gustfront import GustfrontError
from gustfront.core import arrays, tiles
from gustfront.core.roles import ForecastInputs
from gustfront.core.workers import ClusterFailed, run_tasks
from gustfront.models.drift import maps
from gustfront.models.drift.model import PretrainedDrift
from gustfront.models.drift.planes import DetailedPlanes, Planes
from gustfront.models.stream import ForecastOptions, stream_forecast
from tests.models.test_blending import guidance
from tests.models.test_blending import radar as blended_radar
from tests.weather import lonlat_dataset, showers

ENSEMBLE = {"lead": "20min", "members": 3, "totals": "10min"}
LATE = {"lead": "3h", "step": "90min"}
NO_CLUSTER = {"scheduler": None}
BOX, INSIDE = (5.81, 51.81, 6.61, 52.41), {"y": slice(30, 60), "x": slice(41, 81)}


@pytest.fixture(scope="module")
def radar():
    frames = 3 * showers((100, 150), range(4), (3, 1))
    frames[:, :45, :55] = np.nan  # more than a tile
    frames[:, 70:] = 0
    return gustfront.as_observations(lonlat_dataset(frames)).load()


@pytest.fixture
def continental(monkeypatch):
    def start():
        monkeypatch.setattr(tiles, "NATIONAL_PIXELS", 2000)
        monkeypatch.setattr(tiles, "TILE_SIDE", 40)

    return start


def assert_equal_but_for_rounding(found, expected):
    """A rounding error can carry a rare pixel over a threshold, or to the next pixel of noise."""
    assert list(found) == list(expected)
    for name in expected:
        ours, theirs = found[name].values, expected[name].values
        np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs), name)
        close = np.isclose(ours, theirs, rtol=2e-3, atol=1e-3, equal_nan=True)
        assert close.all() if name == "probability" else close.mean() > 0.998, name


def leads_of(radar, model="drift", **options):
    model = gustfront.load_model(model)
    stream = stream_forecast(ForecastInputs(radar), model, ForecastOptions(**options))
    return replace(stream, leads=(lead for lead in stream.leads)).collect()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("drift", {"lead": "15min"}),
        ("drift", LATE),
        ("drift", ENSEMBLE),
        ("extrapolation", {"lead": "20min", "totals": "10min"}),
    ],
)
def test_tiles_and_a_region_have_the_values_of_the_whole(radar, continental, model, options):
    whole = gustfront.forecast(radar, model, **options)
    assert np.nanmax(whole["rain_rate"]) > 1 and whole["rain_rate"].isnull().any()
    continental()
    tiled = gustfront.forecast(radar, model, **options)
    assert_equal_but_for_rounding(tiled, whole)
    xr.testing.assert_equal(leads_of(radar, model, **options), tiled)
    inside = gustfront.forecast(radar, model, bbox=BOX, **options)
    assert_equal_but_for_rounding(inside, whole.isel(INSIDE))


def test_a_region_is_spared_distant_points_and_keeps_its_cutoffs(continental, monkeypatch):
    frames = 4 * showers((24, 2400), range(3), (1, 0))
    radar = gustfront.as_observations(lonlat_dataset(frames))
    points, centres = [], maps.centres
    monkeypatch.setattr(
        maps, "centres", lambda i, shape: points.append(len(i)) or centres(i, shape)
    )
    whole = gustfront.forecast(radar, lead="5min")
    everywhere = sum(points)
    points.clear()
    continental()
    inside = gustfront.forecast(radar, lead="5min", bbox=(5.81, 52.61, 6.61, 52.91))
    assert_equal_but_for_rounding(inside, whole.isel(y=slice(5, 20), x=slice(41, 81)))
    assert sum(points) < everywhere / 4


@pytest.mark.parametrize(("seed", "rain_error"), [(0, 0.06), (1, 0.01)], ids=["right", "useless"])
def test_a_continent_is_blended_coarsely_and_keeps_the_radars_detail(monkeypatch, seed, rain_error):
    options = {"lead": "10min", "step": "5min", "thresholds": [1, 4]}
    options["guidance"] = guidance(east=10, seed=seed)
    whole = gustfront.forecast(blended_radar(), **options)
    monkeypatch.setattr(tiles, "NATIONAL_PIXELS", 2000)  # a stride of four, as on MRMS
    tiled = gustfront.forecast(blended_radar(), **options)
    errors = abs(tiled - whole).mean() / whole.mean()
    assert errors["probability"] < 0.04 and errors["rain_rate"] < rain_error
    assert abs(tiled["guidance_weight"] - whole["guidance_weight"]).max() < 0.05


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_tiles_go_to_a_file(radar, continental, tmp_path, name):
    continental()
    written = gustfront.forecast(radar, out=tmp_path / name, **ENSEMBLE)
    for variable, values in gustfront.forecast(radar, **ENSEMBLE).items():
        np.testing.assert_array_equal(written[variable], values)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
def test_a_full_temporary_folder_is_named(radar, continental, monkeypatch, tmp_path):
    continental()
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    with pytest.raises(GustfrontError, match=r"temporary file in .*No space.*TMPDIR"):
        gustfront.forecast(radar, lead="5min", members=2, out=tmp_path / "a.nc")
    assert not list(tmp_path.iterdir())


def test_a_dead_radar_is_unknown_in_every_tile(radar, continental):
    frozen = radar.isel(time=[0] * 9)
    frozen["time"] = radar["time"].values[0] + np.arange(9) * np.timedelta64(5, "m")
    continental()
    nowcast = gustfront.forecast(frozen, lead="10min")
    assert "feed_fault" in nowcast.attrs and nowcast["probability"].isnull().all()


def test_the_number_of_threads_changes_nothing(radar, monkeypatch):
    two = gustfront.forecast(radar, **ENSEMBLE)
    monkeypatch.setattr(arrays, "THREADS", 1)
    xr.testing.assert_identical(gustfront.forecast(radar, **ENSEMBLE), two)


@given(st.data(), st.tuples(*[st.integers(1, 12)] * 2), st.integers(0, 99))
def test_any_cut_of_planes_is_that_of_a_bilinear_zoom(data, coarse, seed):
    rng = np.random.default_rng(seed)
    fine = tuple(data.draw(st.integers(side, 30)) for side in coarse)
    grid = tuple(data.draw(st.integers(side, 70)) for side in fine)
    edges = (sorted(data.draw(st.sets(st.integers(0, n), min_size=2, max_size=2))) for n in grid)
    region = tuple(slice(*each) for each in edges)

    def zoom(plane, shape):
        factors = np.divide(shape, plane.shape)
        return ndimage.zoom(plane, factors, order=1, mode="nearest", grid_mode=True)

    rough = rng.random((1, *coarse), np.float32)
    points = np.flatnonzero(rng.random(fine) < 0.3)
    values = rng.random((1, len(points)), np.float32)
    expected = zoom(rough[0], fine)
    expected.ravel()[points] = values[0]
    planes = DetailedPlanes(values, tiles.whole(fine), fine, Planes.of(rough), points)
    for each in (planes, planes.cut(region, grid)):
        np.testing.assert_allclose(
            next(each.on(region, grid)), zoom(expected, grid)[region], atol=1e-4
        )


class Doubled(PretrainedDrift):
    def predict(self, window, request):
        return (replace(lead, field=2 * lead.field) for lead in super().predict(window, request))


def test_a_model_that_wraps_a_tiled_one_gets_whole_leads(radar, continental):
    continental()
    plain, doubled = (
        gustfront.forecast(radar, model, lead="5min", bbox=BOX) for model in ("drift", Doubled())
    )
    np.testing.assert_allclose(doubled["rain_rate"], 2 * plain["rain_rate"], rtol=2e-3, atol=1e-3)
    with pytest.raises(GustfrontError, match="gave no tiles"):
        gustfront.forecast(radar, Doubled(), scheduler="no address")


class Fatal(PretrainedDrift):
    """Kills the worker that first draws a certain tile."""

    def __init__(self, marker):
        self.marker = marker

    def predict(self, window, request):
        marker = self.marker

        def step(tile):
            def drawing(leads):
                if tile[0].start > 40 and not marker.exists():
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return leads

            return drawing

        return super().predict(window, request).then(step)


def test_two_workers_give_the_local_result_also_when_one_is_killed(radar, continental, tmp_path):
    continental()
    options = {"lead": "10min", "members": 2}
    here = gustfront.forecast(radar, out=tmp_path / "here.nc", **options)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        options["scheduler"] = address = cluster.scheduler_address
        xr.testing.assert_equal(leads_of(radar, **options), leads_of(radar, **options | NO_CLUSTER))
        fatal = Fatal(tmp_path / "killed")
        there = gustfront.forecast(radar, fatal, out=tmp_path / "there.nc", **options)
        xr.testing.assert_identical(there, here)
        assert fatal.marker.exists()

        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        with pytest.raises(ClusterFailed, match="has no workers"):
            list(run_tasks([(abs, 1)], address, patience=1))
        threading.Timer(0.5, cluster.close).start()
        with pytest.raises(ClusterFailed, match="was lost"):
            list(run_tasks([(abs, 1)], address))


def test_a_scheduler_is_used_or_refused(radar, tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ClusterFailed, match="no Dask scheduler answers"):
            gustfront.forecast(radar, lead="5min", scheduler=address, out=tmp_path / "a.nc")
        with pytest.raises(GustfrontError, match="persistence does not work in tiles"):
            gustfront.forecast(radar, "persistence", scheduler=address)
    assert not list(tmp_path.iterdir())
