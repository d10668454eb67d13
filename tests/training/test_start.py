import numpy as np
import pytest
import torch

import gustfront
from gustfront import GustfrontError
from gustfront.core.arrays import lazy_frames
from gustfront.models.learned.wrapper import WrappedModel
from gustfront.training import data, module, splits
from gustfront.training import train as trainer
from gustfront.training.recipes import load_recipe
from tests.weather import START, TINY, observe

DAY = np.timedelta64(1, "D")
BRIEF = TINY | {"wrapper": "residual", "epochs": 1, "steps_per_epoch": 1}


def noise(day, seed=None, nominal=False):
    frames = np.random.default_rng(day if seed is None else seed).random((40, 16, 16), np.float32)
    first_time = None if nominal else START + day * DAY
    return observe(4 * frames, first_time=first_time).assign_attrs(id=f"day-{day}")


@pytest.fixture(autouse=True)
def large(monkeypatch):
    """Makes 160 frames count as a large archive."""
    monkeypatch.setattr(splits, "_FRAMES_READ_FIRST", 100)
    monkeypatch.setattr(data, "_SCALING_FRAMES", 4)
    monkeypatch.setattr(trainer, "write_history", lambda *_: None)


@pytest.mark.parametrize("nominal", [False, True])
def test_few_frames_are_read_before_the_first_step_and_a_copy_is_still_known(
    tmp_path, monkeypatch, nominal
):
    read, before_step, step = set(), [], module.Training.training_step

    def counted(day):
        event = noise(day, nominal=nominal)
        frames = event["rain_rate"].values
        loaders = [lambda i=i: read.add((day, i)) or frames[i] for i in range(40)]
        lazy = lazy_frames(loaders, (16, 16))
        lazy.attrs = event["rain_rate"].attrs
        return event.assign(rain_rate=lazy)

    monkeypatch.setattr(
        module.Training, "training_step", lambda *a: before_step.append(len(read)) or step(*a)
    )
    run = gustfront.train(
        "stfft", list(map(counted, range(8))), out=tmp_path / "r", overrides=BRIEF
    )
    assert before_step[0] < 320 / 3
    with pytest.raises(GustfrontError, match="cases were seen"):
        gustfront.verify(noise(100, seed=2), run, lead="5min")


@pytest.mark.parametrize("nominal", [False, True])
def test_no_copy_of_the_validated_weather_is_learned_from(tmp_path, monkeypatch, nominal):
    events = [noise(day, seed, nominal) for day, seed in enumerate([0, 1, 2, 1])]
    copy, learned, sample = events[1]["rain_rate"].values, set(), WrappedModel.sample

    def noted(model, example, rng):
        frames = np.array([*example.window.frames, *example.future])
        learned.update(np.flatnonzero((frames[:, None] == copy).all((2, 3)).any(0)))
        return sample(model, example, rng)

    monkeypatch.setattr(WrappedModel, "sample", noted)
    settings = BRIEF | {"batch_size": 108, "crop": 8, "validation_windows": 1, "buffer": 2}
    gustfront.train("stfft", events[:3], validate=events[3], out=tmp_path, overrides=settings)
    assert set(range(40)) - learned == set(range(18 - 2, 23 + 2))


def test_an_archive_of_nothing_but_copies_is_refused(tmp_path):
    events, settings = (
        [noise(day, 0, True) for day in range(4)],
        BRIEF | {"validation_windows": None},
    )
    with pytest.raises(GustfrontError, match="every training window holds a copy"):
        gustfront.train("stfft", events, out=tmp_path, overrides=settings)


def test_a_finished_run_is_taken_for_the_same_data_only(tmp_path):
    events, recipe = list(map(noise, range(4))), load_recipe("stfft", BRIEF)

    def fit(events):
        prepared = data.prepare(recipe, events, None, None)
        return trainer.fit(prepared, tmp_path / "r", torch.device("cpu"), 0, None)

    assert fit(events).version == fit(events).version
    with pytest.raises(GustfrontError, match="other data"):
        fit([noise(0, seed=9), *events[1:]])
