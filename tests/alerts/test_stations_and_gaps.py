import numpy as np
import pytest

import gustfront
from gustfront import GustfrontError
from tests.alerts.helpers import at, warn
from tests.weather import START, STEP

WINDY, CALM, SILENT = ({"lat": 51.0, "lon": lon} for lon in (4.0, 4.004, 4.3))


@pytest.fixture(scope="module", params=["persistence", None])
def wind(request, tmp_path_factory):
    """Two stations 280 m apart, in a west wind. A third has been silent for 50 minutes."""
    rng, rows = np.random.default_rng(0), ["station,lat,lon,time,speed (m/s),direction"]
    for index in range(24):
        for name, place, speed in ("windy", WINDY, 10), ("calm", CALM, 1), ("silent", SILENT, 2):
            if name != "silent" or index < 19:
                value = speed if index == 23 else speed * rng.uniform(0.95, 1.05)
                when, direction = START + 2 * index * STEP, 270 + (index < 23) * rng.integers(-5, 5)
                rows.append(f"{name},51.0,{place['lon']},{when}Z,{value:.2f},{direction}")
    folder = tmp_path_factory.mktemp("wind")
    (folder / "wind.csv").write_text("\n".join(rows))
    observations = gustfront.open(folder / "wind.csv", pixel_size="2km")
    gustfront.forecast(observations, request.param, lead="30min", out=folder / "a.nc")
    return folder / "a.nc"


def test_a_site_at_a_station_uses_that_station(wind, tmp_path):
    circle = CALM | {"radius": "3km"}
    table = warn(wind, tmp_path, *(place | {"threshold": 8} for place in (WINDY, CALM, circle)))
    assert list(table.status) == ["warning", "clear", "warning"]
    assert list(table.basis) == ["observed", "observed", "estimated"]
    assert table.peak[0] >= 10 and table.peak[1] < 2


def test_a_carried_reading_shows_its_age_and_is_never_clear(wind, tmp_path):
    beside = SILENT | {"lon": 4.28}
    table = warn(
        wind,
        tmp_path,
        SILENT | {"threshold": 8},
        beside | {"threshold": 8},
        SILENT | {"threshold": 1},
    )
    assert list(table.status) == ["unknown", "unknown", "warning"]
    assert set(table.age_minutes) == {50} and set(table.basis) == {"estimated"}
    assert set(table.note) == {"the last reading of the station silent is 50 minutes old"}


def test_a_sector_and_a_runway_count_their_part_of_the_wind_in_the_rules_unit(wind, tmp_path):
    rules = [
        *({"sector": sector} for sector in ("200-290", "330-60")),
        *({"heading": heading} for heading in (360, 90, 240)),
    ]
    table = warn(wind, tmp_path, *(WINDY | {"threshold": "15 knots"} | rule for rule in rules))
    assert list(table.status) == ["warning", "clear", "warning", "clear", "clear"]
    assert set(table.unit) == {"knots"}
    assert table.peak[[0, 2, 4]].tolist() == pytest.approx([19.4, 19.4, 9.7], rel=0.15)
    assert table.rule[2] == "wind_speed >= 7.72 m/s (15 knots) across 360°"


def test_a_direction_is_refused_for_rain(tmp_path):
    forecast = gustfront.forecast(gustfront.simulate_rain(frames=2, size=32), "persistence")
    with pytest.raises(GustfrontError, match="is for wind"):
        warn(forecast, tmp_path, at(forecast, 3, 3) | {"threshold": 2, "heading": 90})


@pytest.mark.parametrize("model", ["persistence", None])
def test_a_warning_under_a_gap_is_not_cleared_by_an_old_pixel(model, tmp_path):
    values = np.random.default_rng(0).normal(0.2, 0.01, (20, 40, 40)).astype(np.float32)
    values[:3] += 1.5
    values[8:, 10:20, 10:20] = np.nan
    scans = gustfront.as_observations(
        values, quantity="aod", step=STEP, first_time=START, resolution=2000.0
    )
    sites = [at(scans, index, index) | {"threshold": 1} for index in (15, 30)]
    for index in (2, 9, 13):
        forecast = gustfront.forecast(scans, model, at=START + index * STEP, lead="10min")
        table = warn(forecast, tmp_path, *sites, out=tmp_path / "out")
    assert list(table.basis) == ["estimated", "observed"]
    assert table.status[0] != "clear" and table["id"].notna().tolist() == [True, False]


def test_a_station_is_late_only_by_its_own_interval(tmp_path):
    rows = ["station,lat,lon,time,speed (m/s)"]
    prompt = [(f"prompt {n}", 4 - n / 10, 1, 23) for n in range(3)]
    for name, lon, every, last in *prompt, ("slow", 4.2, 6, 20), ("late", 4.4, 2, 20):
        times = START + 2 * STEP * np.arange(last % every, last + 1, every)
        rows += [f"{name},51,{lon},{time}Z,{2 + i % 3 / 10}" for i, time in enumerate(times)]
    (tmp_path / "wind.csv").write_text("\n".join(rows))
    forecast = gustfront.forecast(gustfront.open(tmp_path / "wind.csv"), lead="30min")
    sites = ({"lat": 51, "lon": lon, "threshold": 15} for lon in (4, 4.2, 4.4))
    table = warn(forecast, tmp_path, *sites)
    assert list(table.age_minutes) == [0, 30, 30]
    assert list(table.status) == ["clear", "clear", "unknown"]
    assert forecast.attrs["report_interval_seconds"] == 600
