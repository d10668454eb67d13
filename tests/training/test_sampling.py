import multiprocessing
import sys
import tracemalloc

import numpy as np
import pytest

import gustfront
from gustfront.training import windows as caching
from gustfront.training.data import prepare
from gustfront.training.loading import wait_for_other_threads
from gustfront.training.recipes import load_recipe
from gustfront.training.sampling import Batches, Samples
from gustfront.training.shared_cache import SharedCache
from tests.weather import TINY, storm


def samples(epoch=1, **overrides):
    events = [storm(8, (96, 96), (4, -3), seed=seed, first_time=None) for seed in range(2)]
    data = prepare(load_recipe("stfft", TINY | overrides), events[:1], events[1], None)
    forecaster = data.recipe.network.forecaster(data.recipe, data.scaling)
    made = Samples(data.training, data.recipe, forecaster)
    batches = Batches(data.training, data.recipe, lambda: epoch, forecaster.draws)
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


def test_past_the_cache_every_window_comes_once_and_few_frames_are_read_twice(monkeypatch):
    monkeypatch.setattr(caching, "_CACHE_BYTES", 4 * 16 * 16 * 150)
    events = [storm(8, (16, 16), seed=seed, first_time=None) for seed in range(101)]
    windows = prepare(load_recipe("stfft", TINY), events[1:], events[0], None).training
    order = windows.shuffled(np.random.default_rng(0))
    assert sorted(order) == list(range(400))
    assert len(set(order[:16] // 4)) > 8  # events are still mixed
    windows._frame.cache_clear()
    for index in order:
        windows.history(index), windows.future(index)
    assert windows._frame.cache_info().misses == 800


def test_memory_does_not_follow_the_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_CACHE_BYTES", 2**22)
    frame, peaks = np.random.default_rng(0).random((256, 256), np.float32), []
    for count in (30, 300):  # 8 and 80 MB
        frames = np.broadcast_to(frame, (count, 256, 256))
        lazy = gustfront.as_observations(frames, quantity="rain_rate", step="5min")
        recipe = load_recipe("stfft", TINY | {"wrapper": "residual", "steps_per_epoch": "none"})
        tracemalloc.start()
        data = prepare(recipe, lazy, storm(), None)
        made = Samples(data.training, recipe, data.recipe.network.forecaster(recipe, data.scaling))
        assert sum(len(made[keys][0]) for keys in Batches(data.training, recipe, int)) >= count - 4
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gets workers")


def in_a_worker(work):
    worker = multiprocessing.get_context("fork").Process(target=work)
    wait_for_other_threads()
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


@forks
def test_what_one_worker_decoded_and_tracked_is_not_done_again(monkeypatch):
    def training():
        return prepare(
            load_recipe("stfft", TINY), storm(), storm(seed=1, first_time=None), None
        ).training

    windows, alone = training(), training()
    expected = alone.future(1), alone.motion(1).velocity
    windows.share_between(2)
    in_a_worker(lambda: (windows.future(1), windows.motion(1)))
    monkeypatch.setattr(caching, "read_frame", lambda *_: pytest.fail("decoded again"))
    monkeypatch.setattr(caching, "motion_of", lambda *_: pytest.fail("tracked again"))
    np.testing.assert_equal((windows.future(1), windows.motion(1).velocity), expected)


@forks
def test_a_full_shared_cache_still_gives_every_value():
    rng = np.random.default_rng(0)
    values = [rng.random((n, n + 1), np.float32)[:, :: 1 + n % 2].T for n in range(40)]
    shared, computed = SharedCache(20_000), []

    def ask():
        for n, value in enumerate(values):
            np.testing.assert_equal(
                shared.get(n, lambda n=n: computed.append(n) or values[n]), value
            )

    in_a_worker(ask)
    ask()
    assert 10 < computed[0] <= computed[-1] == 39
