"""What DustNet's physics encoder adds: `python -m benchmarks.dust_physics FOLDER DAYS...`.

The network runs by itself, without `haze`. Runs that FOLDER already holds are used as they are.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import gustfront
from benchmarks.common import print_table
from benchmarks.dust_skill import trained
from benchmarks.haze import SKIP
from gustfront.core.windows import read_window
from gustfront.models.learned.trainable import Example
from gustfront.models.registry import load_model
from gustfront.verification.wording import with_interval

SHORT = {"network.from_haze": False, "epochs": 2, "steps_per_epoch": 150, "validation_windows": 8}
STRONG = 1.8


def days(seeds: range, wind: float = 1.0) -> list:
    return [gustfront.simulate_dust(seed=s, wind=wind).assign_attrs(id=f"dust-{s}") for s in seeds]


def inspect(run: Path, events: list) -> None:
    """How far the gates open, and whether the loss reaches each parameter of the encoder."""
    model, gates = load_model(run, "cpu").module, []
    step, whole = np.timedelta64(15, "m"), (slice(0, 48), slice(0, 64))
    for day in events:
        window = read_window(day, list(range(14, 22)), step, model.spec.inputs)
        future = list(day["aod"].values[22:26])
        example = Example(window, future, whole, None, False, 1.0)
        batch = [torch.from_numpy(a)[None] for a in model.sample(example, np.random.default_rng(0))]
        model.losses(batch, ["reconstruction"], (0.8,))["reconstruction"].backward()
        first = next(model.network.steps(batch[1], None, *batch[2:]))
        source, transport = first.parts[0, 2:4].abs().mean((1, 2)).tolist()
        opened = (first.physics.emission_gate > 0.5).float().mean().item()
        gates.append([opened, first.physics.event_gate.mean().item(), source, transport])
    names = "emission gate open", "mean event gate", "mean |source|", "mean |transport|"
    print(dict(zip(names, np.mean(gates, axis=0).round(4).tolist(), strict=True)))
    physics = model.network.physics.named_parameters()
    print("gradient norms:", {name: f"{each.grad.norm():.1e}" for name, each in physics})


def main(folder: Path, counts: list[int]) -> None:
    training, validation = days(range(max(counts))), days(range(40, 42))
    tests = {"usual": days(range(1000, 1008)), "strong": days(range(1000, 1008), STRONG)}
    rows = []
    for count in counts:
        runs = [
            trained(
                folder / f"{name}-{count}",
                training[:count],
                validate=validation,
                overrides=SHORT | {"network.physics": name == "physics"},
            )
            for name in ("none", "physics")
        ]
        for winds, events in tests.items():
            scores = gustfront.verify(events, runs, every="3h", skip=SKIP)
            _, plain, physics = scores.models
            rows.append(
                {"training days": str(count), "winds": winds}
                | {m[:-2].strip("-"): f"{scores.get(m, 'rmse')[0]:.3f}" for m in (plain, physics)}
                | {"difference": with_interval(*scores.get(physics, "rmse", minus=plain))}
            )
    print_table(rows)
    for winds, events in tests.items():
        print(winds)
        inspect(runs[1], events)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(count) for count in sys.argv[2:]])
