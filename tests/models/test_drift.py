import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import gustfront
from gustfront import GustfrontError
from gustfront.core.quantities import rain_from_reflectivity, reflectivity_from_rain
from gustfront.core.tiles import whole
from gustfront.models import forecasting
from gustfront.models.drift import maps as drift_maps
from gustfront.models.drift.model import FOLDER
from gustfront.models.drift.noise import TOP_RANK, Noise, Texture
from gustfront.verification.metrics.contingency import count_events, mean_csi
from tests.weather import observe, showers, storm

LEVELS = np.array([0.5, 1, 2, 4, 8], np.float32)


@pytest.fixture(scope="module")
def simulated():
    return gustfront.simulate_rain(frames=16, size=160, seed=3)


@pytest.fixture(scope="module")
def ensemble(simulated):
    return gustfront.forecast(simulated.isel(time=slice(4)), lead="30min", members=60, seed=1)


def test_it_is_the_default_for_rain_and_ships_small():
    nowcast = gustfront.forecast(storm(), lead="10min")
    assert nowcast.attrs["model"] == "drift" and "fallback" not in nowcast.attrs
    assert nowcast["threshold"].values.tolist() == [*LEVELS, 16, 32]
    assert sum(file.stat().st_size for file in FOLDER.iterdir()) < 5e6


def test_it_beats_extrapolation_on_a_storm_that_it_was_not_trained_on(data):
    event = gustfront.open(data / "rain/us-storms/storm-6.nc").isel(time=slice(6, 22)).load()
    past, truth = event.isel(time=slice(4)), event["rain_rate"].values[4:]
    ours, plain = (gustfront.forecast(past, m, lead="2h") for m in ("drift", "extrapolation"))
    csi = [mean_csi(count_events(f["rain_rate"].values, truth, (0.5, 1, 2))) for f in (ours, plain)]
    assert csi[0] > 1.08 * csi[1]
    chance, happened = ours["probability"].values[0], truth >= 0.5
    mistakes = (plain["rain_rate"].values >= 0.5) != happened
    assert np.square(chance - happened).mean() < 0.75 * mistakes.mean()


@pytest.mark.parametrize(("metres", "minutes"), [(250, 2), (1000, 5), (4000, 15)])
@pytest.mark.parametrize("frames", [2, 4])
def test_it_follows_a_known_motion_across_its_range(metres, minutes, frames):
    pixels = 0.6 * minutes * 1000 / metres  # 36 km/h
    y, x = np.mgrid[:160, :200] * metres / 1000
    radius = max(5, 2.5 * metres / 1000)
    places = [60 + pixels * n for n in range(4 - frames, 8)]
    rain = [9 * np.exp(-((x - x[0, 1] * p) ** 2 + (y - y[80, 0]) ** 2) / radius**2) for p in places]
    past = observe(np.array(rain[:frames]).round(1), resolution=metres, step=f"{minutes}min")
    chance = gustfront.forecast(past, lead=f"{4 * minutes}min")["probability"].sel(threshold=2)[-1]
    row, column = ndimage.center_of_mass(chance.values**2)
    assert (row, column) == pytest.approx((80, places[-1]), abs=0.3 * 4 * pixels)


@settings(max_examples=12)
@given(
    st.lists(st.floats(-1, 500, width=32), min_size=1, max_size=6),
    st.tuples(st.integers(2, 70), st.integers(2, 70)),
    st.sampled_from([0, 0.3, 1]),
)
def test_chances_are_chances_and_never_rise_with_the_threshold(thresholds, shape, unobserved):
    frames = 5 * showers(shape, range(3), (1, 0))
    frames[np.random.default_rng(0).random(frames.shape) < unobserved] = np.nan
    nowcast = gustfront.forecast(observe(frames), lead="10min", thresholds=thresholds, members=1)
    chance = nowcast["probability"].values
    assert not ((chance < 0) | (chance > 1)).any() and not (np.diff(chance, axis=0) > 0).any()
    assert not (chance[nowcast["threshold"] <= 0] < 1).any()
    assert np.isfinite(chance[..., np.isfinite(frames[-1])]).all()
    assert np.isnan(chance).all() == (unobserved == 1)
    assert (np.isnan(chance[0]) == np.isnan(nowcast["members"][0])).all()


def test_a_dry_sky_stays_dry():
    nowcast = gustfront.forecast(observe(np.zeros((4, 200, 200))))
    middle = nowcast.isel(y=slice(50, 150), x=slice(50, 150))
    assert (middle["rain_rate"] == 0).all() and middle["probability"].max() < 0.02


def test_what_may_blow_in_is_given_a_chance_and_never_called_dry():
    frames = showers((128, 200), range(4), (4, 0))
    frames[..., :60] = np.nan
    last = gustfront.forecast(observe(frames), lead="40min").isel(lead_time=-1)
    inflow = last.isel(x=slice(62, 78))
    assert not (inflow["rain_rate"] == 0).any()
    assert 0.05 < inflow["probability"][0].mean() < 0.8 and inflow["probability"].notnull().all()
    assert last["probability"][..., :55].isnull().all() and last["rain_rate"][:, :55].isnull().all()


def test_clutter_does_not_hold_the_rain_back():
    frames = showers((128, 160), range(10), (3, 1))
    cluttered = frames[:4].copy()
    cluttered[:, 10::24, 10::24] = 60
    scores = [
        mean_csi(count_events(f["rain_rate"].values, frames[4:], (0.5, 2)))
        for f in (gustfront.forecast(observe(p), lead="30min") for p in (frames[:4], cluttered))
    ]
    assert scores[1] > 0.9 * scores[0] > 0.45


def test_even_rain_is_not_made_heavier():
    # Frames that are exactly alike would be a frozen feed.
    frames = np.random.default_rng(0).uniform(2.99, 3, (4, 300, 300))
    nowcast = gustfront.forecast(observe(frames), lead="30min")
    middle = nowcast["rain_rate"].values[:, 100:200, 100:200]
    assert 2.5 < middle.min() <= middle.max() < 3.001


def test_the_pieces_that_it_works_in_leave_no_seams(simulated, monkeypatch):
    past = simulated.isel(time=slice(4))
    whole = gustfront.forecast(past, lead="10min")
    monkeypatch.setattr(drift_maps, "_CHUNK", 999)
    pieces = gustfront.forecast(past, lead="10min")
    np.testing.assert_allclose(pieces["probability"], whole["probability"], atol=0.001)
    assert abs(pieces["rain_rate"] - whole["rain_rate"]).mean() < 0.002 * whole["rain_rate"].mean()


def test_leads_shorter_than_any_that_it_learned_stay_near_the_last_frame(simulated):
    past = simulated.isel(time=slice(4))
    field = gustfront.forecast(past, lead="10s", step="10s")["rain_rate"].values[0]
    assert mean_csi(count_events(field, past["rain_rate"].values[-1], LEVELS)) > 0.8


def test_probabilities_that_nobody_asked_for_do_not_fill_the_memory(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(forecasting, "MAX_UNASKED_BYTES", 1000)
    assert list(gustfront.forecast(storm(), lead="5min")) == ["rain_rate", "present"]
    assert "leaving out probabilities" in caplog.text
    for options in ({"thresholds": [1]}, {"out": tmp_path / "a.nc"}):
        assert "probability" in gustfront.forecast(storm(), lead="5min", **options)


def test_no_direction_is_special(simulated):
    frames = simulated["rain_rate"].values[:4]
    plain, turned = (
        gustfront.forecast(observe(f), lead="30min")["probability"].values
        for f in (frames, frames[:, ::-1].swapaxes(1, 2))
    )
    assert np.abs(turned.swapaxes(2, 3)[:, :, ::-1] - plain).mean() < 0.06 * plain.mean()


def test_reflectivity_gives_the_same_forecast_in_either_unit(simulated):
    rain = simulated["rain_rate"].values[:4]
    echoes = observe(reflectivity_from_rain(rain), quantity="reflectivity")
    as_rain = gustfront.forecast(echoes, lead="10min", thresholds=[2])
    level = reflectivity_from_rain(np.float32([2]))
    as_echo = gustfront.forecast(echoes, lead="10min", quantity="reflectivity", thresholds=level)
    np.testing.assert_allclose(as_echo["probability"], as_rain["probability"], atol=0.002)
    back = rain_from_reflectivity(as_echo["reflectivity"].values)
    np.testing.assert_allclose(back, as_rain["rain_rate"], rtol=1e-3)


def test_members_agree_with_the_probabilities(ensemble):
    shares = (ensemble["members"] >= ensemble["threshold"]).mean("member")
    shares, chance = (a.transpose("threshold", ...).values for a in (shares, ensemble.probability))
    for low in (0.02, 0.2, 0.4, 0.6, 0.8):
        said = (chance >= low) & (chance < low + 0.2)
        assert shares[said].mean() == pytest.approx(chance[said].mean(), abs=0.015)


@pytest.mark.parametrize("km", [0.25, 0.5, 1, 4])
def test_the_noise_has_even_ranks_out_to_its_tails(km):
    shape = 400, 400
    noise = Noise(Texture(shape, (km, km), 1.15), whole(shape), 16, seed=0)
    noise.advance(2, *np.full((2, *shape), 0.0013, np.float32))
    draws = np.empty((16, 400 * 400), np.uint16)
    noise.draw(slice(None), out=draws)
    for chance in (0.001, 0.01, 0.1, 0.5):
        for tail in (draws, ~draws):
            assert (tail < chance * TOP_RANK).mean() == pytest.approx(chance, rel=0.4)


def test_members_are_coherent_in_space_and_time(ensemble):
    members = np.log1p(ensemble["members"].values)
    before, now = (members - members.mean(0))[:, -2:].swapaxes(0, 1)
    assert np.corrcoef(now[..., 1:].ravel(), now[..., :-1].ravel())[0, 1] > 0.6
    shifts = [(i, j) for i in range(-4, 5) for j in range(5)]
    assert max(np.vdot(np.roll(before, s, (1, 2)), now) for s in shifts) > 0.5 * np.vdot(now, now)


def test_members_are_about_as_rough_and_as_heavy_as_real_rain(data):
    event = gustfront.open(data / "rain/us-storms/storm-6.nc").isel(time=slice(4, 11)).load()
    nowcast = gustfront.forecast(event.isel(time=slice(4)), lead="30min", step="30min", members=4)
    members, truth = nowcast["members"].values[:, 0], event["rain_rate"].values[-1]
    for lag in (1, 4, 16):
        ours, real = (np.log1p(x[..., lag:]) - np.log1p(x[..., :-lag]) for x in (members, truth))
        assert ours.std() == pytest.approx(real.std(), rel=0.25)
    assert 0.5 < np.quantile(members, 0.9999) / np.quantile(truth, 0.9999) < 2


def test_members_follow_their_seed():
    same, again, other = (
        gustfront.forecast(storm(), lead="10min", members=3, seed=seed)["members"]
        for seed in (4, 4, 5)
    )
    assert same.equals(again) and not same.equals(other) and not same[0].equals(same[2])


@pytest.mark.parametrize(
    ("options", "lead", "cause"),
    [
        ({"resolution": 100.0}, "10min", "pixels of 0.25-4 km, not 0.1"),
        ({"resolution": 10_000.0}, "10min", "not 10"),
        ({"step": "1min"}, "10min", "steps of 2-15min, not 1min"),
        ({"step": "30min"}, "1h", "not 30min"),
        ({"quantity": "vil"}, "10min", "not vil"),
    ],
)
def test_outside_its_range_it_says_so_and_extrapolates(options, lead, cause, caplog):
    past = storm(**options)
    nowcast = gustfront.forecast(past, "drift", lead=lead)
    assert nowcast.equals(gustfront.forecast(past, "extrapolation", lead=lead))
    assert nowcast.attrs["model"] == "extrapolation"
    assert cause in nowcast.attrs["fallback"] and cause in caplog.text
    with pytest.raises(GustfrontError, match="extrapolation gives no members"):
        gustfront.forecast(past, "drift", lead=lead, members=2)


def test_it_is_not_verified_on_what_it_learned_from(data):
    with pytest.raises(GustfrontError, match="seen by drift"):
        gustfront.verify(gustfront.open(data / "rain/us-storms/storm-0.nc"))
