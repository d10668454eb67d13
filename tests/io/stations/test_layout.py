"""Stations of any quantity have one layout, on their own and inside observations."""

import numpy as np
import pandas as pd
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.core.readings import DIRECTION, latest_readings, stations_of
from tests.stations import readings, save, wide


def reports(count=8):
    table = readings(count)
    return table.assign(gust=table["speed"] + 3, direction=np.arange(len(table)) * 5.0)


def test_a_report_travels_whole_and_a_carried_one_can_be_told(tmp_path):
    table = reports().drop([10, 15])  # Aa is silent twice
    path = save(table, tmp_path / "a.csv")
    own = gustfront.open_stations(path)
    assert list(own.data_vars) == ["wind_speed", "wind_gust", DIRECTION, "fault"]
    np.testing.assert_allclose(own["wind_gust"], wide(table) + 3, rtol=1e-6)
    for observations in (gustfront.open(path), gustfront.ingest(path, tmp_path / "a.zarr")):
        assert observations["reading_direction"][:5, 0].values.tolist() == [0, 25, 25, 25, 100]
        back = stations_of(observations)
        for name in ("wind_speed", "wind_gust", DIRECTION):
            np.testing.assert_array_equal(back[name], own[name])
    last = latest_readings(back, np.datetime64("2024-06-13T12:35"))
    assert last["age"].values.tolist() == [25, 5, 5, 5, 5]
    assert last[DIRECTION][0] == 25
    gusts = stations_of(gustfront.open(path, quantity="wind_gust"))
    assert list(gusts.data_vars)[:2] == ["wind_gust", "wind_speed"]


def test_a_store_without_directions_takes_readings_that_have_them(tmp_path):
    table, store = reports(), tmp_path / "a.zarr"
    gustfront.ingest(
        save(table[:20].drop(columns=["direction", "gust"]), tmp_path / "a.csv"), store
    )
    stored = gustfront.ingest(save(table[20:], tmp_path / "b.csv"), store)
    np.testing.assert_allclose(stored["reading"], wide(table))
    np.testing.assert_equal(stored["reading_direction"][3:5, 0].values, [np.nan, 100])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"speed": [1, 1, 0, 1, 1], "WDIR": [360, 90, 0, 990, "VRB"]}, [0, 90, *[np.nan] * 3]),
        ({"speed": 1, "Direction": ["N", "ese", "SW", "W", ""]}, [0, 112.5, 225, 270, np.nan]),
        ({"speed": 1, "Windrichting": ["N", "OZO", "ZW", "W", "O"]}, [0, 112.5, 225, 270, 90]),
        ({"u (m/s)": [0, -1, 1, 1, 0], "v (m/s)": [-1, 0, 1, 0, 0]}, [0, 90, 225, 270, np.nan]),
    ],
)
def test_directions(tmp_path, columns, expected):
    table = readings(1).drop(columns="speed").assign(**columns)
    opened = gustfront.open_stations(save(table, tmp_path / "a.csv"))
    np.testing.assert_allclose(opened[DIRECTION][0], expected)


@pytest.mark.parametrize(
    ("header", "options", "factor"),
    [
        ("Rain (mm)", {}, 6),
        ("rainfall_amount", {"period": "1h"}, 1),
        ("Precipitation [in]", {}, 6 * 25.4),
        ("RR", {"unit": "0.1 mm"}, 0.6),
        ("rain rate mm/h", {}, 1),
    ],
)
def test_rain_gauges_give_the_mean_rate_of_each_period(tmp_path, header, options, factor):
    table = readings().assign(speed=lambda table: table["speed"] / 10)
    path = save(table.rename(columns={"speed": header}), tmp_path / "a.csv")
    gauges = gustfront.open_stations(path, **options)
    np.testing.assert_allclose(gauges["rain_rate"], wide(table) * factor, rtol=1e-5)


def test_the_number_in_a_unit_counts(tmp_path):
    path = save(readings().rename(columns={"speed": "FF"}), tmp_path / "a.csv")
    tenths = gustfront.open_stations(path, unit="0.1 m/s")
    np.testing.assert_allclose(tenths["wind_speed"], wide(readings()) / 10, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"period": "1h"}, "not totals"),
        ({"date_order": "dmy"}, "can be read in only one way"),
        ({"radius": "5km"}, "no option 'radius'"),
        ({"unit": "furlongs m/s"}, "unknown unit"),
        ({"quantity": "rain_rate"}, "has no column of rain_rate; name it with columns='rain="),
        ({"quantity": "vil"}, "stations do not measure vil"),
        ({"columns": "speed=FF"}, "no table has a column 'FF'"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(tmp_path, options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.open_stations(save(readings(), tmp_path / "a.csv"), **options)


def test_a_time_zone_must_agree_with_times_that_state_their_own(tmp_path):
    path = save(readings(), tmp_path / "a.csv", date_format="%Y-%m-%dT%H:%M+02:00")
    opened = gustfront.open_stations(path, timezone="Europe/Zurich")
    assert opened["time"][0] == np.datetime64("2024-06-13T10:00")
    with pytest.raises(GustfrontError, match="state their own time zone"):
        gustfront.open_stations(path, timezone="UTC")


def test_totals_for_one_time_need_their_period(tmp_path):
    table = pd.DataFrame(readings(1)).rename(columns={"speed": "rain (mm)"})
    with pytest.raises(GustfrontError, match="period="):
        gustfront.open_stations(save(table, tmp_path / "a.csv"))
