from functools import partial

import numpy as np
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.verification.metrics.contingency import count_events, csi
from tests.weather import START, STEP, lonlat_dataset, observe, showers, storm

FRAMES = showers((128, 160), range(12), (3, -2))


def error_of(nowcast, truth):
    return np.nanmean(np.abs(nowcast["rain_rate"].values - truth)) / truth.mean()


def test_the_forecast_dataset():
    observations = storm()
    nowcast = gustfront.forecast(observations, "persistence", at="2024-06-01T12:15", lead="15min")
    assert nowcast["rain_rate"].dims == ("lead_time", "y", "x")
    assert nowcast["rain_rate"].attrs["units"] == "mm h-1"
    assert nowcast["forecast_reference_time"] == START + 3 * STEP
    np.testing.assert_array_equal(nowcast["lead_time"], STEP * np.arange(1, 4))
    np.testing.assert_array_equal(nowcast["time"], observations["time"][4:7])
    np.testing.assert_array_equal(nowcast["x"], observations["x"])
    np.testing.assert_equal(nowcast["rain_rate"].values[2], observations["rain_rate"].values[3])


@pytest.mark.parametrize("present", [[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 5], [1, 2, 4, 5], [4, 5]])
def test_extrapolation_follows_the_rain_whichever_frames_are_absent(present):
    nowcast = gustfront.forecast(observe(FRAMES).isel(time=present), "extrapolation", lead="30min")
    assert error_of(nowcast, FRAMES[6:]) < 0.08
    assert np.isnan(nowcast["rain_rate"].values[-1, :, :16]).all()


def test_leads_at_another_step():
    nowcast = gustfront.forecast(observe(FRAMES[:4]), "extrapolation", lead="6min", step="2min")
    assert error_of(nowcast, showers((128, 160), [3.4, 3.8, 4.2], (3, -2))) < 0.05


def test_later_frames_change_nothing():
    spoiled = FRAMES.copy()
    spoiled[5:] = 77
    xr.testing.assert_identical(
        gustfront.forecast(observe(spoiled), at=START + 4 * STEP),
        gustfront.forecast(observe(FRAMES[:5])),
    )


@pytest.mark.parametrize("frame", [FRAMES[0], np.zeros((30, 30)), np.full((30, 30), np.nan)])
def test_dry_unobserved_and_motionless_stay_as_they_are(frame):
    frames = np.stack([frame * 1.000001, frame] * 2)  # exactly equal ones would be a frozen feed
    nowcast = gustfront.forecast(observe(frames), "extrapolation")
    np.testing.assert_allclose(nowcast["rain_rate"], np.stack([frame] * 12), atol=1e-5)


@pytest.mark.parametrize("dry", [[0, 1, 2], [1]])
def test_rain_that_starts_or_drops_out(dry):
    frames = FRAMES[:4].copy()
    frames[dry] = 0
    field = gustfront.forecast(observe(frames), "extrapolation", lead="5min")["rain_rate"].values[0]
    assert np.isnan(field).mean() < 0.06
    assert np.nanmean(field) == pytest.approx(frames[-1].mean(), rel=0.05)


def test_widespread_rain_that_vanishes_at_once_is_a_fault_of_the_feed():
    frames = FRAMES[:4].copy()
    frames[3] = 0
    nowcast = gustfront.forecast(observe(frames), "extrapolation", lead="5min")
    assert "feed_fault" in nowcast.attrs
    assert np.nanmean(nowcast["rain_rate"]) == pytest.approx(FRAMES[2].mean(), rel=0.1)


@pytest.mark.parametrize("model", ["persistence", "extrapolation"])
def test_spikes_do_not_spread(model):
    spiked = FRAMES[:4].copy()
    spiked[3, 60, 60], spiked[2, 20, 90], spiked[3, 100, 30] = 4000, 1e6, np.inf
    clean, dirty = (
        gustfront.forecast(observe(f), model)["rain_rate"] for f in (FRAMES[:4], spiked)
    )
    assert np.nanmax(np.abs(dirty - clean)) < 1


def test_reflectivity_gives_rain_unless_told_otherwise():
    observations = observe(np.full((2, 8, 8), 40.0), quantity="reflectivity")
    forecast = partial(gustfront.forecast, observations, "extrapolation")
    assert forecast()["rain_rate"].mean() == pytest.approx(11.53, abs=0.01)
    assert forecast(zr=(300, 1.4))["rain_rate"].mean() == pytest.approx(12.24, abs=0.01)
    assert forecast(quantity="reflectivity")["reflectivity"].mean() == 40


def test_rain_blows_into_a_box():
    observations = gustfront.as_observations(lonlat_dataset(FRAMES[:4]))
    inside = gustfront.forecast(observations, bbox=(6.01, 51.61, 7.01, 52.41), lead="30min")
    whole = gustfront.forecast(observations, lead="30min")
    assert inside["rain_rate"].shape == (6, 40, 50)
    np.testing.assert_allclose(inside["rain_rate"], whole["rain_rate"][:, 30:70, 51:101], atol=1e-5)


def test_a_box_in_a_national_grid_has_the_values_of_the_whole():
    observations = gustfront.as_observations(lonlat_dataset(showers((40, 300), range(4), (1, 0))))
    options = {"lead": "5min", "members": 2}
    inside = gustfront.forecast(observations, bbox=(5.01, 52.41, 5.41, 52.81), **options)
    whole = gustfront.forecast(observations, **options).isel(y=slice(10, 30), x=slice(1, 21))
    for name in ("rain_rate", "probability", "members"):
        np.testing.assert_array_equal(inside[name], whole[name])
    np.testing.assert_allclose(inside["rain_total"], whole["rain_total"], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": START}, "too little history"),
        ({"at": "2024-06-01T12:45"}, "nearest is 2024-06-01T12:35"),
        ({"at": "2024-06-01T11:59"}, "nearest is 2024-06-01T12:00"),
        ({"lead": "7min"}, "ask for 10min"),
        ({"lead": "2d"}, "reaches 6h"),
        ({"lead": "6h", "step": "1s"}, "limit of 720"),
        ({"model": "extrapolate"}, "did you mean 'extrapolation'"),
        ({"model": "stfft"}, "a recipe, with no weights; run `gustfront train stfft`"),
        ({"quantity": "aod"}, "holds rain_rate"),
        ({"members": 5, "model": "extrapolation"}, "deterministic"),
        ({"bbox": (1, 2, 3)}, "west, south, east, north"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.forecast(storm(), **options)


def test_on_real_radar_extrapolation_beats_persistence(data):
    observations = gustfront.open(data / "rain/us-storms/storm-2.nc")
    truth = observations["rain_rate"].values[4:10]
    skill = {}
    for model in ("persistence", "extrapolation"):
        nowcast = gustfront.forecast(observations, model, at=observations["time"].values[3])
        skill[model] = csi(count_events(nowcast["rain_rate"].values, truth, (1, 4, 8))).mean()
    assert skill["extrapolation"] > 1.1 * skill["persistence"]
