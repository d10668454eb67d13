"""What one forecast costs: parameters, multiply-adds, time and memory."""

import math
import statistics
import time
import tracemalloc
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from gustfront.core.grid import Grid
from gustfront.core.observations import convert, step_of, times_of
from gustfront.core.roles import ForecastInputs
from gustfront.core.windows import Window
from gustfront.models.preparation import prepare
from gustfront.models.protocol import Model, Request
from gustfront.verification.plan import Job

_REPEATS = 3


def costs_of(models: Sequence[Model], events: Sequence[xr.Dataset], job: Job) -> pd.DataFrame:
    """From decoded frames to fields, in the middle of the longest test event on the usual grid."""
    event = max(events, key=lambda e: (Grid.of(e).shape == job.grid.shape, e.sizes["time"]))
    event = convert(event, job.settings.quantity.name)
    return pd.DataFrame([_costs(model, event, job) for model in models])


def training_costs(runs: Mapping[str, Sequence[Path]]) -> pd.DataFrame:
    """Means over seeds. The time is that of the steps, without loading and validation."""

    def last_epoch(file: Path) -> pd.DataFrame:  # a run is whole without its history
        return pd.read_csv(file).tail(1) if file.exists() else pd.DataFrame(index=[0])

    ends = pd.concat(
        last_epoch(path / "history.csv").assign(model=name)
        for name, paths in runs.items()
        for path in paths
    )
    names = {"step": "training_steps", "cpu_seconds": "training_cpu_seconds"}
    means = ends.reindex(columns=["model", *names]).groupby("model", as_index=False).mean()
    return means.rename(columns=names)


def _costs(model: Model, event: xr.Dataset, job: Job) -> dict[str, Any]:
    own, needs, times = step_of(event) or job.lead_times[0], model.needs, times_of(event)
    step = needs.step or own
    history = needs.history_for(job.settings.quantity)
    last = min(max(len(times) // 2, int((history - 1) * step / own)), len(times) - 1)
    window = prepare(ForecastInputs(event), model, last, own).window
    request = Request(job.lead_times / step, job.settings.thresholds * needs.probabilistic)
    windows = _changing_frames(window)

    def forecast() -> Callable[[], Any]:
        fresh = next(windows)
        return lambda: deque(model.predict(fresh, request), 0)

    weights = list(needs.weights())
    device = torch.device(weights[0].device if weights else "cpu")
    seconds = [_seconds(forecast()) for _ in range(_REPEATS + 1)][1:]
    threads = f"CPU, {torch.get_num_threads()} threads".replace(" 1 threads", " 1 thread")
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {
        "model": model.name,
        "parameters": sum(math.prod(weight.shape) for weight in weights),
        "multiply_adds": multiply_adds(forecast()) or math.nan,
        "latency_ms": 1e3 * statistics.median(seconds),
        "peak_mb": (peak_bytes(forecast(), device) + sum(w.nbytes for w in weights)) / 1e6,
        "device": threads if where == "cpu" else where,
        "grid": "{} x {}".format(*window.grid.shape),
    }


def _changing_frames(window: Window) -> Iterator[Window]:
    """A model may remember frames that it has seen, and the cost is that of new ones."""
    while True:
        window = replace(window, frames=[frame + np.float32(1e-4) for frame in window.frames])
        yield window


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def multiply_adds(work: Callable[[], Any]) -> int:
    """Of torch's convolutions, matrix products and attention."""
    aten = torch.ops.aten
    # Kernels that torch's counter does not know.
    formulas = {
        aten._scaled_dot_product_flash_attention_for_cpu: (
            lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v)
        ),
        aten.mkldnn_rnn_layer: (
            lambda x, first, second, *_, **__: (
                2 * math.prod(x[:-1]) * (math.prod(first) + math.prod(second))
            )
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return int(counter.get_total_flops()) // 2


def peak_bytes(work: Callable[[], Any], device: torch.device) -> int:
    """The most that `work` holds on a GPU or, on a CPU, in tensors plus the most in arrays."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    tracemalloc.start()
    try:
        with _TensorMemory() as tensors:
            work()
        return tensors.peak + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class _TensorMemory(TorchDispatchMode):
    """Follows the memory of new tensors. torch's profiler could, but it prints on stderr."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.current = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given, made = (
            {id(s := t.untyped_storage()): s for t in tree_leaves(tree) if torch.is_tensor(t)}
            for tree in ((args, kwargs), result)
        )
        for storage in (made[key] for key in made.keys() - given.keys()):
            self._add(storage.nbytes())
            weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)


def readable_costs(costs: pd.DataFrame) -> pd.DataFrame:
    def counted(number: float) -> str:
        if not number > 0:
            return "-"
        power = min(int(math.log10(number)) // 3, 4)
        return f"{number / 1000**power:.4g} {' kMGT'[power]}".strip()

    return pd.DataFrame(
        {
            "model": costs["model"],
            "parameters": costs["parameters"].map(counted),
            "multiply-adds": costs["multiply_adds"].map(counted),
            "latency": costs["latency_ms"].map("{:.1f} ms".format),
            "peak memory": costs["peak_mb"].map("{:.1f} MB".format),
            "grid": costs["grid"],
            "on": costs["device"],
            "training": [
                "-"
                if math.isnan(steps)
                else f"{steps:.0f} steps" + f", {cpu:.0f} CPU s" * (cpu >= 0)
                for steps, cpu in costs[["training_steps", "training_cpu_seconds"]]
                .to_numpy()
                .tolist()
            ],
        }
    )
