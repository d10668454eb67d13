import numpy as np
import pytest
from matplotlib.quiver import Quiver

import gustfront
from gustfront import GustfrontError
from tests.display.test_maps import words
from tests.stations import readings, save
from tests.weather import storm


@pytest.fixture(scope="module")
def westerly(tmp_path_factory):
    table = readings().assign(direction=270)
    return gustfront.open(save(table, tmp_path_factory.mktemp("wind") / "wind.csv"))


def test_arrows_point_downwind_and_the_key_is_in_the_chosen_unit(westerly):
    for data in (westerly.isel(time=[-1]), gustfront.forecast(westerly, lead="10min")):
        figure = gustfront.plot(data, speed_unit="KT")
        (arrows,) = (each for each in figure.axes[0].collections if isinstance(each, Quiver))
        assert len(arrows.U) == 5 and (arrows.U > 0.95).all()
        assert {"Wind speed (knots)", "33.4"} <= set(words(figure))  # 17.2 m/s


def test_a_plume_is_in_the_chosen_unit(westerly):
    nowcast = gustfront.forecast(westerly)
    (line, _) = gustfront.plot(nowcast, site="Aa", speed_unit="km/h").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), 3.6 * nowcast["station_value"][:, 0], rtol=1e-5)


def test_mistakes(westerly):
    with pytest.raises(GustfrontError, match="not a unit of speed"):
        gustfront.plot(westerly, speed_unit="mm")
    with pytest.raises(GustfrontError, match="not a speed"):
        gustfront.plot(storm(), speed_unit="knots")


def test_a_plume_shows_each_report_once(tmp_path):
    table = readings().drop(index=[35, 40])
    observed = gustfront.open(save(table, tmp_path / "wind.csv"))
    nowcast = gustfront.forecast(observed, "breeze", at="2024-06-13T12:50")
    lines = gustfront.plot(nowcast, site="Aa", observed=observed).axes[0].lines
    (line,) = (each for each in lines if each.get_label() == "Observed")
    own = table.query("station == 'Aa'")
    np.testing.assert_array_equal(line.get_xdata(), own["time"])
    np.testing.assert_allclose(line.get_ydata(), own["speed"], rtol=1e-5)
