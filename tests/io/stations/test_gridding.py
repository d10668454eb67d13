import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.io.stations.gridding import interpolated
from tests.io.test_joining import radar_file
from tests.stations import PLACES, readings, save, wide


def faulty():
    """Six hours with one fault of each kind, a real gust front and a real calm."""
    table = wide(readings(36))
    table.iloc[2, 0], table.iloc[3, 1] = -999, 48
    table.iloc[6:, 2] = 4.2
    table.iloc[8:, 4] = 0
    table.iloc[12:18] = table.iloc[11]
    table.iloc[30, :2] += 24
    return table.stack().rename("speed").reset_index().merge(PLACES)


def test_faults_are_dropped_and_reported_and_weather_is_kept(tmp_path, caplog):
    stations = gustfront.open_stations(save(faulty(), tmp_path / "a.csv"))
    expected = np.zeros((36, 5))
    expected[2, 0], expected[3, 1], expected[14:18], expected[24:, 2] = 1, 4, 2, 3
    np.testing.assert_equal(stations["fault"].values, expected)
    np.testing.assert_equal(stations["wind_speed"].isnull().values, expected > 0)
    assert "1 impossible (Aa), 20 frozen (5 stations), 12 stuck (Cc), 1 spike (Bb)" in caplog.text


@pytest.mark.parametrize("last", [3, 12, 15, 23, 30])
def test_no_frame_or_check_uses_a_later_reading(tmp_path, last):
    table = faulty().sample(frac=0.85, random_state=1)
    table.loc[table["station"] == "Dd", "time"] += pd.Timedelta("3min 20s")
    start = wide(faulty()).index[last]
    whole = gustfront.open(save(table, tmp_path / "a.csv"))
    so_far = gustfront.open(save(table[table["time"] <= start], tmp_path / "b.csv"))
    xr.testing.assert_equal(so_far, whole.sel(time=slice(start)))


def test_inverse_distance_against_a_direct_sum(tmp_path):
    table = readings(2)
    observations = gustfront.open(save(table, tmp_path / "a.csv"))
    grid = Grid.of(observations)
    lon, lat = grid.lonlat(*np.meshgrid(grid.x, grid.y))
    earth, ones = pyproj.Geod(a=6_371_000, f=0), np.ones(grid.shape)
    metres = np.array(
        [earth.inv(lon, lat, p.lon * ones, p.lat * ones)[2] for p in PLACES.itertuples()]
    )
    weights = metres**-2 * (metres < 15_000) * (metres.argsort(0).argsort(0) < 4)
    with np.errstate(invalid="ignore"):
        expected = np.tensordot(wide(table).iloc[0], weights, 1) / weights.sum(0)
    np.testing.assert_allclose(observations["wind_speed"][0], expected, rtol=1e-4)
    assert 0.1 < np.isnan(expected).mean() < 0.6


def test_a_reading_is_carried_for_an_hour(tmp_path):
    table = readings(10)
    table = table[(table["station"] != "Aa") | (table["time"] == table["time"][0])]
    own = gustfront.open(save(table, tmp_path / "a.csv")).sel(station="Aa")
    np.testing.assert_equal(own["reading_age"].values, [*range(0, 70, 10), *[np.nan] * 3])
    np.testing.assert_allclose(own["reading"][:7], table["speed"][0])


def test_the_papers_readings_are_linear_in_time(tmp_path):
    carried = gustfront.open(save(readings(3), tmp_path / "a.csv"), interval="5min")
    frames = carried["wind_speed"].values
    np.testing.assert_equal(frames[1], frames[0])
    linear = interpolated(carried)["wind_speed"].values
    np.testing.assert_allclose(linear[1], (frames[0] + frames[2]) / 2, rtol=1e-5)


def test_stations_are_gridded_onto_the_radar(tmp_path):
    table, radar = readings(2, "2024-06-01T12:00"), radar_file(tmp_path / "r.nc")
    joined = gustfront.open([radar, save(table, tmp_path / "a.csv")], unit="m/s")
    assert Grid.of(joined) == Grid.of(gustfront.open(radar))
    assert joined["wind_speed"][0, 60, 60] == pytest.approx(table["speed"][0], abs=0.01)
    assert joined["reflectivity"][:, 60, 60].values.tolist() == [20, 26]
    swapped = table.rename(columns={"lat": "lon", "lon": "lat"})
    for other, cause in ((swapped, "in space.*look swapped"), (readings(2), "no overlap in time")):
        with pytest.raises(GustfrontError, match=cause):
            gustfront.open([radar, save(other, tmp_path / "b.csv")])


def test_a_store_keeps_the_readings_as_the_table_grows(tmp_path):
    table, store, path = readings(8), tmp_path / "a.zarr", tmp_path / "a.csv"
    for rows in (15, 22, 40):  # the fifth time comes in two parts
        stored = gustfront.ingest(save(table[:rows], path), store)
        xr.testing.assert_allclose(stored, gustfront.open(path))
    np.testing.assert_allclose(stored["reading"], wide(table))
    with pytest.raises(GustfrontError, match="another reading of Aa"):
        gustfront.ingest(save(readings(8, seed=1), path), store)


def test_a_special_report_counts_at_once_among_hourly_ones(tmp_path):
    (tmp_path / "places.csv").write_text("station,lat,lon\nKAAA,42.3,-71.0\nKBBB,42.4,-71.1\n")
    reports = [f"KAAA 03{h:02}54Z 240{h + 5:02}KT\nKBBB 03{h:02}51Z 25008KT\n" for h in range(6)]
    (tmp_path / "2017-11-03.txt").write_text("".join(reports) + "SPECI KAAA 030603Z 27050G75KT\n")
    observations = gustfront.open(tmp_path, quantity="wind_gust")
    expected = pd.date_range("2017-11-03T01:00", "2017-11-03T06:10", freq="10min")
    np.testing.assert_equal(observations["time"].values, expected.to_numpy())
    np.testing.assert_allclose(observations["reading"][-1], [75 * 0.5144, 8 * 0.5144], rtol=1e-3)
    np.testing.assert_equal(observations["reading_age"].values[-1], [7, 19])
    assert gustfront.forecast(observations, lead="2h").sizes["lead_time"] == 12


def test_hourly_readings_on_one_clock_give_hourly_frames(tmp_path):
    table = readings(4, "2024-06-13T12:50", step="1h")
    table.loc[10, "speed"] = 35  # in an hour, a storm can bring this
    observations = gustfront.open(save(table, tmp_path / "a.csv"))
    np.testing.assert_equal(observations["time"].values, wide(table).index.to_numpy())
    np.testing.assert_allclose(observations["reading"], wide(table))
