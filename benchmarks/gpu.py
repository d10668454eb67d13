"""On a GPU: STGAF-Net against its yardstick, every network against the CPU, and training.

`--dry-run` goes through the same code on a CPU at a toy size. Its figures mean nothing.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gustfront
from benchmarks.common import print_table, race
from benchmarks.shaken import NETWORKS, shaken_run, simulated
from benchmarks.stgaf_speed import SHAPE, yardstick

DRY = "--dry-run" in sys.argv
DEVICE = "cpu" if DRY else "cuda"


def finished(work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        work()
        if not DRY:
            torch.cuda.synchronize()

    return run


def mixed(network: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    with torch.autocast(DEVICE, torch.bfloat16):
        return network(x)


@torch.no_grad()
def stgaf_speed() -> None:
    """The targets: 5 ms at most, and 4 times the yardstick's speed."""
    x = torch.rand((*SHAPE[:3], 24, 28) if DRY else SHAPE, device=DEVICE)
    literal, ours = yardstick().to(DEVICE).eval(), gustfront.networks.StgafNet().to(DEVICE).eval()
    compiled = torch.compile(ours, mode="reduce-overhead", disable=DRY)
    contenders = {
        "yardstick": partial(literal, x),
        "yardstick, bfloat16": partial(mixed, literal, x),
        "StgafNet()": partial(ours, x),
        "StgafNet(), bfloat16": partial(mixed, ours, x),
        "StgafNet(), compiled": partial(compiled, x),
        "StgafNet(), compiled, bfloat16": partial(mixed, compiled, x),
    }
    exact, rows = ours(x), []
    seconds = race({name: finished(work) for name, work in contenders.items()}, 1 if DRY else 50)
    for name, work in contenders.items():
        row = {"20 frames": name, "ms": f"{1e3 * seconds[name]:.2f}"}
        row["Times faster"] = f"{seconds['yardstick'] / seconds[name]:.1f}"
        if "Stgaf" in name:
            row["Largest difference"] = f"{(work().float() - exact).abs().max():.0e}"
        rows.append(row)
    print_table(rows)


def agreement(folder: Path) -> None:
    rows = []
    for name in NETWORKS[-1:] if DRY else (*NETWORKS, "drift"):
        run, event = shaken_run(name, folder / name)
        here, there = (
            gustfront.forecast(event, run.path, device=device)[run.scaling.quantity].values
            for device in ("cpu", DEVICE)
        )
        np.testing.assert_equal(np.isnan(here), np.isnan(there))
        gap = np.abs(run.scaling.apply(here) - run.scaling.apply(there))
        row = {"Recipe": name, "GPU less CPU, scaled: mean": f"{np.nanmean(gap):.0e}"}
        rows.append(row | {"Largest": f"{np.nanmax(gap):.0e}"})
    print_table(rows)


def training(folder: Path) -> None:
    rows = []
    for name in ("unet",) if DRY else (*NETWORKS, "drift"):
        events = [simulated(name, seed) for seed in range(3)]
        for precision in ("float32", "bfloat16", "float16")[: 3 - DRY]:
            steps, out = 4 if DRY else 60, folder / f"{name}-{precision}"
            brief = {"epochs": 1, "steps_per_epoch": steps, "validation_windows": 1}
            brief |= {"precision": precision, "split_by": "event"}
            start = time.perf_counter()
            gustfront.train(name, events, out=out, overrides=brief, device=DEVICE)
            logs = EventAccumulator(str(out / "logs")).Reload()
            first, *waits = logs.Scalars("seconds_waiting_for_data")[steps // 2 :]
            seconds = waits[-1].wall_time - first.wall_time
            rows.append(
                {
                    "Recipe": f"{name}, {precision}",
                    "Step, ms": f"{1e3 * seconds / len(waits):.1f}",
                    "Waiting for data": f"{sum(wait.value for wait in waits) / seconds:.0%}",
                    "Whole run, s": f"{time.perf_counter() - start:.0f}",
                }
            )
    print_table(rows)


def main() -> None:
    if not (DRY or torch.cuda.is_available()):
        sys.exit("not measured: there is no CUDA device here")
    logging.disable(logging.WARNING)
    print("Dry run" if DRY else torch.cuda.get_device_name(), "- torch", torch.__version__, "\n")
    with tempfile.TemporaryDirectory() as scratch:
        agreement(Path(scratch))
        training(Path(scratch))
    stgaf_speed()


if __name__ == "__main__":
    main()
