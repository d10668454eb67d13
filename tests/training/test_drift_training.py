import numpy as np
import pandas as pd
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.core.quantities import QUANTITIES
from gustfront.models.drift import samples as drift_samples
from gustfront.models.drift.samples import Clip, sample
from gustfront.models.drift.scene import Past
from gustfront.models.drift.signal import to_signal
from gustfront.training.data import prepare
from gustfront.training.recipes import load_recipe
from gustfront.training.sampling import Batches, Samples
from tests.weather import START, observe, showers

QUICK = {"leads": 3, "batch_size": 2, "epochs": 1, "validation_windows": 2, "learning_rate": 3e-3}
RISING = 4 + 0.02 * np.arange(9)[:, None, None]  # equal frames would be a frozen feed


def archive(quantity, change, velocity=(2, 1), **options):
    return [
        observe(
            change(showers((48, 64), range(9), velocity, seed=n)),
            quantity=quantity,
            first_time=START + np.timedelta64(31 * n, "D"),
            **options,
        ).assign_attrs(id=f"case-{n}")
        for n in range(3)
    ]


def test_fine_tuning_starts_from_the_shipped_weights(tmp_path):
    events = archive("rain_rate", lambda rain: rain)
    still = QUICK | {"steps_per_epoch": 1, "learning_rate": 1e-12}
    run = gustfront.train("drift", events, out=tmp_path / "run", overrides=still)
    tuned, shipped = (
        gustfront.forecast(events[0], m, lead="15min", thresholds=[0.5, 2, 8])
        for m in (run, "drift")
    )
    np.testing.assert_allclose(tuned["probability"], shipped["probability"], atol=0.002)


@pytest.mark.parametrize(
    ("quantity", "change", "options"),
    [
        ("vil", lambda rain: rain, {}),
        (
            "wind_speed",
            lambda r: RISING + r,
            {"velocity": (0, 0), "resolution": 25e3, "step": "1h"},
        ),
        ("aod", lambda rain: 0.3 + rain / 5, {"resolution": 5000.0, "step": "15min"}),
    ],
)
def test_other_quantities_get_a_probabilistic_model(quantity, change, options, tmp_path):
    events = archive(quantity, change, **options)
    gustfront.train("drift", events, out=tmp_path / "r", overrides=QUICK | {"steps_per_epoch": 25})
    untrained, trained = pd.read_csv(tmp_path / "r/history.csv")["validation_brier"]
    assert trained < untrained
    nowcast = gustfront.forecast(events[2].isel(time=slice(4)), tmp_path / "r", members=2)
    assert nowcast["threshold"].values.tolist() == list(QUANTITIES[quantity].thresholds)
    assert nowcast["members"].notnull().all() and "rain_total" not in nowcast
    truth = events[2][quantity].values[4:7]
    assert np.nanmean(np.abs(nowcast[quantity].values - truth)) < 0.5 * truth.std()


def test_weights_undo_the_preference_for_rainy_points():
    rain, frames = QUANTITIES["rain_rate"], showers((96, 96), range(4), (1, 0))
    frames[..., 30:] = 0
    clip = Clip(Past(frames[:2], [5, 0], rain, (1.0, 1.0)), frames[2:], [5, 10])
    drawn = sample(clip, 20_000, np.random.default_rng(0))
    true = to_signal(frames[2:], rain).mean()
    assert drawn["observed"].mean() > 1.5 * true
    assert (drawn["observed"] * drawn["weights"]).mean() == pytest.approx(true, rel=0.04)


def test_each_scene_is_described_once_and_gives_new_points_to_ten_steps(monkeypatch):
    recipe = load_recipe("drift", QUICK | {"steps_per_epoch": 41, "batch_size": 1})
    data = prepare(recipe, archive("rain_rate", lambda rain: rain), None, None)
    model, described, describe = data.untrained_model(), [], drift_samples.describe
    monkeypatch.setattr(drift_samples, "describe", lambda p: described.append(p) or describe(p))
    made = Samples(data.training, data.recipe, model)
    keys = list(Batches(data.training, data.recipe, int, model.draws))
    steps = [dict(zip(drift_samples.SAMPLE, made[each], strict=True)) for each in keys]
    assert len(described) == 5
    np.testing.assert_equal(steps[0]["cells"], steps[36]["cells"])
    assert not np.array_equal(steps[0]["cells"], steps[1]["cells"])
    assert not np.array_equal(steps[0]["points"], steps[4]["points"])
    # Another worker, or a resumed run, gives the same step without those before it.
    alone = Samples(data.training, data.recipe, model)[keys[22]]
    np.testing.assert_equal(alone, list(steps[22].values()))


def test_another_width_cannot_start_from_the_shipped_weights():
    with pytest.raises(GustfrontError, match="pretrained=false"):
        load_recipe("drift", ["network.width=16"])
