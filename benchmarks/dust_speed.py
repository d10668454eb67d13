"""The paper-size DustNet against the machine's limit: `python -m benchmarks.dust_speed`."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import gustfront
from benchmarks.common import command, print_table, race
from gustfront.io.writers import write_observations
from gustfront.networks import DustNet

SIDE = 1536


def share_of_the_limit() -> None:
    network, matrix = DustNet().eval(), torch.randn(SIDE, SIDE)
    aod = 2 * torch.rand(1, 8, 48, 64)
    spread = network.weather_std[:, None, None] * torch.rand(1, 8, len(network.fields), 48, 64)
    inputs = aod, aod > 0.4, network.weather_mean[:, None, None] + spread
    # oneDNN's LSTM is one call, whose products the counter does not see.
    with (
        torch.no_grad(),
        torch.backends.mkldnn.flags(False, allow_tf32=None),
        FlopCounterMode(display=False) as flops,
    ):
        network(*inputs)
    rows = []
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        with torch.inference_mode():
            seconds = race({"ours": lambda: network(*inputs), "mm": lambda: matrix @ matrix}, 15)
        ours, limit = flops.get_total_flops() / seconds["ours"], 2 * SIDE**3 / seconds["mm"]
        rows.append(
            {
                "threads": str(threads),
                "four steps": f"{seconds['ours']:.3f} s",
                "GFLOP/s": f"{ours / 1e9:.1f}",
                "matrix multiply": f"{limit / 1e9:.1f}",
                "share": f"{ours / limit:.0%}",
            }
        )
    print_table(rows)


def whole_commands(folder: Path) -> None:
    """One step of training is enough: time and memory do not depend on the weights."""
    day, other = (gustfront.simulate_dust(frames=12, seed=seed) for seed in (0, 1))
    brief = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 1, "weather": "latest"}
    run = gustfront.train("dustnet-paper", day, validate=other, out=folder / "run", overrides=brief)
    rows = []
    for k in (1, 3, 10):
        large = day.isel(time=slice(8), y=np.arange(48 * k) % 48, x=np.arange(64 * k) % 64)
        # Bare cells of the same size: 480 rows of them would not fit on the globe.
        large = large.drop_vars("crs").assign_coords(
            y=("y", -16_200.0 * np.arange(48 * k), {"units": "m"}),
            x=("x", 20_400.0 * np.arange(64 * k), {"units": "m"}),
        )
        write_observations(gustfront.as_observations(large), folder / f"{k}.nc")
        seconds, peak = command(
            "forecast", folder / f"{k}.nc", "--model", run.path, "-o", folder / "out.nc"
        )
        rows.append(
            {
                "grid": f"{48 * k} x {64 * k}",
                "forecast": f"{seconds:.1f} s",
                "peak": f"{peak:.2f} GB",
            }
        )
    print_table(rows)


if __name__ == "__main__":
    share_of_the_limit()
    with tempfile.TemporaryDirectory() as scratch:
        whole_commands(Path(scratch))
