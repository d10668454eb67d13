import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.io.regrid import crop, grid_at_resolution, regrid, resample, thin
from tests.weather import START, STEP, lonlat_dataset, observe, showers, storm

GRID = Grid((24, 36), 500.0, 23_500.0, 1000.0, 1000.0)
FIELD = showers(GRID.shape, [0])[0]


def test_whole_factors_are_block_means():
    coarse = resample(FIELD, GRID, grid_at_resolution(GRID, "3km"))
    np.testing.assert_allclose(coarse, FIELD.reshape(8, 3, 12, 3).mean((1, 3)), atol=1e-5)


@given(st.integers(2, 50), st.integers(2, 50))
def test_any_factor_conserves_the_total(rows, columns):
    target = GRID.with_pixels(24_000 / rows, 36_000 / columns)
    assert target.shape == (rows, columns)
    assert resample(FIELD, GRID, target).mean() == pytest.approx(FIELD.mean(), rel=1e-4)


def test_unobserved_pixels_do_not_count_as_dry():
    field = np.full(GRID.shape, 6, np.float32)
    field[0, 0] = field[0, 2:4] = field[1, 2] = np.nan
    coarse = resample(field, GRID, grid_at_resolution(GRID, "2000m"))
    np.testing.assert_allclose(coarse[0, :3], [6, np.nan, 6])


def test_reflectivity_averages_in_linear_units():
    dbz = np.full((1, 4, 4), -32, np.float32)
    dbz[0, 0, :2] = 40
    observations = observe(dbz, quantity="reflectivity")
    coarse = regrid(observations, grid_at_resolution(Grid.of(observations), 2000))
    np.testing.assert_allclose(coarse["reflectivity"][0], [[36.9897, -32], [-32, -32]], atol=1e-3)


def test_kilometres_on_a_lonlat_grid():
    grid = Grid((100, 100), 5, 60.5, 0.01, 0.01, "EPSG:4326", "degrees")
    np.testing.assert_allclose(grid_at_resolution(grid, "2 KM").spacing, 2000, rtol=1e-3)
    assert grid_at_resolution(grid, "0.05deg").shape == (20, 20)


def test_a_box_in_either_longitude_convention():
    data = lonlat_dataset(FIELD[None])
    observations = gustfront.as_observations(data.assign_coords(lon=data["lon"] + 255))
    for shift in (0, 360):
        cut = crop(observations, (-99.91 + shift, 52.69, -99.79 + shift, 52.91))
        np.testing.assert_equal(cut["rain_rate"].values[0], FIELD[5:16, 5:11])
    with pytest.raises(GustfrontError, match="misses the grid"):
        crop(observations, (52, -80, 53, -79))


def test_thinning_follows_the_clock():
    observations = storm(9).isel(time=slice(1, None))
    kept = thin(observations, 3 * STEP)
    np.testing.assert_array_equal(kept["time"], START + STEP * np.array([3, 6]))
    with pytest.raises(GustfrontError, match="not a multiple"):
        thin(observations, np.timedelta64(7, "m"))
