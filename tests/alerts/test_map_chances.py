"""The chance of a rule's event from maps of AOD and wind."""

import numpy as np
import pytest

import gustfront
from gustfront.core.station_forecasts import lead_correlation
from tests.alerts.helpers import at, warn
from tests.weather import START, STEP, observe


def with_even_chances(quantity, value, threshold, chance):
    frames = np.random.default_rng(0).normal(value, 0.01, (3, 40, 40))
    forecast = gustfront.forecast(
        observe(frames, quantity=quantity, resolution=3000.0), thresholds=[threshold]
    )
    forecast["probability"][:] = chance
    return forecast


def test_gridded_wind_has_the_chance_of_the_whole_window_and_area(tmp_path):
    forecast = with_even_chances("wind_speed", 9, 12, 0.1)
    site = at(forecast, 20, 20) | {"threshold": 12, "probability": 0.2}
    changes = {"within": "5min"}, {}, {"radius": "17km"}
    table = warn(forecast, tmp_path, *(site | each for each in changes))
    correlation = lead_correlation(5 * np.arange(1, 13))
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(12), correlation, 20_000)
    in_the_hour = (errors.max(axis=1) > 1.2816).mean()
    expected = 0.1, in_the_hour, 1 - (1 - in_the_hour) ** 4
    assert list(table.probability) == pytest.approx(expected, abs=0.04)
    assert list(table.status) == ["clear", "warning", "warning"]


def test_a_lasting_small_chance_of_aod_adds_up_and_none_stays_none(tmp_path):
    forecast = with_even_chances("aod", 0.6, 1, 0.1)
    forecast["probability"][..., 30:] = 0
    site = at(forecast, 20, 12) | {"threshold": 1, "probability": 0.15}
    changes = {"within": "5min"}, {}, {"radius": "17km"}, at(forecast, 20, 35)
    table = warn(forecast, tmp_path, *(site | each for each in changes))
    assert list(table.probability) == pytest.approx([0.1, 0.17, 0.41, 0], abs=0.02)
    assert list(table.status) == ["clear", "warning", "warning", "clear"]


def test_a_place_between_stations_may_be_windier_than_all_of_them(tmp_path):
    rng, rows = np.random.default_rng(0), ["station,lat,lon,time,speed (m/s)"]
    for index in range(36):
        when = START + 2 * index * STEP
        rows += [f"s{lon},51,{lon},{when}Z,{rng.normal(6, 0.3):.2f}" for lon in (4, 4.1, 4.2)]
    (tmp_path / "wind.csv").write_text("\n".join(rows))
    forecast = gustfront.forecast(gustfront.open(tmp_path / "wind.csv"))
    rule = {"lat": 51, "threshold": 9, "probability": 0.1}
    sites = rule | {"lon": 4.1}, rule | {"lon": 4.05}, rule | {"lon": 4.05, "threshold": 25}
    table = warn(forecast, tmp_path, *sites)
    assert list(table.status) == ["clear", "warning", "clear"]
    assert table.probability[1] == pytest.approx(0.19, abs=0.03)
