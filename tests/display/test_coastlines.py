import numpy as np
import pytest
from matplotlib.path import Path

import gustfront
from gustfront.core.grid import Grid
from gustfront.display.coastlines import lines_in, on_grid, shores_in
from tests.weather import lonlat_dataset


@pytest.mark.parametrize(
    ("grid", "cape"),
    [
        (Grid.from_corner((100, 100), 4, 53.5, 0.02, 0.02, "EPSG:4326"), (4.72, 52.955)),
        (Grid.from_corner((200, 200), 0, 6e5, 1000, 1000, "EPSG:28992"), (4.72, 52.955)),
        (Grid.from_corner((100, 100), 235, 41, 0.02, 0.02, "EPSG:4326"), (-124.41, 40.44)),
        (Grid.from_corner((100, 100), 175, -12, 0.2, 0.05, "EPSG:4326"), (-172.8, -13.52)),
    ],
)
def test_the_coast_passes_known_capes(grid, cape):
    x, y = np.vstack(on_grid("coast", grid)).T
    row, column = grid.place(*cape)
    rows, columns = (grid.north - y) / grid.dy - row, (x - grid.west) / grid.dx - column
    assert np.nanmin(np.hypot(rows * grid.spacing[0], columns * grid.spacing[1])) < 5000


def test_the_date_line_is_no_coast():
    for line in lines_in("coast", (175, 60, 185, 72), 0.1):
        assert not ((line[1:, 0] == 180) & (line[:-1, 0] == 180)).any()


def test_pressing_shores_into_a_box_keeps_land_and_sea():
    def on_land(box, points):
        return np.any([Path(ring).contains_points(points) for ring in shores_in(box, 0)[0]], axis=0)

    points = np.random.default_rng(0).uniform((3, 51), (7, 54), (300, 2))
    assert (on_land((3, 51, 7, 54), points) == on_land((-10, 30, 60, 70), points)).all()
    assert on_land((3, 51, 7, 54), [(5.1, 52.1), (3.5, 53)]).tolist() == [True, False]
    assert on_land((10, 48, 11, 49), [(10.5, 48.5)]).all()


def test_plots_draw_the_coast():
    figure = gustfront.plot(lonlat_dataset(np.zeros((1, 40, 50), np.float32)))
    assert len(figure.axes[0].collections[-1].get_segments()) > 0
