import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gustfront.core.quantities import QUANTITIES
from gustfront.motion import Motion, advection, estimate_motion
from gustfront.motion.advection import Displacement
from tests.weather import showers

RAIN = QUANTITIES["rain_rate"]


def recover(frames, ages, resolution=1000.0):
    return estimate_motion(list(frames), ages, RAIN, resolution).dense(frames[0].shape)


def uniform(shape, velocity, stride=8):
    nodes = tuple(-(-side // stride) for side in shape)
    return Motion(np.full((*nodes, 2), velocity, np.float32), stride)


def turning(shape, spin):
    y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    return np.stack([-spin * y, spin * x], axis=-1).astype(np.float32)


@pytest.mark.parametrize("velocity", [(3, 0), (0, -2), (-1.5, 2.5), (0.4, 0.3), (9, -6)])
@pytest.mark.parametrize(
    ("shape", "resolution"), [((96, 96), 1000), ((200, 331), 2000), ((400, 400), 1000)]
)
def test_recovers_a_translation(shape, resolution, velocity):
    frames = showers(shape, range(4), velocity)
    error = np.linalg.norm(recover(frames, [3, 2, 1, 0], resolution) - velocity, axis=-1)
    assert error.mean() < 0.08 + 0.02 * np.hypot(*velocity)


@pytest.mark.parametrize("spin", [0.02, -0.04])
def test_recovers_a_rotation(spin):
    frames = showers((256, 256), range(4), spin=spin)
    truth, inner = turning((256, 256), spin), np.s_[32:-32, 32:-32]
    error = np.linalg.norm(recover(frames, [3, 2, 1, 0]) - truth, axis=-1)[inner]
    assert error.mean() < 0.1 * np.linalg.norm(truth, axis=-1)[inner].mean()


def test_motion_is_scaled_to_the_true_interval():
    frames = showers((160, 160), [0, 1, 3], (3, -1))
    np.testing.assert_allclose(recover(frames, [3, 2, 0]).mean((0, 1)), (3, -1), atol=0.1)


def test_a_dry_half_and_the_edge_of_coverage_do_not_slow_the_rest():
    frames = showers((200, 200), range(4), (4, 0))
    frames[:, 100:] = 0
    frames[:, :, :40] = frames[:, :, 160:] = np.nan
    assert np.abs(recover(frames, [3, 2, 1, 0]) - (4, 0)).mean() < 0.15


@pytest.mark.parametrize("value", [0, 5, np.nan])
@pytest.mark.parametrize("shape", [(2, 2), (9, 700), (700, 9), (40, 3000), (65, 33)])
def test_nothing_to_track_is_no_motion(shape, value):
    assert not recover(np.full((2, *shape), value, np.float32), [1, 0]).any()


@given(st.floats(-6, 6), st.floats(-6, 6), st.integers(1, 3))
def test_advection_agrees_with_scipy(east, south, lead):
    field = showers((60, 70), [0])[0]
    (moved,) = uniform(field.shape, (east, south)).advect(field, [lead])
    expected = ndimage.shift(field, (south * lead, east * lead), order=1, cval=np.nan)
    inner = ndimage.binary_erosion(~np.isnan(expected), iterations=2)
    np.testing.assert_allclose(moved[inner], expected[inner], atol=0.06)


def test_what_blows_in_is_unknown_and_holes_move_without_growing():
    field = np.ones((40, 40), np.float32)
    field[10:20, 10:20] = np.nan
    (moved,) = uniform(field.shape, (2.2, 0)).advect(field, [2])
    expected = np.ones_like(field)
    expected[:, :4] = expected[10:20, 14:24] = np.nan
    np.testing.assert_allclose(moved, expected, rtol=1e-6)


def test_trajectories_curve():
    spin, steps = 0.1, 12
    first, last = showers((128, 128), [0, steps], spin=spin)
    motion = Motion(turning((32, 32), spin) * 4, 4)
    (moved,) = motion.advect(first, [steps])
    inner = np.s_[30:-30, 30:-30]
    assert np.abs(moved - last)[inner].mean() < 0.03 * last[inner].mean()


def test_bands_and_regions_leave_no_seams(monkeypatch):
    field = showers((90, 75), [0])[0]
    (path,) = Motion(turning((12, 10), 0.3), 8).trace([-3])
    whole = path.fetch(field)
    monkeypatch.setattr(advection, "_BAND_PIXELS", 500)
    np.testing.assert_allclose(path.fetch(field), whole, atol=0.02)
    region = slice(17, 64), slice(31, 75)
    np.testing.assert_allclose(path.fetch(field, region), whole[region], atol=0.02)


@pytest.mark.parametrize("minutes", [5, 15, 30])
@pytest.mark.parametrize("heading", [0.3, 4.0])
@pytest.mark.parametrize("lone", [True, False], ids=["one small cell", "showers"])
def test_recovers_150_km_an_hour_at_any_step(minutes, heading, lone):
    velocity = 150 * minutes / 60 * np.array([np.cos(heading), np.sin(heading)])
    steps = -1.5, -0.5, 0.5, 1.5
    frames = showers((256, 256), steps, velocity)
    if lone:
        y, x = np.indices((256, 256)) - 128
        away = [np.hypot(x - velocity[0] * step, y - velocity[1] * step) for step in steps]
        frames = np.float32(20 * np.exp(-0.5 * (np.array(away) / 2.5) ** 2))
    found = estimate_motion(list(frames), [3, 2, 1, 0], RAIN, 1000.0, minutes).dense((256, 256))
    error = np.linalg.norm(found - velocity, axis=-1)[frames[-1] > 1]
    assert error.mean() < 0.05 * np.hypot(*velocity)


@pytest.mark.parametrize("way", [(0, 0), (7.5, -3.2), (-20, 11), (90, 0), (0, -90)])
def test_nothing_observed_is_fetched_from_outside_what_leads_to_it(way):
    field, observed = np.full((40, 60), np.nan, np.float32), (slice(10, 25), slice(20, 45))
    field[observed] = 1
    spread = np.random.default_rng(0).uniform(-2, 2, (10, 15, 2))
    path = Displacement((spread + way).astype(np.float32), 4)
    moved, reached = path.fetch(field), path.leading_to(observed, field.shape)
    assert np.nansum(moved[reached]) == np.nansum(moved) and moved[reached].size < 0.3 * moved.size
