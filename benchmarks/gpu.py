"""On a CUDA GPU: `python -m benchmarks.gpu [PART [RECIPE...]]`.

The parts are `agreement` with the CPU, the speed of `training`, and STGAF-Net's `speed`.
`--dry-run` goes through the same code on a CPU at a toy size. Its figures mean nothing.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gustfront
from benchmarks.common import DATA, print_table, race
from benchmarks.shaken import hazard_of, shaken_run
from benchmarks.stgaf_speed import SHAPE, paper_model, weather, yardstick
from gustfront.training.recipes import RECIPES

DRY = "--dry-run" in sys.argv
DEVICE, ROUNDS = ("cpu", 1) if DRY else ("cuda", 50)


def finished(work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        work()
        if not DRY:
            torch.cuda.synchronize()

    return run


def in_float16(network: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    with torch.autocast(DEVICE, torch.float16):
        return network(x)


def speed(names: Sequence[str], folder: Path) -> None:
    """STGAF-Net beside its yardstick, with the same weights. Float32 is without TF32."""
    x = torch.rand((*SHAPE[:3], 24, 28) if DRY else SHAPE, device=DEVICE)
    literal, ours = yardstick().to(DEVICE).eval(), gustfront.networks.StgafNet().to(DEVICE).eval()
    ours.load_state_dict(literal.state_dict())
    compiled = torch.compile(ours, mode="reduce-overhead", disable=DRY)
    contenders = {
        "yardstick": partial(literal, x),
        "yardstick, float16": partial(in_float16, literal, x),
        "StgafNet()": partial(ours, x),
        "StgafNet(), compiled": partial(compiled, x),
        "StgafNet(), compiled, float16": partial(in_float16, compiled, x),
    }
    torch.backends.cudnn.allow_tf32 = False
    with torch.inference_mode():
        gaps = {name: (work() - literal(x)).abs().max() for name, work in contenders.items()}
        seconds = race({name: finished(work) for name, work in contenders.items()}, ROUNDS)
    torch.backends.cudnn.allow_tf32 = True
    print_table(
        [
            {
                "Forward pass": name,
                "ms": f"{1e3 * seconds[name]:.2f}",
                "Times as fast": f"{seconds['yardstick'] / seconds[name]:.1f}",
                "Largest difference": f"{gaps[name]:.0e}",
            }
            for name in contenders
        ]
    )
    observed, model = weather(SHAPE[1], *x.shape[3:]), paper_model()
    model.module.to(DEVICE)
    whole = race({"": partial(gustfront.forecast, observed, model, lead="2h")}, ROUNDS // 5 + 1)
    print(f"A whole forecast, from observations to a dataset: {1e3 * whole['']:.0f} ms\n")


def agreement(names: Sequence[str], folder: Path) -> None:
    """Whole forecasts of runs with random weights, on the networks' scale."""
    rows = []
    for name in names or RECIPES:
        run, event = shaken_run(name, folder / name)
        here, there = (
            gustfront.forecast(event, run.path, device=device)[run.scaling.quantity].values
            for device in ("cpu", DEVICE)
        )
        np.testing.assert_equal(np.isnan(here), np.isnan(there))
        gap = np.abs(run.scaling.apply(here) - run.scaling.apply(there))
        row = {"Recipe": name, "Mean difference": f"{np.nanmean(gap):.0e}"}
        rows.append(row | {"Largest": f"{np.nanmax(gap):.0e}"})
    print_table(rows)


def training(names: Sequence[str], folder: Path) -> None:
    """The first 300 steps, which fill the caches, and the next 300. Only the rain is real."""
    rows, steps = [], 3 if DRY else 300
    for name in names or ("stfft", "stgaf", "dustnet"):
        split = None
        if hazard_of(name) == "rain":
            events = gustfront.open_archive(DATA / "rain/slovenia")
            split = Path(__file__).with_name("slovenia-split.toml")
        elif hazard_of(name) == "wind":
            events = [gustfront.simulate_wind(seed=seed, size=64) for seed in range(4)]
        else:
            events = [gustfront.simulate_dust(seed=seed) for seed in range(4)]
        brief = {"epochs": 1, "steps_per_epoch": 2 * steps, "validation_windows": 1}
        gustfront.train(
            name, events, out=folder / name, split=split, overrides=brief, device=DEVICE
        )
        logs = EventAccumulator(str(folder / name / "logs")).Reload()
        logged, row = logs.Scalars("seconds_waiting_for_data"), {"Recipe": name}
        for label, (first, *waits) in (("first", logged[:steps]), ("next", logged[steps:])):
            seconds = waits[-1].wall_time - first.wall_time
            row[f"Step, ms, {label}"] = f"{1e3 * seconds / len(waits):.1f}"
            row[f"Waiting for data, {label}"] = f"{sum(w.value for w in waits) / seconds:.0%}"
        rows.append(row)
    print_table(rows)


PARTS = {"agreement": agreement, "training": training, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("recipes", nargs="*")
    given = parser.parse_args()
    if not (DRY or torch.cuda.is_available()):
        sys.exit("not measured: there is no CUDA device here")
    logging.disable(logging.WARNING)
    print("Dry run" if DRY else torch.cuda.get_device_name(), "- torch", torch.__version__, "\n")
    for part in [given.part] if given.part else PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](given.recipes, Path(scratch))


if __name__ == "__main__":
    main()
