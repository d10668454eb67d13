"""drift past two hours, and with guidance. All the weather here is simulated."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.guidance import Series
from gustfront.models.drift.model import shipped_weights
from gustfront.models.drift.nowcast import nowcast
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.pyramid import shares_reaching
from gustfront.models.registry import load_model
from gustfront.verification.metrics.contingency import count_events, mean_csi
from tests.guidance import HOUR, model_run
from tests.weather import START, observe

SHAPE, MARGIN, LEVELS = (160, 200), 60, (0.5, 1, 2, 4)
NOW = START + 2 * HOUR


@cache
def patterns(seed):
    noise = np.random.default_rng(seed).standard_normal((14, 160, 256))
    smooth = sum(ndimage.gaussian_filter(noise, (0, s, s), mode="wrap") * s for s in (3, 9))
    return (smooth / smooth.std()).astype(np.float32)


def weather(hours, seed=0):
    """With a margin around the radar's grid. It moves east at 24 km/h, and renews in an hour."""
    index, turn = divmod(hours + 2, 1)
    first, second = patterns(seed)[int(index) : int(index) + 2]
    field = np.cos(turn * np.pi / 2) * first + np.sin(turn * np.pi / 2) * second
    field = np.roll(field, round(12 * hours), 1).repeat(2, 0).repeat(2, 1)[:280, :320]
    return (np.exp(1.6 * field) - 2).clip(0, 80).astype(np.float32)


def seen(hours):
    return weather(hours)[MARGIN:-MARGIN, MARGIN:-MARGIN]


@cache
def radar():
    return observe(np.stack([seen(step / 6) for step in range(13)]), step="10min")


def guidance(east=0, north=0, late=0.0, gain=1.0, seed=0, hours=range(1, 10), issued=-1):
    """On pixels of 2 km, `hours` after it is issued, which is in hours from the first frame."""
    own = Grid.of(radar())
    west, top = own.west + 500 + 1000 * (east - MARGIN), own.north - 500 + 1000 * (north + MARGIN)
    rain = [gain * weather(issued + hour - late, seed)[::2, ::2] for hour in hours]
    grid = Grid((140, 160), west, top, 2000, 2000)
    return model_run(START + issued * HOUR, hours, grid, rain=(rain, "mm/h"))


def six_hours(runs=None, observations=None, **options):
    options = {"lead": "6h", "step": "1h", "thresholds": LEVELS} | options
    return gustfront.forecast(observations or radar(), guidance=runs, **options)


@cache
def alone():
    return six_hours()


def skill(forecast):
    fields = forecast["rain_rate"].values
    return np.array([mean_csi(count_events(f, seen(3 + i), LEVELS)) for i, f in enumerate(fields)])


def brier(forecast):
    happened = np.stack([seen(3 + i) for i in range(6)]) >= np.reshape(LEVELS, (-1, 1, 1, 1))
    return float(((forecast["probability"] - happened) ** 2).mean())


def test_the_first_two_hours_are_the_networks_own():
    class Network:
        name, version, needs = "network", "1", load_model("drift").needs

        def predict(self, window, request):
            return nowcast(NumpyDrift(shipped_weights()), window, request)

    assert alone().isel(lead_time=[0, 1]).equals(six_hours(model=Network(), lead="2h"))


def test_chances_widen_without_a_jump_and_the_map_stays_known():
    chance = six_hours(lead="125min", step="5min", thresholds=[1])["probability"].values[0]
    before, across = (abs(chance[i] - chance[i - 1]).mean() for i in (-2, -1))
    assert across < 1.5 * before
    assert "fallback" not in alone().attrs and alone()["probability"].notnull().all()
    assert (np.diff(alone()["probability"][1].std(["y", "x"])) < 0).all()
    assert alone()["rain_rate"][-1].notnull().mean() > 0.6


def test_a_dry_sky_is_not_certain_to_stay_dry_for_six_hours():
    late = six_hours(observations=observe(np.zeros((4, 64, 64)))).isel(lead_time=-1)
    assert 0.003 < late["probability"][0].min() < 0.05 and late["rain_rate"].max() == 0


def test_position_timing_and_strength_are_found_and_corrected():
    blend = six_hours(guidance(east=24, north=-16, late=0.5, gain=2.5, hours=np.arange(2, 20) / 2))
    said = blend["guidance_weight"].attrs["comment"]
    assert "moved 24 km west, 16 km north and 30 min earlier" in said
    assert float(said.split()[-1]) == pytest.approx(2 / 2.5, abs=0.2)
    assert skill(blend).min() > 0.5 > skill(alone()).max()
    assert blend["rain_rate"].notnull().all()


def test_zeroed_frames_in_the_past_do_not_count_against_a_run():
    zeroed = radar().copy(deep=True)
    zeroed["rain_rate"][1:8] = 0
    assert skill(six_hours(guidance(), zeroed, lead="3h")).min() > 0.8


def test_right_guidance_is_followed_but_the_first_minutes_are_the_radars():
    assert skill(six_hours(guidance())).min() > 0.85
    early, own = (six_hours(runs, lead="2min", step="2min") for runs in (guidance(late=0.5), None))
    assert abs(early["probability"] - own["probability"]).mean() < 0.02


def test_another_days_rain_does_no_harm_alone_or_beside_a_good_run():
    wrong = six_hours(guidance(seed=5))
    assert brier(wrong) < 1.05 * brier(alone())
    both = six_hours([guidance(), guidance(seed=5, issued=0)])
    assert skill(both).min() > 0.75


def test_late_or_absent_guidance_leaves_the_forecast_as_it_is(tmp_path, caplog):
    assert six_hours(guidance(issued=2, hours=[1, 2])).equals(alone())
    assert six_hours(tmp_path).equals(alone())
    assert "no run had arrived" in caplog.text and "is empty" in caplog.text


def test_guidance_that_ends_early_or_covers_a_part_gives_way_to_the_radar():
    part = six_hours(guidance(hours=range(1, 6)).isel(x=slice(70)))
    assert "ends after 2h of the 6h forecast and covers only 40%" in part.attrs["guidance_warning"]
    assert part["guidance_weight"][1, :, :50].min() > 0.5
    assert not part["guidance_weight"][3:].any() and not part["guidance_weight"][..., 110:].any()
    np.testing.assert_array_equal(part["probability"][:, 3:], alone()["probability"][:, 3:])
    outside = (part["probability"] - alone()["probability"])[:, :2, :, 110:]
    assert abs(outside).mean() < 0.005


def test_a_damaged_run_is_left_out(caplog):
    def damaged():
        raise GustfrontError("is truncated")

    (run,) = gustfront.open_guidance(guidance())
    (series,) = run.fields["rain_rate"]
    series = Series(series.times, series.starts, (damaged,) * len(series.times))
    forecast = six_hours(replace(run, fields={"rain_rate": (series,)}))
    assert forecast["probability"].equals(alone()["probability"]) and "truncated" in caplog.text


def test_a_gap_in_coverage_is_filled_and_members_follow_the_blend():
    holed = radar().copy(deep=True)
    holed["rain_rate"][..., :70] = np.nan
    assert six_hours(None, holed, lead="1h")["probability"][..., :60].isnull().all()
    blend = six_hours(guidance(), holed, lead="3h", members=8)
    assert blend["members"].notnull().all() and skill(blend).min() > 0.75
    wet = (blend["members"][:, -1] >= 1).mean("member").values
    assert np.corrcoef(wet.ravel(), (seen(5) >= 1).ravel())[0, 1] > 0.85


def test_members_of_the_guidance_that_disagree_give_middling_chances():
    (right,), (wrong,) = (gustfront.open_guidance(guidance(seed=seed)) for seed in (0, 5))
    (own,), (other,) = right.fields["rain_rate"], wrong.fields["rain_rate"]
    parting = replace(own, loaders=own.loaders[:4] + other.loaders[4:])
    both = six_hours(replace(right, fields={"rain_rate": (own, parting)}))
    chance = both["probability"][1, -1].values
    first, second = seen(8) >= 1, weather(8, 5)[MARGIN:-MARGIN, MARGIN:-MARGIN] >= 1
    assert chance[~first & ~second].mean() < 0.1 and 0.25 < chance[first ^ second].mean() < 0.75


@pytest.mark.parametrize("seed", range(4))
def test_blended_chances_are_ordered_on_any_grid_and_clock(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(3, 60, 2)
    few = radar().isel(y=slice(rows), x=slice(columns), time=slice(-int(rng.integers(2, 9)), None))
    hours = np.unique(np.append(rng.integers(0, 20, 4) / 2, 4))
    run = guidance(*rng.integers(-30, 30, 2), hours=hours)
    chance = six_hours(run, few, step="90min", thresholds=rng.lognormal(0, 2, 5))["probability"]
    assert chance.min() >= 0 and chance.max() <= 1 and (chance.diff("threshold") <= 0).all()


def test_shares_of_cells_are_those_of_block_means():
    plane, levels = np.random.default_rng(0).random((12, 20), np.float32), np.float32([0.2, 0.7])
    blocks = (plane >= levels[:, None, None]).reshape(2, 3, 4, 5, 4).mean((2, 4))
    np.testing.assert_allclose(shares_reaching(plane, levels, (3, 5)), blocks)


def test_hrrr_joins_real_radar_from_the_command_line(cli, data, tmp_path):
    boston, out = data / "rain/boston", tmp_path / "blend.nc"
    options = "--at", "2017-11-03T20:30", "--lead", "90min", "--step", "90min", "-o", out
    assert cli("forecast", boston / "radar.nc", "--guidance", boston / "hrrr", *options)[0] == 0
    blend = gustfront.open_forecast(out)
    assert blend.attrs["guidance"] == "the run of 2017-11-03T19:00 UTC, and 1 more"
    assert blend["guidance_weight"].max() > 0 and "is moved" in blend["guidance_weight"].comment
