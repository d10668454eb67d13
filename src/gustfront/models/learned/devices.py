"""Which processor a network runs on, and how it forecasts there."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from gustfront.core.errors import GustfrontError

_Result = TypeVar("_Result")
_GPU_LOCK = threading.Lock()
_GPU_THREAD = ThreadPoolExecutor(1, "gustfront-gpu")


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


def forecast_on(device: torch.device, work: Callable[[], _Result]) -> _Result:
    """Does `work` without gradients and in full float32, so that a GPU gives the CPU's forecast."""
    if device.type == "cpu":
        with torch.inference_mode():
            return work()
    if threading.current_thread() is threading.main_thread():
        return _without_tf32(work)
    # cuDNN plans every convolution anew in each thread, which takes a network up to a second.
    return _GPU_THREAD.submit(_without_tf32, work).result()


def _without_tf32(work: Callable[[], _Result]) -> _Result:
    """By default torch rounds the inputs of a GPU's convolutions to TF32, which has three digits.

    Its switches hold for the whole process, so only one forecast runs at a time.
    """
    backends: Any = torch.backends
    switches = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
    with _GPU_LOCK, torch.inference_mode():
        before = [switch.fp32_precision for switch in switches]
        for switch in switches:
            switch.fp32_precision = "ieee"
        try:
            return work()
        finally:
            for switch, precision in zip(switches, before, strict=True):
                switch.fp32_precision = precision
