import json
import shutil

import numpy as np
import pytest
import torch
import xarray as xr

import gustfront
from gustfront import GustfrontError
from tests.weather import TINY, observe, showers, storm

FRAMES = showers((64, 80), range(8), (2, 1), seed=7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run at 10 minutes and 2 km that has learned nothing."""
    events = [storm(7, seed=s, step="10min", resolution=2000, first_time=None) for s in range(3)]
    still = TINY | {"history": 4, "learning_rate": 1e-30, "epochs": 1}
    return gustfront.train(
        "stfft", events, out=tmp_path_factory.mktemp("runs") / "a", overrides=still
    ).path


@pytest.fixture
def active(folder):
    """The same run with a network that does something."""
    run = gustfront.load_model(folder)
    with torch.no_grad():
        run.module.gain += 0.3 * torch.eye(*run.module.gain.shape)
    return run


def suited(frames):
    return observe(frames, step="10min", resolution=2000)


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 1, 3]])
def test_an_untrained_run_is_extrapolation(folder, present):
    frames = FRAMES.copy()
    frames[:, 10:20, 30:50] = np.nan
    observations = suited(frames).isel(time=present)
    ours, baseline = (
        gustfront.forecast(observations, m, lead="20min") for m in (folder, "extrapolation")
    )
    xr.testing.assert_allclose(ours, baseline, atol=1e-4)
    assert ours.attrs["model"] == "a"


def test_an_absent_frame_is_filled_along_the_motion(active):
    whole, holed = (
        gustfront.forecast(suited(FRAMES).isel(time=present), active)["rain_rate"]
        for present in ([0, 1, 2, 3], [0, 1, 3])
    )
    assert abs(whole - holed).mean() < 0.05 * whole.mean()


def test_dry_stays_dry_and_wet_changes(active):
    assert (gustfront.forecast(suited(FRAMES * 0), active)["rain_rate"] == 0).all()
    ours, baseline = (
        gustfront.forecast(suited(FRAMES), m, lead="20min") for m in (active, "extrapolation")
    )
    assert abs(ours - baseline)["rain_rate"].mean() > 0.01


def test_finer_input_is_converted_and_answered_on_its_own_grid(folder, caplog):
    fine = observe(FRAMES[:7])
    nowcast = gustfront.forecast(fine, folder)
    assert "one in 2" in caplog.text and "averaging the 1 km" in caplog.text
    assert "averaging" in nowcast.attrs["conversions"]
    np.testing.assert_array_equal(nowcast["x"], fine["x"])
    truth = showers((64, 80), [8, 10], (2, 1), seed=7)
    assert np.nanmean(abs(nowcast["rain_rate"].values - truth)) < 0.2 * truth.mean()


def test_tiles_add_up_to_the_whole(folder):
    whole, run = gustfront.forecast(suited(FRAMES), folder), gustfront.load_model(folder)
    run.module.architecture = run.architecture.model_copy(update={"tile": 32})
    xr.testing.assert_allclose(gustfront.forecast(suited(FRAMES), run), whole, atol=1e-4)


@pytest.mark.parametrize(
    ("observations", "options", "cause"),
    [
        (suited(FRAMES), {"lead": "30min"}, "reaches 20min"),
        (suited(FRAMES), {"step": "5min"}, "steps by 10min"),
        (suited(FRAMES), {"quantity": "reflectivity"}, "forecasts rain_rate"),
        (suited(FRAMES[:3]), {}, "too little history: a needs 4 frames"),
        (observe(FRAMES, step="15min"), {}, "needs frames 10min apart"),
        (observe(FRAMES, step="10min", resolution=5000), {}, "2 km or finer"),
        (observe(FRAMES, quantity="aod"), {}, "holds aod"),
    ],
)
def test_input_that_does_not_suit(folder, observations, options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.forecast(observations, folder, **options)


def test_damaged_and_newer_runs_are_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    weights = bytearray((copy / "weights.safetensors").read_bytes())
    weights[-1] ^= 1
    (copy / "weights.safetensors").write_bytes(weights)
    with pytest.raises(GustfrontError, match=r"damaged.*checksum"):
        gustfront.load_model(copy)
    (copy / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(GustfrontError, match="upgrade gustfront"):
        gustfront.load_model(copy)
