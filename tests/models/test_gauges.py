"""Gauges in simulated rain, under a radar whose errors are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.cli.main import run
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations
from gustfront.io.stations.rainfall import mean_rates
from gustfront.io.writers import write_observations
from gustfront.models.gauges import analysis

SIDE, MINUTE = 60, np.timedelta64(1, "m")
GRID = Grid.from_corner((SIDE, SIDE), 500_000, 5_800_000, 1000, 1000, "EPSG:32631")
TIMES = np.datetime64("2024-06-01T12:05", "s") + 5 * MINUTE * np.arange(24)
ROWS, COLUMNS = (axis.ravel() for axis in np.mgrid[4:SIDE:10, 4:SIDE:10])


def showers(shift=0):
    y, x, t = np.arange(SIDE)[:, None], np.arange(SIDE) - shift, np.arange(24)[:, None, None]
    waves = np.sin(y / 5 + 1) * np.sin((x - t / 3) / 4) + 0.6 * np.cos((x + y - t) / 9)
    return (4 * (waves + 1).clip(0) ** 2).astype(np.float32)


TRUTH = showers()


def radar(rates):
    frames = xr.Variable(("time", "y", "x"), np.asarray(rates, np.float32))
    return make_observations({"rain_rate": frames}, TIMES, GRID, {})


def gauges(truth=TRUTH):
    lon, lat = GRID.lonlat(GRID.x[COLUMNS], GRID.y[ROWS])
    names = [f"G{i:02}" for i in range(len(ROWS))]
    return xr.Dataset(
        {"rain_rate": (("time", "station"), truth[:, ROWS, COLUMNS])},
        {"time": TIMES, "station": names, "lon": ("station", lon), "lat": ("station", lat)},
    )


def table(path, minutes=10):
    rates = gauges()["rain_rate"].coarsen(time=minutes // 5, coord_func={"time": "max"}).mean()
    rows = (rates * minutes / 60).rename("rain (mm)").to_dataframe().reset_index()
    rows.to_csv(path, index=False)
    return path


def hourly_error(rates):
    errors = (np.asarray(rates) - TRUTH).reshape(2, 12, SIDE, SIDE).mean(axis=1)
    return np.sqrt(np.nanmean(errors**2))


@pytest.mark.parametrize(
    ("wrong", "left"),
    [
        (TRUTH / 2, 0.15),
        (TRUTH * 1.6, 0.15),
        (TRUTH * np.linspace(0.5, 1.5, SIDE), 0.3),
        (showers(shift=2), 0.45),
    ],
    ids=["too dry", "too wet", "wrong by range", "displaced"],
)
def test_known_errors_are_mostly_removed(wrong, left):
    adjusted = gustfront.adjust(radar(wrong), gauges())["rain_rate"]
    assert hourly_error(adjusted) < left * hourly_error(wrong)


def test_a_right_radar_stays_as_it_is_and_so_do_its_gaps_and_dry_areas():
    rates = TRUTH.copy()
    rates[:, :10, :10] = np.nan
    adjusted = gustfront.adjust(radar(rates), gauges())
    np.testing.assert_allclose(adjusted["rain_rate"], rates, atol=1e-3)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(adjusted))["rain_rate"], adjusted["rain_rate"]
    )


@pytest.mark.parametrize("reading", [0, 150, 390])
def test_a_blocked_or_absurd_gauge_does_little_harm(reading):
    readings = gauges()
    two = np.argsort(readings["rain_rate"].mean("time").values)[[0, -1]]
    without = gustfront.adjust(radar(TRUTH / 2), readings.drop_isel(station=two))["rain_rate"]
    readings["rain_rate"][:, two] = reading
    adjusted = gustfront.adjust(radar(TRUTH / 2), readings)["rain_rate"]
    assert hourly_error(adjusted) < 1.3 * hourly_error(without)


def test_gauges_that_all_stick_at_zero_do_not_remove_heavy_rain():
    heavy = radar(TRUTH + 3)
    np.testing.assert_array_equal(
        gustfront.adjust(heavy, gauges(TRUTH * 0))["rain_rate"], TRUTH + 3
    )


def test_the_solution_is_that_of_the_textbook_formula(monkeypatch):
    monkeypatch.setattr(analysis, "_noise", lambda mm: np.full(len(mm), 0.3))
    monkeypatch.setattr(analysis, "_OUTLIER", np.inf)
    total, mm = TRUTH.mean(axis=0) + 1, 1.4 * TRUTH.mean(axis=0)[ROWS, COLUMNS] + 1
    field = analysis.RadarTotal.of(total, GRID)
    fitted = analysis.fit(field.beside(ROWS, COLUMNS, mm), {"total": {10.0: 0.4}})

    def covariance(rows, columns):
        squares = (rows[:, None] - ROWS) ** 2 + (columns[:, None] - COLUMNS) ** 2
        return 0.16 * np.outer(total[rows, columns], total[ROWS, COLUMNS]) * np.exp(-squares / 200)

    noisy = covariance(ROWS, COLUMNS) + 0.3 * np.eye(len(mm))
    weights = np.linalg.solve(noisy, mm - total[ROWS, COLUMNS])
    expected = total.ravel() + covariance(*np.indices(total.shape).reshape(2, -1)) @ weights
    np.testing.assert_allclose(fitted.analysis(field).ravel(), expected, rtol=1e-3)


def test_a_dense_network_is_merged_and_still_corrects(monkeypatch):
    monkeypatch.setattr(analysis, "_MAX_GAUGES", 20)
    adjusted = gustfront.adjust(radar(TRUTH / 2), gauges())["rain_rate"]
    assert hourly_error(adjusted) < 0.2 * hourly_error(TRUTH / 2)


@settings(max_examples=20)
@given(st.sampled_from([1, 5, 10, 15]), st.integers(0, 14), st.integers(0, 99))
def test_totals_on_any_clock_match_a_sum_by_minutes(own, phase, seed):
    rates = np.random.default_rng(seed).gamma(0.5, 4, 150 // own)
    times = TIMES[0] + (phase + own * np.arange(1, len(rates) + 1)) * MINUTE
    both = {"rain_rate": rates[:, None], "period": np.full((len(rates), 1), own)}
    gauge = xr.Dataset({k: (("time", "station"), v) for k, v in both.items()}, {"time": times})
    expected = np.repeat(rates, own)[30 - phase : 90 - phase].mean()
    assert mean_rates(gauge, TIMES[0] + 90 * MINUTE, 60 * MINUTE) == pytest.approx(expected)


def test_hourly_gauges_set_the_clock_and_other_frames_stay_raw(caplog):
    hour = gauges()["rain_rate"][4:16].mean("time").expand_dims(time=TIMES[15:16]).to_dataset()
    hour["period"] = xr.full_like(hour["rain_rate"], 60)
    adjusted = gustfront.adjust(radar(TRUTH / 2), hour)["rain_rate"].values
    ratios = adjusted.mean(axis=(1, 2)) / TRUTH.mean(axis=(1, 2))
    np.testing.assert_allclose(ratios, [0.5] * 4 + [1] * 12 + [0.5] * 8, atol=0.06)
    assert "2 of 3 periods stay as the radar gave them" in caplog.text


def test_the_command_writes_what_python_gives(tmp_path):
    write_observations(radar(TRUTH / 2), tmp_path / "radar.nc")
    path, out = table(tmp_path / "gauges.csv"), tmp_path / "out.nc"
    words = [tmp_path / "radar.nc", "--gauges", path, "--timezone", "UTC", "--period", "30min"]
    assert run(["adjust", *map(str, words), "-o", str(out)]) == 0
    expected = gustfront.adjust(radar(TRUTH / 2), path, period="30min", timezone="UTC")
    np.testing.assert_allclose(gustfront.open(out)["rain_rate"], expected["rain_rate"], atol=1e-4)
    assert hourly_error(expected["rain_rate"]) < 0.15 * hourly_error(TRUTH / 2)
    assert run(["adjust", *map(str, words), "-o", str(words[0])]) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "states no time zone"),
        ({"timezone": "UTC+9"}, "no period of 1h is covered by both"),
        ({"timezone": "UTC", "period": "5min"}, "gauges report every 10min"),
        ({"timezone": "UTC", "gauge_unit": "knots"}, "gauge_unit="),
    ],
)
def test_gauges_that_cannot_be_used_are_refused(tmp_path, options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.adjust(radar(TRUTH), table(tmp_path / "gauges.csv"), **options)


def persisted(observations, **options):
    return gustfront.forecast(observations, "persistence", at=TIMES[15], lead="5min", **options)


def test_a_forecast_is_corrected_by_earlier_readings_alone():
    nowcast = persisted(radar(TRUTH / 2), gauges=gauges())
    assert nowcast["rain_rate"].mean() == pytest.approx(0.9 * TRUTH[15].mean(), rel=0.05)
    assert " gauges in the 1h to 2024-06-01T13:20" in nowcast.attrs["gauges"]
    later = TRUTH.copy()
    later[16:] *= 9
    xr.testing.assert_identical(persisted(radar(later / 2), gauges=gauges(later)), nowcast)
    west, south, east, north = np.array(GRID.lonlat(GRID.x[[5, 20]], GRID.y[[20, 5]])).T.ravel()
    part = persisted(radar(TRUTH / 2), gauges=gauges(), bbox=(west, south, east, north))
    xr.testing.assert_equal(part["rain_rate"], nowcast["rain_rate"].sel(x=part["x"], y=part["y"]))


@pytest.mark.parametrize(
    ("by_hour", "factor"), [((2, 2), (1.4, 2)), ((1, 2), (1, 1)), ((0.5, 2), (1, 1))]
)
def test_a_small_network_corrects_only_a_bias_that_has_lasted(by_hour, factor):
    wrong, town = TRUTH / np.repeat(by_hour, 12)[:, None, None], [7, 8, 9, 13, 14, 15, 19, 20, 21]
    nowcast = gustfront.forecast(radar(wrong), "persistence", gauges=gauges().isel(station=town))
    found = round(float(nowcast["rain_rate"][0].mean() / wrong[-1].mean()), 3)
    assert factor[0] <= found <= factor[1]
    assert ("no lasting bias" in nowcast.attrs["gauges"]) == (found == 1)


def test_zeroed_frames_are_not_taken_for_a_radar_that_reads_low():
    rates = TRUTH.copy()
    rates[4:11] = 0
    np.testing.assert_allclose(persisted(radar(rates), gauges=gauges())["rain_rate"][0], TRUTH[15])
    adjusted = gustfront.adjust(radar(rates), gauges())["rain_rate"]
    np.testing.assert_allclose(
        adjusted, np.where(rates.any((1, 2), keepdims=True), TRUTH, np.nan), atol=1e-3
    )


def test_a_dry_sky_or_light_rain_does_not_move_a_forecast():
    assert "no rain fell" in persisted(radar(0 * TRUTH), gauges=gauges(0 * TRUTH)).attrs["gauges"]
    virga = np.where(np.arange(24)[:, None, None] < 15, 0.05, TRUTH / 20)
    nowcast = persisted(radar(virga), gauges=gauges(0 * TRUTH))
    assert nowcast["rain_rate"].mean() > 0.95 * virga[15].mean()


def test_late_gauges_are_used_and_stale_ones_are_named():
    late = persisted(radar(TRUTH / 2), gauges=gauges().isel(time=slice(8)))
    assert late["rain_rate"].mean() == pytest.approx(0.9 * TRUTH[15].mean(), rel=0.05)
    stale = gauges().assign_coords(time=TIMES - np.timedelta64(1, "D"))
    nowcast = persisted(radar(TRUTH / 2), gauges=stale)
    np.testing.assert_array_equal(nowcast["rain_rate"][0], TRUTH[15] / 2)
    assert nowcast.attrs["gauges"].startswith("not corrected")
    with pytest.raises(GustfrontError, match="gauges correct rain rate, not reflectivity"):
        persisted(radar(TRUTH), gauges=gauges(), quantity="reflectivity")


@pytest.mark.parametrize("options", [{"lead": "5min"}, {"lead": "10min", "totals": "10min"}])
def test_verify_scores_at_gauges_that_took_no_part(options):
    def error(**given):
        cases = {"start": TIMES[12], "every": "30min", **options}
        scores = gustfront.verify(radar(TRUTH / 2), "persistence", **cases, **given)
        return scores.get("persistence", "rmse")[0]

    names, readings = ["G07", "G15", "G20", "G28"], gauges()
    corrected = error(gauges=readings, withhold=names)
    assert corrected < 0.6 * error(stations=readings.sel(station=names))
    assert corrected == error(
        gauges=readings.drop_sel(station=names), stations=readings.sel(station=names)
    )


def test_hourly_gauges_are_scored_as_totals_only(tmp_path):
    hourly = gustfront.open_stations(table(tmp_path / "a.csv", 60), timezone="UTC")
    assert pd.Timestamp(hourly["time"][0].item()).minute == 0
    with pytest.raises(GustfrontError, match="totals='1h'"):
        gustfront.verify(radar(TRUTH), "persistence", lead="5min", gauges=hourly, withhold="20%")


def test_what_is_verified_is_what_is_forecast():
    wrong, options = radar(TRUTH * np.linspace(0.4, 0.9, 24)[:, None, None]), {"gauges": gauges()}
    expected = np.sqrt(((persisted(wrong, **options)["rain_rate"].values - TRUTH[16]) ** 2).mean())
    everywhere = gauges().isel(station=[0] * SIDE**2).assign_coords(station=range(SIDE**2))
    lon, lat = (axis.ravel() for axis in GRID.lonlat(*np.meshgrid(GRID.x, GRID.y)))
    everywhere = everywhere.assign_coords(lon=("station", lon), lat=("station", lat))
    everywhere["rain_rate"].values = TRUTH.reshape(24, -1)
    case = {"start": TIMES[15], "end": TIMES[15], "lead": "5min", "stations": everywhere}
    scores = gustfront.verify(wrong, "persistence", **case, **options)
    assert scores.get("persistence", "rmse")[0] == pytest.approx(expected, rel=1e-4)
