"""The baselines on each hazard, a user's own module, and fine-tuning."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.training import train as trainer
from tests.weather import TINY, storm

BRIEF = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "validation_windows": 1, "leads": 2}
RAIN = [storm(7, (24, 24), seed=seed, first_time=None) for seed in range(6)]
HAZARDS = {
    "rain_rate": (RAIN.__getitem__, "moving", 0),
    "wind_speed": (lambda n: gustfront.simulate_wind(frames=12, size=16, seed=n), "breeze", 1),
    "aod": (lambda n: gustfront.simulate_dust(frames=10, size=16, seed=n), "residual", 9),
}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    def write_table(module, folder):
        pd.DataFrame(module.history).to_csv(folder / "history.csv")

    monkeypatch.setattr(trainer, "write_history", write_table)


@pytest.mark.parametrize("quantity", HAZARDS)
@pytest.mark.parametrize("recipe", ["convlstm", "simvp", "unet"])
def test_a_baseline_fits_itself_to_the_hazard(recipe, quantity, tmp_path):
    make, wrapper, companions = HAZARDS[quantity]
    run = gustfront.train(recipe, make(0), validate=make(1), out=tmp_path / "a", overrides=BRIEF)
    assert (run.architecture.wrapper, run.needs.quantity) == (wrapper, quantity)
    assert len(run.needs.inputs) >= companions
    assert pd.read_csv(run.path / "history.csv")["validation_rmse"].nunique() == 2
    # Two steps from its start it is still its baseline, also under clouds.
    event = make(2).isel(time=slice(run.needs.history))
    ours, start = (
        gustfront.forecast(event, model, lead=2 * run.step)[quantity].values
        for model in (
            run,
            {"moving": "extrapolation", "residual": "persistence"}.get(wrapper, wrapper),
        )
    )
    np.testing.assert_allclose(ours, start, atol=0.05, rtol=0.05)


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The example in the docs, in the working directory."""
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```\w+\n# (my_nets\.py|mine\.toml)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GUSTFRONT_TRUST", raising=False)
    yield lambda **more: gustfront.train("mine.toml", RAIN[:3], out="run", overrides=BRIEF | more)
    sys.modules.pop("my_nets", None)


def test_a_run_imports_code_only_when_asked(own, monkeypatch):
    run = own()
    assert run.module.network.module.layers[0].out_channels == 24
    expected = gustfront.forecast(RAIN[4], run)
    del sys.modules["my_nets"]
    monkeypatch.setenv("GUSTFRONT_TRUST", "my_nets:Other")
    for use in (
        lambda: gustfront.forecast(RAIN[4], "run"),
        lambda: gustfront.train("run", RAIN, out="tuned"),
        lambda: gustfront.export("run", "a.onnx"),
    ):
        with pytest.raises(GustfrontError, match="set GUSTFRONT_TRUST=my_nets:TwoLayers"):
            use()
    assert "my_nets" not in sys.modules
    monkeypatch.setenv("GUSTFRONT_TRUST", "a:B, my_nets:TwoLayers")
    assert gustfront.forecast(RAIN[4], "run").equals(expected)


def test_any_torch_module_on_stacked_frames(tmp_path):
    sizes = ["in_channels=8", "out_channels=2", "kernel_size=[3, 3]", "padding=same"]
    typed = [*(f"network.arguments.{size}" for size in sizes), "network.module=torch.nn:Conv2d"]
    typed += [f"{key}={value}" for key, value in (BRIEF | {"network.stacked": True}).items()]
    run = gustfront.train("unet", RAIN[:3], out=tmp_path / "a", overrides=typed)
    assert run.module.network.module.weight.shape == (2, 8, 3, 3)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ({"module": "my_nets:Absent"}, "cannot import my_nets:Absent"),
        ({"module": "my_nets.py:TwoLayers"}, r"without \.py"),
        ({"arguments": {"widht": 3}}, "cannot build.*widht"),
        ({"module": "torch.nn:Identity"}, r"it must give \(1, 2, 1, 24, 24\)"),
        ({"module": "collections:Counter"}, "not a torch module"),
    ],
)
def test_a_module_that_does_not_fit(own, network, cause):
    with pytest.raises(GustfrontError, match=cause):
        own(network=network)
    assert not Path("run").exists()


def test_fine_tuning_starts_where_the_run_ended_and_remembers_what_it_saw(tmp_path):
    settings = TINY | {"wrapper": "residual", "monitor": "rmse", "learning_rate": 0.02}
    first = gustfront.train(
        "stfft", RAIN[:2], validate=RAIN[2], out=tmp_path / "a", overrides=settings
    )
    assert first.manifest.best_epoch
    tuned = gustfront.train(first, RAIN[3:5], validate=RAIN[2], out=tmp_path / "b")
    assert tuned.scaling == first.scaling
    start = pd.read_csv(tuned.path / "history.csv")["validation_rmse"][0]
    assert start == pytest.approx(first.manifest.validation_rmse)
    with pytest.raises(GustfrontError, match="were seen by b"):
        gustfront.verify(RAIN[0], tuned)
    with pytest.raises(GustfrontError, match="do not fit this recipe"):
        gustfront.train(first, RAIN, out=tmp_path / "c", overrides={"leads": 1})

    # A key that loading passes over must not bring code in by way of the recipe.
    copy = shutil.copytree(first.path, tmp_path / "d")
    manifest = json.loads((copy / "run.json").read_text())
    manifest["recipe"]["for"] = {"rain": {"network": "absent:Net"}}
    (copy / "run.json").write_text(json.dumps(manifest))
    assert trainer.load_recipe(copy, quantity="rain_rate").network.name == "stfft"
