import numpy as np
import pytest
from PIL import Image

import gustfront
from gustfront import GustfrontError
from tests.display.test_maps import words
from tests.weather import START, STEP, lonlat_dataset, showers


@pytest.fixture(scope="module")
def radar():
    return gustfront.as_observations(lonlat_dataset(showers((24, 32), range(8), (1, 0))))


@pytest.fixture(scope="module")
def nowcast(radar):
    return gustfront.forecast(radar, at=START + 3 * STEP, lead="20min", totals="10min", members=4)


def maps_in(figure):
    return {axes.get_title(): axes.images[0].get_array() for axes in figure.axes if axes.images}


def test_a_probability_is_drawn_in_percent(nowcast):
    figure = gustfront.plot(nowcast, variable="probability", threshold=1)
    percent = 100 * nowcast["probability"].sel(threshold=1).values[-1]
    classes = 1 + np.digitize(percent, [5, 10, 20, 30, 50, 70, 90])
    assert len(np.unique(classes)) > 3
    np.testing.assert_array_equal(maps_in(figure)["+20 min"], classes)
    assert "Chance of 1 mm/h or more (%)" in words(figure)


@pytest.mark.parametrize(
    ("variable", "count", "last"),
    [
        ("members", 4, "Member 3, +20 min"),
        ("accumulation", 2, "12:25 to 12:35 UTC"),
        ("accumulation_quantile", 6, "90% quantile, 12:25 to 12:35 UTC"),
        ("rain_total_quantile", 3, "90% quantile"),
    ],
)
def test_each_panel_says_what_it_shows(nowcast, variable, count, last):
    titles = list(maps_in(gustfront.plot(nowcast, variable=variable)))
    assert (len(titles), titles[-1]) == (count, last)


def test_members_can_be_animated(nowcast, tmp_path):
    gustfront.plot(nowcast, tmp_path / "a.gif", variable="members")
    with Image.open(tmp_path / "a.gif") as picture:
        assert picture.n_frames == 4


def test_a_plume_is_of_the_pixel_under_the_site(nowcast, radar):
    figure = gustfront.plot(nowcast, site=(5.2, 52.8), observed=radar)
    lines = {line.get_label(): line.get_ydata() for axes in figure.axes for line in axes.lines}
    point = nowcast.isel(y=10, x=10)
    np.testing.assert_array_equal(lines["Best estimate"], point["rain_rate"])
    np.testing.assert_array_equal(lines["Observed"], radar["rain_rate"][:, 10, 10])
    np.testing.assert_allclose(lines["2 mm/h"], 100 * point["probability"].sel(threshold=2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"variable": "probabilty"}, "did you mean 'probability'"),
        ({"variable": "probability", "threshold": 3}, "from 0.5, 1, 2"),
        ({"variable": "members", "threshold": 1}, "has no thresholds"),
        ({"site": (52.8, 5.2)}, "longitude first"),
        ({"site": "Schiphol"}, "has no stations"),
    ],
)
def test_mistakes_are_named(nowcast, options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.plot(nowcast, **options)
