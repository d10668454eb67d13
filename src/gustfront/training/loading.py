"""Loading batches, with a GPU in forked worker processes."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from gustfront.training import distributed
from gustfront.training.sampling import Batches, Samples

_MOST_WORKERS = 8
_MOST_WAITS, _WAIT_SECONDS = 200, 0.005


def batch_loader(samples: Samples, batches: Batches, device: torch.device) -> DataLoader[Any]:
    workers = _worker_count(samples.recipe.workers, device)
    if workers:
        samples.windows.share_between(workers)
        wait_for_other_threads()
    return DataLoader(
        samples,
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        persistent_workers=workers > 0,
        # A worker crashes if it collects a GPU tensor that it inherited as garbage.
        worker_init_fn=lambda _: gc.freeze(),
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )


def _worker_count(wanted: int | None, device: torch.device) -> int:
    """0 where forking is not safe, and by default on a CPU, whose cores the network fills."""
    if sys.platform != "linux":
        return 0
    spare = min(len(os.sched_getaffinity(0)) // distributed.size_here() - 1, _MOST_WORKERS)
    usual = 0 if device.type == "cpu" else max(spare, 0)
    return usual if wanted is None else wanted


def wait_for_other_threads() -> None:
    """Until they sleep or are gone, for a second at most.

    A thread that Python has joined still frees its OpenCV state, under a lock. A process that is
    forked at that moment inherits the lock and waits for it forever.
    """
    own = str(threading.get_native_id())
    for _ in range(_MOST_WAITS):
        with suppress(OSError):  # a thread ended while we looked
            others = (task for task in Path("/proc/self/task").iterdir() if task.name != own)
            if not any(b"\nState:\tR" in (task / "status").read_bytes() for task in others):
                return
        time.sleep(_WAIT_SECONDS)
