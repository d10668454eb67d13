"""Which processor a network runs on, and how it forecasts there."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gustfront.core.errors import GustfrontError

_GPU_LOCK = threading.RLock()


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is present first."""
    present = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name in (None, "auto"):
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = str(name).lower().partition(":")
    if not (index or "0").isdigit() or int(index or 0) >= present.get(kind, 0):
        usable = ", ".join(kind for kind, count in present.items() if count)
        raise GustfrontError(f"there is no device {name!r} here", f"choose from {usable}")
    return torch.device(str(name).lower())


@contextmanager
def forecasting_on(device: torch.device) -> Iterator[None]:
    """Computes without gradients and in full float32, so that a GPU gives the CPU's forecast.

    By default torch rounds the inputs of a GPU's convolutions to TF32, which has three digits.
    Its switches hold for the whole process, so the threads take turns on a GPU.
    """
    with torch.inference_mode():
        if device.type == "cpu":
            yield
            return
        backends: Any = torch.backends
        switches = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
        with _GPU_LOCK:
            before = [switch.fp32_precision for switch in switches]
            for switch in switches:
                switch.fp32_precision = "ieee"
            try:
                yield
            finally:
                for switch, precision in zip(switches, before, strict=True):
                    switch.fp32_precision = precision
