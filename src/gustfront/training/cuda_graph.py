"""The forward and backward pass of a training step, recorded once as a CUDA graph.

A small network's step is over a thousand tiny GPU operations. Python takes several times longer
to start them than the GPU takes to do them, and a graph starts them all with one call.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from gustfront.core.errors import log

Losses = Callable[[Sequence[Tensor]], Tensor]
"""From a batch to a vector, whose first element is the loss to minimise."""

_MOST_MEMORY = 0.25
"""A graph keeps its memory during validation. A step that needs more keeps the GPU busy anyway."""


class RecordedStep:
    """Every batch must have the shapes of the first."""

    def __init__(self, model: nn.Module, losses: Losses, batch: Sequence[Tensor]) -> None:
        self._batch = [each.clone() for each in batch]
        self._graph = torch.cuda.CUDAGraph()
        # Other threads go on using the GPU: the loader's pins memory.
        stream = torch.cuda.current_stream()
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            values = losses(self._batch)
            values[0].backward()
        self._values = values.detach()
        self._gradients = [(weight, weight.grad) for weight in model.parameters()]

    def __call__(self, batch: Sequence[Tensor]) -> Tensor:
        for own, given in zip(self._batch, batch, strict=True):
            own.copy_(given)
        self._graph.replay()
        return self._values.clone()

    def set_gradients(self) -> None:
        """Those of the last call."""
        for weight, gradient in self._gradients:
            weight.grad = gradient


def record_step(model: nn.Module, losses: Losses, batch: Sequence[Tensor]) -> RecordedStep | None:
    """None if the step is large, or if it exchanges values with the CPU and so cannot be replayed.

    The model is left as it was.
    """
    buffers = [buffer.clone() for buffer in model.buffers()]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        suitable = _is_suitable(losses, batch)
        model.zero_grad()
        step = RecordedStep(model, losses, batch) if suitable else None
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    for buffer, before in zip(model.buffers(), buffers, strict=True):
        buffer.copy_(before)
    return step


def _is_suitable(losses: Losses, batch: Sequence[Tensor]) -> bool:
    """The trial also lets cuDNN choose its kernels, which it cannot do while it is recorded."""
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    try:
        with _refusing_to_wait_for_the_gpu():
            losses(batch)[0].backward()
    except RuntimeError as error:  # a real fault comes again in the ordinary step
        log.debug("the training step is not recorded: %s", error)
        return False
    return torch.cuda.memory_reserved() - before < _MOST_MEMORY * torch.cuda.mem_get_info()[1]


@contextmanager
def _refusing_to_wait_for_the_gpu() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)
