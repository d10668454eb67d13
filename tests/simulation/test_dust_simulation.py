import numpy as np
import pytest
import xarray as xr

import gustfront


def test_a_seed_gives_one_event_with_clouds_a_night_and_hourly_weather():
    event = gustfront.simulate_dust(frames=44, size=16, seed=1)
    xr.testing.assert_identical(event, gustfront.simulate_dust(frames=44, size=16, seed=1))
    assert np.diff(event["time"]).max() == np.timedelta64(855, "m")
    assert 0.01 < event["aod"].isnull().mean() < 0.7 and event.attrs["simulated"] == "true"
    changes = event["u10"].diff("time").any(["y", "x"])
    np.testing.assert_array_equal(changes, changes["time"].dt.minute == 0)


def test_dust_rises_over_bare_ground_in_strong_wind_and_moves_with_the_wind():
    event = gustfront.simulate_dust(seed=2)
    growth = event["aod"].diff("time", label="lower").mean("time")
    land = event["land_cover"][0]
    windy = np.hypot(event["u10"], event["v10"]).mean("time") > 8
    assert growth.where(windy & (land == 0)).mean() > growth.where(~windy | (land > 2)).mean()
    # Where nothing is emitted, dust changes by about -wind . gradient.
    aod, per_degree = event["aod"], 900 / 111_195
    carried = -per_degree * (
        event["u100"] * aod.differentiate("x") / np.cos(np.radians(aod["y"]))
        + event["v100"] * aod.differentiate("y")
    )
    change = ((aod.shift(time=-1) - aod.shift(time=1)) / 2).where(land > 2)
    assert xr.corr(change, carried) > 0.15


def test_the_command_writes_events_that_open_with_their_weather(cli, tmp_path):
    assert (
        cli("simulate", "dust", "-o", tmp_path, "--events", 2, "--frames", 3, "--size", 16)[0] == 0
    )
    second = gustfront.open_archive(tmp_path)[1]
    expected = gustfront.simulate_dust(frames=3, size=16, seed=1)
    for name in expected:
        np.testing.assert_allclose(second[name], expected[name])
    with pytest.raises(gustfront.GustfrontError, match="size of 16 to 256"):
        gustfront.simulate_dust(size=5000)
