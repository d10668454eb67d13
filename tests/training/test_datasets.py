import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import gustfront
from gustfront import GustfrontError
from gustfront.training.data import prepare
from gustfront.training.recipes import load_recipe
from tests.weather import START, TINY, storm

EVENTS = [
    storm(7, seed=n, first_time=START + np.timedelta64(n, "D")).assign_attrs(id=f"d{n}")
    for n in range(5)
]
SPLIT = {"test": ["d1"]}


def side(name, **overrides):
    return gustfront.samples(EVENTS, "stfft", side=name, split=SPLIT, overrides=TINY | overrides)


def test_the_sides_and_the_scaling_are_those_of_train():
    sides = [side(name) for name in ("train", "Validation", "test")]
    assert [[e.id for e in each.events] for each in sides] == [["d0", "d2", "d3"], ["d4"], ["d1"]]
    assert [len(each) for each in sides] == [9, 3, 3]
    trained = prepare(load_recipe("stfft", TINY), EVENTS, None, SPLIT)
    assert {each.scaling for each in sides} == {trained.scaling}


def test_held_out_samples_are_the_frames_themselves():
    test = side("test", wrapper="none")
    (x, y), frames = list(test)[-1], EVENTS[1]["rain_rate"].values
    np.testing.assert_allclose(test.scaling.invert(x[:, 0].numpy()), frames[2:5], 1e-4, 1e-5)
    np.testing.assert_allclose(test.scaling.invert(y.numpy()), frames[5:], 1e-4, 1e-5)
    assert (x[:, 1] == 1).all()


def test_training_crops_change_between_epochs_and_follow_torchs_seed():
    training = side("train")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first, second = (next(iter(DataLoader(training, 4))) for _ in range(2))
        torch.manual_seed(0)
        again = next(iter(DataLoader(pickle.loads(pickle.dumps(training)), 4)))
    assert [each.shape for each in first] == [(4, 3, 2, 32, 32), (4, 2, 32, 32)]
    assert torch.equal(first[0], again[0]) and not torch.equal(first[0], second[0])


def test_a_side_that_does_not_exist_is_refused():
    with pytest.raises(GustfrontError, match="no test set"):
        gustfront.samples(EVENTS, "stfft", side="test", overrides=TINY)
    with pytest.raises(GustfrontError, match="did you mean 'train'"):
        side("trian")
