import numpy as np
import pytest

from gustfront.training.data import prepare
from gustfront.training.recipes import load_recipe
from gustfront.training.sampling import Batches, Samples
from tests.weather import TINY, storm


def samples(epoch=1, **overrides):
    events = [storm(8, (96, 96), (4, -3), seed=seed, first_time=None) for seed in range(2)]
    data = prepare(load_recipe("stfft", TINY | overrides), events[:1], events[1], None)
    forecaster = data.recipe.network.forecaster(data.recipe, data.scaling)
    made = Samples(data.training, data.recipe, forecaster)
    batches = Batches(data.training, data.recipe, lambda: epoch)
    return [made.sample(*key) for keys in batches for key in keys]


@pytest.mark.parametrize(("wrapper", "low", "high"), [("moving", 0, 0.08), ("none", 0.3, 9)])
def test_in_the_moving_frame_steady_rain_stands_still(wrapper, low, high):
    """Which also shows that inputs and targets are cropped, flipped and scaled alike."""
    epoch, changes = samples(wrapper=wrapper), []
    for x, y in epoch:
        assert (x.shape, y.shape) == ((3, 2, 32, 32), (2, 32, 32))
        changes.append([np.nanmean(np.abs(frame - x[-1, 0])) for frame in (x[0, 0], y[-1])])
    assert (low <= np.mean(changes, axis=0)).all()
    assert (np.mean(changes, axis=0) < high).all()


def test_a_sample_depends_on_seed_epoch_and_index_alone():
    first = samples()[3][0]
    np.testing.assert_equal(samples()[3][0], first)
    for other in (samples()[4], samples(epoch=2)[3], samples(seed=1)[3]):
        assert not np.array_equal(other[0], first)
