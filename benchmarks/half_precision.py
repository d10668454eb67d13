"""Every network of the papers' experiments in mixed precision, at its published size and grid.

Each takes one training step on one sample of simulated weather, with random weights, in float32
and under autocast in both half precisions. The error is the root mean square difference from the
float32 output, relative to that output's own. It fails if a loss or a gradient is not finite.
Without a CUDA GPU it imitates the rounding of one, and leaves out the backward pass.

`--frames N` shortens the history and the leads, to save time. Further arguments pick networks.
"""

import argparse
import logging
import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext

import torch
import xarray as xr
from torch import Tensor
from torch.autograd import grad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import gustfront
from benchmarks.common import print_table
from gustfront.core.observations import default_target
from gustfront.training.data import prepare
from gustfront.training.experiments.experiment import load_experiment
from gustfront.training.recipes import Recipe
from gustfront.training.sampling import Samples

HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = {
    "convolution",
    "convolution_backward",
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "mkldnn_rnn_layer",
}
_WEATHER = {
    "stfft-paper": (gustfront.simulate_rain, {"frames": 24, "size": 384}),
    "stgaf-paper": (gustfront.simulate_wind, {"frames": 40, "size": 140}),
    "dustnet-paper": (gustfront.simulate_dust, {"frames": 16}),
}


class LikeGpu(TorchDispatchMode):
    """Products add up in float32 and round once, as on a GPU. A CPU's own are very slow."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ not in _PRODUCTS or args[1].dtype not in HALVES:
            return function(*args, **kwargs or {})
        wide = function(*tree_map_only(Tensor, Tensor.float, args), **kwargs or {})
        return tree_map_only(Tensor, lambda each: each.to(args[1].dtype), wide)


def check(recipe: Recipe, events: list[xr.Dataset]) -> Iterator[tuple[str, float]]:
    """The output's error in each half precision, or NaN if anything is not finite."""
    data = prepare(recipe, *events, None)
    recipe, on_gpu = data.recipe, torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    torch.manual_seed(0)
    model = recipe.network.forecaster(recipe, data.scaling)
    model.calibrate([data.training.history(0)])
    arrays = Samples(data.training, recipe, model)[[(0, 0, 0)]]
    batch = [torch.from_numpy(array).to(device) for array in arrays]
    for weight in model.parameters():  # a weight of zero would hide what comes before it
        weight.data += 0 if weight.any() else 0.02 * torch.randn_like(weight)
    model.to(device)
    outputs = []
    # DustNet trains through its steps, whose last part is a refiner.
    *_, last = getattr(model.network, "refiners", {"": model.network}).values()
    last.register_forward_hook(lambda _, __, output: outputs.append(output.detach().float()))
    for dtype in (None, *HALVES):
        torch.manual_seed(0)
        with (
            torch.set_grad_enabled(on_gpu),
            torch.autocast(device, dtype, dtype is not None),
            nullcontext() if on_gpu else LikeGpu(),
        ):
            loss = sum(model.losses(batch, recipe.loss, recipe.thresholds).values())
        gradients = grad(loss, list(model.parameters()), allow_unused=True) if on_gpu else ()
        finite = all(each.isfinite().all() for each in (loss, *gradients) if each is not None)
        if dtype is None:
            exact = outputs[-1]
        else:
            error = float((outputs[-1] - exact).norm() / exact.norm())
            yield str(dtype).removeprefix("torch."), error if finite else math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int)
    parser.add_argument("networks", nargs="*")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.backends.cudnn.allow_tf32 = False  # so that the reference is full float32
    changes = {"shrink": 1}  # the weather is simulated on the grid that the network sees
    changes |= {"history": given.frames, "leads": given.frames} if given.frames else {}
    rows, failed = [], []
    for experiment, (simulate, size) in _WEATHER.items():
        names = [n for n in load_experiment(experiment).entries if n in (given.networks or [n])]
        if not names:
            continue
        size = size | ({"frames": 2 * given.frames} if given.frames else {})
        events = [simulate(seed=seed, **size) for seed in range(2)]
        recipes = load_experiment(experiment, names).recipes(changes, default_target(events[0]))
        for name, recipe in recipes.items():
            row = {"Experiment": experiment, "Network": name}
            for precision, error in check(recipe, events):
                row[f"Error in {precision}"] = f"{error:.2%}"
                failed += [] if math.isfinite(error) else [f"{name} in {precision}"]
            print(*row.values(), file=sys.stderr)
            rows.append(row)
    print_table(rows)
    sys.exit(f"not finite: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
