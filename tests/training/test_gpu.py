"""On a CUDA GPU: forecasts and scores equal the CPU's, and runs train, resume and export."""

import numpy as np
import pandas as pd
import pytest
import torch

import gustfront
from benchmarks.shaken import shaken_run
from gustfront.models.learned.devices import forecasting_on
from gustfront.training import train as trainer
from gustfront.training.recipes import RECIPES
from tests.training.test_train import EVENTS, fading, train

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU here")


def test_tf32_is_off_during_a_forecast_and_as_the_caller_had_it_afterwards(monkeypatch):
    switches = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul
    for switch in switches:
        monkeypatch.setattr(switch, "fp32_precision", "tf32")
    with pytest.raises(KeyError), forecasting_on(torch.device("cuda")):
        assert [switch.fp32_precision for switch in switches] == ["ieee"] * 3
        raise KeyError
    assert [switch.fp32_precision for switch in switches] == ["tf32"] * 3


@on_gpu
@pytest.mark.parametrize("name", [name for name in RECIPES if "paper" not in name])
def test_the_forecast_is_the_cpus_even_if_the_caller_allows_tf32(name, tmp_path):
    run, event = shaken_run(name, tmp_path)
    torch.set_float32_matmul_precision("high")
    try:
        here, there = (
            run.scaling.apply(
                gustfront.forecast(event, run.path, device=d)[run.scaling.quantity].values
            )
            for d in ("cpu", "cuda")
        )
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose(there, here, atol=1e-4)


@on_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_run_learns_and_gets_the_same_scores_on_the_cpu(tmp_path, precision):
    settings = {"steps_per_epoch": 40, "learning_rate": 0.01, "precision": precision}
    run = train(tmp_path, settings)
    assert run.module.device.type == "cuda"
    here, there = (
        gustfront.verify(fading(9), ["extrapolation", tmp_path], lead="10min", device=device)
        for device in ("cpu", "cuda")
    )
    errors = [scores.get(run.name, "rmse")[0] for scores in (here, there)]
    assert errors[1] == pytest.approx(errors[0], rel=1e-4)
    assert errors[1] < 0.7 * there.get("extrapolation", "rmse")[0]


@on_gpu
@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")], ids=str)
def test_an_interrupted_run_resumes_on_either_device(tmp_path, monkeypatch, devices):
    checkpoint = trainer._checkpoint

    def interrupted(*arguments):
        checkpoint(*arguments)
        raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(trainer, "_checkpoint", interrupted)
        train(tmp_path / "resumed", device=devices[0])
    runs = [train(tmp_path / name, device=devices[1]) for name in ("resumed", "whole")]
    resumed, whole = (pd.read_csv(run.path / "history.csv") for run in runs)
    columns = ["step", "loss", "validation_rmse"]
    np.testing.assert_allclose(resumed[columns], whole[columns], rtol=1e-3)


@on_gpu
def test_a_run_on_the_gpu_exports(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = train(tmp_path / "run", {"learning_rate": 0.1})
    session = onnxruntime.InferenceSession(gustfront.export(run, tmp_path / "model.onnx"))
    x = np.random.default_rng(0).random((1, 3, 2, *EVENTS[0]["rain_rate"].shape[1:]), np.float32)
    np.testing.assert_allclose(
        session.run(None, {"frames": x})[0][0], run.module._run(x[0]), atol=1e-4
    )
