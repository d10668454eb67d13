"""On a CUDA GPU: forecasts and scores equal the CPU's, and runs train, resume and export."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import gustfront
from benchmarks.shaken import shaken_run, simulated
from gustfront.core.observations import default_target
from gustfront.models.learned.devices import forecast_on
from gustfront.training import train as trainer
from gustfront.training.cuda_graph import record_step
from gustfront.training.data import prepare
from gustfront.training.recipes import RECIPES, load_recipe
from gustfront.training.sampling import Samples
from tests.training.test_train import EVENTS, fading, train

SMALL = [name for name in RECIPES if "paper" not in name]
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU here")


def test_threads_forecast_in_one_thread_without_tf32_and_leave_the_switches_as_they_were():
    switches = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul

    def state():
        precisions = tuple(switch.fp32_precision for switch in switches)
        return precisions, torch.is_inference_mode_enabled(), threading.get_ident()

    before, gpu, together = state(), torch.device("cuda"), threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        (seen,) = set(pool.map(lambda _: (together.wait(), forecast_on(gpu, state))[1], range(3)))
    assert seen[:2] == forecast_on(gpu, state)[:2] == (("ieee",) * 3, True)
    with pytest.raises(ZeroDivisionError):
        forecast_on(gpu, lambda: 1 / 0)
    assert state() == before


@on_gpu
@pytest.mark.parametrize("name", SMALL)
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
@pytest.mark.parametrize("name", SMALL)
def test_a_recorded_step_gives_the_gradients_of_an_ordinary_one(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    events = simulated(name, 0), simulated(name, 1)
    data = prepare(load_recipe(name, quantity=default_target(events[0])), *events, None)
    model, recipe = data.untrained_model().cuda(), data.recipe
    for weight in model.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    samples, ordinary = Samples(data.training, recipe, model), copy.deepcopy(model)
    first, second = (
        [torch.from_numpy(each).cuda() for each in samples[[(0, n, n)]]] for n in range(2)
    )

    def losses(model, batch):
        return sum(model.losses(batch, recipe.loss, recipe.thresholds).values())[None]

    step, expected = record_step(model, partial(losses, model), first), losses(ordinary, second)
    torch.testing.assert_close(step(second), expected)
    step.set_gradients()
    expected.backward()
    ours, theirs = (
        torch.cat([w.grad.flatten() for w in each.parameters() if w.grad is not None])
        for each in (model, ordinary)
    )
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    torch.testing.assert_close(model.state_dict(), ordinary.state_dict())


@on_gpu
def test_a_step_that_asks_the_gpu_for_a_value_is_not_recorded():
    model, x = torch.nn.Linear(2, 1).cuda(), torch.ones(2).cuda()
    assert record_step(model, lambda batch: model(*batch) * x.sum().item(), [x]) is None


@on_gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_run_learns_and_gets_the_same_scores_on_the_cpu(tmp_path, precision):
    settings = {"steps_per_epoch": 40, "learning_rate": 0.01, "precision": precision, "workers": 1}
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
        train(tmp_path / "resumed", {"workers": 0}, device=devices[0])
    runs = [
        train(tmp_path / name, {"workers": 0}, device=devices[1]) for name in ("resumed", "whole")
    ]
    resumed, whole = (pd.read_csv(run.path / "history.csv") for run in runs)
    columns = ["step", "loss", "validation_rmse"]
    np.testing.assert_allclose(resumed[columns], whole[columns], rtol=1e-3)


@on_gpu
def test_a_run_on_the_gpu_exports(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = train(tmp_path / "run", {"learning_rate": 0.1, "workers": 0})
    session = onnxruntime.InferenceSession(gustfront.export(run, tmp_path / "model.onnx"))
    x = np.random.default_rng(0).random((1, 3, 2, *EVENTS[0]["rain_rate"].shape[1:]), np.float32)
    np.testing.assert_allclose(
        session.run(None, {"frames": x})[0][0], run.module._run(x[0]), atol=1e-4
    )
