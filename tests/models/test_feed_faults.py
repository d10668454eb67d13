"""Frozen, zeroed and empty radar frames, in all of a composite or in one radar's part."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from tests.alerts.helpers import at, warn
from tests.weather import START, STEP, observe, showers

SHAPE = 96, 160
RAIN = showers(SHAPE, range(-24, 24), (1, 0))
EVERYWHERE, ONE_RADAR = np.s_[:, :], np.s_[:, 80:]


def broken(kind, where, first, last=None):
    frames = RAIN.copy()
    value = {"frozen": RAIN[first - 1][where], "zeroed": 0, "no data": np.nan}[kind]
    frames[first:last, *where] = value
    return frames


def forecast(frames, model="extrapolation", **options):
    return gustfront.forecast(observe(frames, resolution=2000.0), model, lead="10min", **options)


@pytest.mark.parametrize("where", [EVERYWHERE, ONE_RADAR], ids=["whole", "part"])
@pytest.mark.parametrize("kind", ["frozen", "zeroed", "no data"])
def test_a_new_fault_is_named_and_the_last_good_frames_stand_in(kind, where, caplog):
    nowcast = forecast(broken(kind, where, 8)[:11])
    assert kind in nowcast.attrs["feed_fault"]
    assert "since 2024-06-01T12:40" in nowcast.attrs["feed_fault"].replace(" 12:", "T12:")
    assert nowcast.attrs["feed_fault"].startswith("part") == (where is ONE_RADAR)
    assert nowcast.attrs["feed_fault"] in caplog.text
    inner = np.s_[8:-8, 16:-8]
    error = np.abs(nowcast["rain_rate"].values[1] - RAIN[12])[inner]
    assert error.mean() < 0.15 * RAIN[12][inner].mean()


@pytest.mark.parametrize("where", [EVERYWHERE, ONE_RADAR], ids=["whole", "part"])
@pytest.mark.parametrize("kind", ["frozen", "zeroed", "no data"])
def test_after_three_hours_the_faulty_area_is_unknown_and_the_rest_is_forecast(kind, where):
    nowcast = forecast(broken(kind, where, 11), "drift")
    status = "incomplete" if (kind, where) == ("no data", ONE_RADAR) else "failed"
    assert (kind in nowcast.attrs["feed_fault"], nowcast.attrs["feed_status"]) == (True, status)
    for name in ("rain_rate", "probability"):
        assert np.isnan(nowcast[name].values[..., 8:-8, 90:-4]).all()
        healthy = np.isnan(nowcast[name].values[..., :64][..., RAIN[-1, :, :64] > 2])
        assert healthy.all() if where is EVERYWHERE else healthy.mean() < 0.1


def test_a_feed_of_nothing_but_nodata_gives_no_probability():
    nowcast = forecast(np.full_like(RAIN[:5], np.nan), "drift")
    assert "holds no data" in nowcast.attrs["feed_fault"]
    assert np.isnan(nowcast["probability"]).all()


@pytest.mark.parametrize("where", [EVERYWHERE, ONE_RADAR], ids=["whole", "part"])
@pytest.mark.parametrize(("index", "count"), [(3, 7), (4, 7), (5, 7), (0, 4)])
def test_one_zeroed_frame_in_the_history_is_as_if_absent(index, count, where):
    nowcast = forecast(broken("zeroed", where, index, index + 1)[:count])
    assert nowcast.attrs["feed_status"] == "recovered"
    if index:
        absent = observe(RAIN[:count], resolution=2000.0).drop_isel(time=index)
        expected = gustfront.forecast(absent, "extrapolation", lead="10min", step="5min")
        xr.testing.assert_equal(nowcast, expected)
    else:
        assert np.nanmean(np.abs(nowcast["rain_rate"].values[1] - RAIN[5])) < 0.03


def test_a_fault_after_the_reference_time_changes_nothing():
    nowcast = forecast(broken("zeroed", EVERYWHERE, 6)[:9], at=START + 5 * STEP)
    xr.testing.assert_identical(nowcast, forecast(RAIN[:6]))


def test_verify_sees_a_zeroed_frame_as_forecast_does():
    def csi(frames):
        scores = gustfront.verify(
            observe(frames, resolution=2000.0),
            ["extrapolation"],
            lead="5min",
            start=START + 5 * STEP,
        )
        return scores.get("extrapolation", "csi_mean")[0]

    assert csi(broken("zeroed", EVERYWHERE, 4, 5)[:7]) == pytest.approx(csi(RAIN[:7]), abs=0.01)


@settings(max_examples=10)
@given(st.integers(2, 8), st.booleans(), st.integers(0, 20), st.integers(0, 99))
def test_rain_that_really_starts_or_ends_is_no_fault(steps, starts, speed, seed):
    strength = np.r_[1, 1, np.linspace(1, 0, steps + 1), 0, 0, 0].astype(np.float32)
    frames = showers((64, 64), range(len(strength)), (speed / 4, 0), seed=seed)
    frames *= strength[:: -1 if starts else 1, None, None]
    for count in range(2, len(frames) + 1, 2):
        assert "feed_fault" not in forecast(frames[:count], "persistence").attrs


def test_a_dry_sky_with_permanent_echoes_and_one_repeated_scan_are_no_faults():
    clutter = np.zeros((8, *SHAPE), np.float32)
    clutter[:, 40, 50:55] = 3, 8, 1, 20, 2
    for frames in (clutter, 0 * clutter, RAIN[[0, 1, 2, 2]]):
        assert "feed_fault" not in forecast(frames).attrs


def other_feed(quantity, kind, first, last=None):
    frames = 0.3 + showers((24, 32), range(14), (1, 0)) / (1 if quantity == "wind_speed" else 4)
    frames[first:last] = frames[first - 1] if kind == "frozen" else 0
    return observe(frames, quantity=quantity, resolution=4000.0)


@pytest.mark.parametrize("quantity", ["aod", "wind_speed"])
@pytest.mark.parametrize("kind", ["frozen", "zeroed"])
def test_faulty_aod_or_gridded_wind_is_bridged_and_then_unknown(quantity, kind):
    feed = other_feed(quantity, kind, 7)
    sound, bridged, late = (
        gustfront.forecast(feed, at=START + last * STEP, lead="10min") for last in (6, 9, 13)
    )
    assert "feed_fault" not in sound.attrs
    for nowcast in (bridged, late):
        assert f"the feed of {quantity} is {kind}" in nowcast.attrs["feed_fault"]
        assert nowcast.attrs["feed_status"] == "failed"
    assert float(bridged[quantity].mean()) == pytest.approx(float(sound[quantity].mean()), rel=0.1)
    assert late[quantity].isnull().all() and late["probability"].isnull().all()


@pytest.mark.parametrize("quantity", ["aod", "wind_speed"])
def test_zeroed_aod_or_wind_in_the_history_is_as_if_absent(quantity):
    feed = other_feed(quantity, "zeroed", 11, 13)
    found, absent = (
        gustfront.forecast(each, lead="10min", step="5min")[quantity]
        for each in (feed, feed.drop_isel(time=[11, 12]))
    )
    np.testing.assert_allclose(found, absent, rtol=0.02)


def test_rain_that_a_zeroed_feed_hid_leaves_a_total_unknown(tmp_path):
    for frames, status in (
        (RAIN[:14], "clear"),
        (broken("zeroed", EVERYWHERE, 6, 9)[:14], "unknown"),
    ):
        observations = observe(frames, resolution=2000.0)
        site = at(observations, 48, 100) | {"total": 50, "period": "1h"}
        table = warn(forecast(frames), tmp_path, site, observed=observations)
        assert table.status[0] == status


def test_an_old_fault_is_found_although_rain_beside_it_died_out_later():
    frames = showers((96, 160), [step / 8 for step in range(44)], (1, 0))
    frames[..., :80] *= np.interp(np.arange(44), (10, 18), (1, 0)).astype(np.float32)[:, None, None]
    frames[..., :4, :4] = RAIN[:44, 40:44, 40:44] + 1
    frames[9:, :, 80:] = 0
    assert "zeroed" in forecast(frames, "persistence").attrs["feed_fault"]
