from dataclasses import replace

import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.io.regrid import reproject
from tests.weather import START, STEP, lonlat_dataset

RD_NEW = "EPSG:28992"
MINUTE = np.timedelta64(1, "m")


def wind_file(path, frames=4, start=START, **attributes):
    values = np.full((frames, 30, 40), 5, np.float32)
    data = lonlat_dataset(values, start, "wind_speed", units="m/s").assign_attrs(attributes)
    data.to_netcdf(path)
    return path


def radar_file(path, minutes=(0, 6, 12), east=0, **attributes):
    """On the Dutch grid, with an echo at 5.4 E, 52.7 N whose dBZ are 20 plus its minute."""
    x, y = pyproj.Transformer.from_crs(4326, RD_NEW, always_xy=True).transform(5.4, 52.7)
    grid = Grid((121, 121), x - 60_000 + east, y + 60_000, 1000, 1000, RD_NEW)
    values = np.full((len(minutes), 121, 121), -32, np.float32)
    values[:, 57:64, 57:64] = np.add(20, minutes)[:, None, None]
    coords = {"time": (START + np.array(minutes) * MINUTE).astype("M8[ns]"), **grid.coords()}
    variable = ("time", "y", "x"), values, {"units": "dBZ", "grid_mapping": "crs"}
    xr.Dataset({"dbzh": variable}, coords, attributes).to_netcdf(path)
    return path


def test_radar_joins_wind_across_projection_and_step_and_never_from_the_future(tmp_path):
    joined = gustfront.open([radar_file(tmp_path / "r.nc"), wind_file(tmp_path / "w.nc")])
    assert list(joined.data_vars) == ["wind_speed", "reflectivity"]
    np.testing.assert_equal(joined["time"].values, START + STEP * np.arange(4))
    echo = joined["reflectivity"].sel(x=5.4, y=52.7, method="nearest")
    np.testing.assert_allclose(echo, [20, 20, 26, 32], atol=1e-3)  # at 0, 5, 10 and 15 minutes
    rows, columns = np.nonzero(joined["reflectivity"][0].values > 15)
    assert (rows.mean(), columns.mean()) == pytest.approx((15, 20), abs=0.3)


def test_a_stale_companion_is_unobserved(tmp_path):
    joined = gustfront.open([radar_file(tmp_path / "r.nc", [0]), wind_file(tmp_path / "w.nc", 9)])
    assert joined["reflectivity"].notnull().any(("y", "x")).values.tolist() == [1] * 7 + [0] * 2


def test_a_store_keeps_every_variable_as_it_grows(tmp_path):
    radar, store = radar_file(tmp_path / "r.nc"), tmp_path / "a.zarr"
    gustfront.ingest([radar, wind_file(tmp_path / "w2.nc", 2)], store)
    stored = gustfront.ingest([radar, wind_file(tmp_path / "w4.nc", 4)], store)
    xr.testing.assert_allclose(stored, gustfront.open([radar, tmp_path / "w4.nc"]))
    assert list(gustfront.open_archive(store)[0].data_vars) == ["wind_speed", "reflectivity"]
    assert "wind_speed" in gustfront.forecast(stored)
    assert "rain_rate" in gustfront.forecast(stored, "persistence", quantity="rain_rate")
    with pytest.raises(GustfrontError, match="give the same sources"):
        gustfront.ingest(wind_file(tmp_path / "w5.nc", 5), store)


@pytest.mark.parametrize("opener", [gustfront.open, gustfront.open_archive])
@pytest.mark.parametrize(
    ("radar", "message"),
    [
        ({"minutes": (600, 606)}, "no overlap in time"),
        ({"east": 400_000}, "no overlap in space"),
        ({"nominal_time": "true"}, "only nominal"),
    ],
)
def test_sources_that_do_not_meet_are_refused(tmp_path, opener, radar, message):
    with pytest.raises(GustfrontError, match=message):
        opener([radar_file(tmp_path / "r.nc", **radar), wind_file(tmp_path / "w.nc")])


@given(st.floats(0.004, 0.2), st.sampled_from([0, 360]))
def test_reprojection_keeps_a_plane_in_place(size, turn):
    source = Grid((int(3 / size), int(4 / size)), -5 + turn, 53, size, size, "EPSG:4326", "degrees")
    target = Grid((20, 24), 460_000, 5_730_000, 3000, 3000, "EPSG:32630")
    plane = (source.x - turn + 2 * source.y[:, None]).astype(np.float32)
    lon, lat = target.lonlat(*np.meshgrid(target.x, target.y))
    np.testing.assert_allclose(reproject(plane, source, target), lon + 2 * lat, atol=0.012)
    assert np.isnan(reproject(plane, source, replace(target, west=900_000))).all()
