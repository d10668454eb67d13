"""The processes that `torchrun` started, working together. Without it there is one."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import distributed

from gustfront.core.errors import GustfrontError, log
from gustfront.core.progress import track
from gustfront.models.learned.devices import pick_device

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_TIMEOUT = timedelta(days=30)
"""The others wait while the main process verifies. If one dies, `torchrun` ends them all."""


def size() -> int:
    """Other launchers' variables do not count: a job script may set them for its own ends."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def size_here() -> int:
    """How many are on this machine."""
    return int(os.environ["LOCAL_WORLD_SIZE"]) if size() > 1 else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def is_main() -> bool:
    return rank() == 0


@contextmanager
def joined(device: str | None) -> Iterator[torch.device]:
    """This process's device. Only the main process gives notices."""
    target = pick_device(device)
    if size() > 1:
        if target.type == "mps" or target.index is not None:
            raise GustfrontError(
                "under torchrun each process chooses its own GPU", "give --device cuda or cpu"
            )
        if target.type == "cuda":
            if size_here() > torch.cuda.device_count():
                raise GustfrontError("there are more processes than GPUs", "lower --nproc-per-node")
            target = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(target)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if target.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
    was_disabled, log.disabled = log.disabled, log.disabled or not is_main()
    try:
        yield target
    finally:
        log.disabled = was_disabled


@cache
def _channel() -> Any:
    """For everything but gradients. It is on the CPU, so that waiting holds no GPU kernel."""
    return distributed.new_group(backend="gloo", timeout=_TIMEOUT)


def sum_across(values: ArrayLike) -> NDArray[np.float64]:
    """The same sum over all processes, in each."""
    total = np.array(values, np.float64)
    if size() > 1:
        distributed.all_reduce(torch.from_numpy(total), group=_channel())
    return total


def on_main(work: Callable[[], _Result]) -> _Result:
    """Done once. Every process gets its result, or its error."""
    if size() == 1:
        return work()
    outcome: list[Any] = [None]
    if is_main():
        try:
            outcome[0] = work()
        except GustfrontError as error:
            outcome[0] = error
    distributed.broadcast_object_list(outcome, 0, group=_channel())
    if isinstance(outcome[0], GustfrontError):
        raise outcome[0]
    return outcome[0]


def gather(own: _Result) -> list[_Result]:
    """What each process gives, in the order of their ranks."""
    results = [own] * size()
    if size() > 1:
        distributed.all_gather_object(results, own, group=_channel())
    return results


def map_across(
    work: Callable[[_Item], _Result], items: Sequence[_Item], description: str
) -> list[_Result]:
    """Each item is done by one process, and every process gets all the results."""
    own = items[rank() :: size()]
    done = [work(item) for item in (track(own, description, len(own)) if is_main() else own)]
    shares = gather(done)
    return [shares[index % size()][index // size()] for index in range(len(items))]
