import numpy as np
import pytest

import gustfront
from gustfront import GustfrontError
from tests.stations import readings, save, wide
from tests.weather import storm

TABLE = readings(14)


def rmse(scores, model="persistence"):
    return scores.get(model, "rmse")[0]


@pytest.fixture
def observations(tmp_path):
    return gustfront.open(save(TABLE.drop(index=[31, 36]), tmp_path / "a.csv"))


def test_persistence_is_scored_on_fresh_readings_alone(observations):
    fresh = wide(TABLE.drop(index=[31, 36]))
    expected = np.sqrt(np.nanmean((fresh - fresh.ffill().shift()) ** 2))
    scores = gustfront.verify(observations, lead="10min", stations=True)
    assert rmse(scores) == pytest.approx(expected, rel=5e-3)


def test_a_withheld_station_is_forecast_from_the_others(observations, tmp_path):
    others = gustfront.open(
        save(TABLE.drop(index=[31, 36]).query("station != 'Aa'"), tmp_path / "b.csv")
    )
    own = gustfront.open_stations(save(TABLE.query("station == 'Aa'"), tmp_path / "c.csv"))
    apart = gustfront.verify(others, lead="10min", stations=own)
    withheld = gustfront.verify(observations, lead="10min", withhold="aa")
    for model in ("persistence", "breeze"):
        assert rmse(withheld, model) == pytest.approx(rmse(apart, model))


def test_mistakes(observations):
    with pytest.raises(GustfrontError, match="no station 'Ax'"):
        gustfront.verify(observations, withhold="Ax")
    with pytest.raises(GustfrontError, match="every station"):
        gustfront.verify(observations, withhold="100%")
    with pytest.raises(GustfrontError, match="no station readings"):
        gustfront.verify(storm(), stations=True)


def test_a_gust_forecast_is_scored_against_the_gusts_of_a_table(tmp_path):
    path = save(TABLE.assign(gust=2 * TABLE["speed"]), tmp_path / "a.csv")
    gusts = gustfront.open(path, quantity="wind_gust")
    nowcast = gustfront.forecast(gusts, "persistence", at=gusts["time"].values[5], lead="10min")
    assert rmse(gustfront.score(nowcast, path)) == rmse(gustfront.score(nowcast, gusts)) > 0


def test_a_misspelled_skip_is_refused_at_stations_too(observations):
    with pytest.raises(GustfrontError, match="cannot skip 'spektra'"):
        gustfront.verify(observations, lead="10min", stations=True, skip="spektra")
