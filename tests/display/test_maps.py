import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

import gustfront
from gustfront import GustfrontError
from gustfront.core.quantities import QUANTITIES
from gustfront.display.canvas import classify
from gustfront.display.key import UNKNOWN, colours
from tests.weather import START, STEP, lonlat_dataset, observe, showers, storm

RAIN = QUANTITIES["rain_rate"]


def words(figure):
    return [text.get_text() for text in figure.findobj(mpl.text.Text)]


def test_panels_carry_unit_valid_times_and_a_key_to_unknown(tmp_path):
    text = words(gustfront.plot(gustfront.forecast(storm(4)), tmp_path / "a.png"))
    assert "Rain rate (mm/h)" in text
    assert "+10 min, valid 2024-06-01 12:25 UTC" in text
    assert "+60 min, valid 2024-06-01 13:15 UTC" in text
    assert "Not observed, or unknown" in text
    assert Image.open(tmp_path / "a.png").format == "PNG"


def test_north_is_up_and_unobserved_is_not_dry(tmp_path):
    field = np.zeros((2, 40, 40), np.float32)
    field[:, :20, :20], field[:, 20:, 20:] = 10, np.nan
    figure = gustfront.plot(observe(field), tmp_path / "a.gif")
    picture = np.asarray(Image.open(tmp_path / "a.gif").convert("RGB")) / 255

    def colour_at(right, up):
        x, y = figure.axes[0].transAxes.transform((right, up))
        return picture[len(picture) - int(y), int(x)]

    np.testing.assert_allclose(colour_at(0.25, 0.75), colours(RAIN)(7)[:3], atol=0.01)
    np.testing.assert_allclose(colour_at(0.75, 0.25), mpl.colors.to_rgb(UNKNOWN), atol=0.01)
    np.testing.assert_allclose(colour_at(0.75, 0.75), 1, atol=0.01)


def test_an_animation_has_every_lead_beside_what_happened(tmp_path):
    observations = gustfront.as_observations(lonlat_dataset(showers((40, 50), range(6), (1, 1))))
    nowcast = gustfront.forecast(observations, at=START + 3 * STEP, lead="20min")
    figure = gustfront.plot(nowcast, tmp_path / "a.gif", observed=observations)
    assert Image.open(tmp_path / "a.gif").n_frames == 4
    assert {"No observation 2024-06-01 12:35 UTC", "5.4°E"} <= set(words(figure))


def test_simulated_weather_says_so():
    nowcast = gustfront.forecast(gustfront.simulate_rain(frames=2, size=32), lead="5min")
    assert any("simulated" in text for text in words(gustfront.plot(nowcast)))


@pytest.mark.parametrize("value", [0, np.nan])
def test_empty_fields_draw(value):
    figure = gustfront.plot(observe(np.full((1, 5, 90), value)))
    assert (figure.axes[0].images[0].get_array() == (value == 0)).all()


def test_shrinking_a_large_grid_keeps_a_single_core():
    field = np.zeros((10, 4001), np.float32)
    field[4, 4000] = 100
    assert classify(field, RAIN).shape == (4, 1334)
    assert classify(field, RAIN).max() == len(RAIN.levels) + 1


@pytest.mark.parametrize("quantity", QUANTITIES.values(), ids=list(QUANTITIES))
def test_scales_can_be_ordered_by_lightness_alone(quantity):
    linear = colours(quantity)(np.arange(1, len(quantity.levels) + 2))[:, :3] ** 2.2
    assert (np.diff(linear @ [0.2126, 0.7152, 0.0722]) < 0).all()


def test_an_unknown_picture_format(tmp_path):
    with pytest.raises(GustfrontError, match=r"\.gif"):
        gustfront.plot(storm(), tmp_path / "a.mp4")
