"""Running tasks in order, on this machine's cores or on a Dask cluster."""

import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any, TypeVar

from gustfront.core.arrays import free_threads, thread_pool
from gustfront.core.errors import GustfrontError, import_extra

_Shared = TypeVar("_Shared")
_Result = TypeVar("_Result")

_CONNECT_SECONDS = 10
_CHECK_SECONDS = 2


class ClusterFailed(GustfrontError):
    """The scheduler does not answer, has no workers, or was lost on the way."""


def run_tasks(
    tasks: Iterable[tuple[Callable[[_Shared], _Result], _Shared]],
    scheduler: str | None = None,
    patience: float = 60,
) -> Iterator[_Result]:
    """The result of each `(function, argument)`, in order, with only a few under way at a time.

    An argument that consecutive tasks share travels to a cluster once. Tasks must have no side
    effects, since those of a worker that dies are run again. A cluster may be without workers
    for `patience` seconds.
    """
    if scheduler is None and free_threads() == 1:
        yield from (function(argument) for function, argument in tasks)
        return
    with closing(_Threads() if scheduler is None else _Cluster(scheduler, patience)) as workers:
        running: deque[Any] = deque()
        for function, argument in tasks:
            running.append(workers.submit(function, argument))
            if len(running) > workers.capacity():
                yield workers.result(running.popleft())
        while running:
            yield workers.result(running.popleft())


class _Threads:
    def __init__(self) -> None:
        self._count = free_threads()
        self._pool = thread_pool(self._count)

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Any:
        return self._pool.submit(function, argument)

    def capacity(self) -> int:
        return self._count

    def result(self, future: Any) -> Any:
        return future.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Cluster:
    def __init__(self, address: str, patience: float) -> None:
        self._dask = import_extra("distributed", "cluster", "a Dask scheduler")
        from distributed.comm.addressing import get_address_host_port

        self._address, self._patience = address, patience
        self._argument = self._shared = None
        try:
            # A client that fails to connect lingers, and prints a traceback when it is collected.
            socket.create_connection(get_address_host_port(address), _CONNECT_SECONDS).close()
            self._client = self._dask.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, OverflowError) as error:
            raise ClusterFailed(f"no Dask scheduler answers at {address}: {error}") from None

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Any:
        import dask.config

        self._check_connection()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            if argument is not self._argument:
                # As a task, not scattered: the scheduler can then rebuild it when its worker dies.
                self._argument = argument
                self._shared = self._client.submit(lambda: argument, pure=False)
            return self._client.submit(function, self._shared, pure=False)

    def capacity(self) -> int:
        return 2 * max(self._threads(), 1)

    def result(self, future: Any) -> Any:
        idle = 0
        while not self._finishes(future):
            idle = 0 if self._threads() else idle + _CHECK_SECONDS
            if idle >= self._patience:
                raise ClusterFailed(f"the scheduler at {self._address} has no workers")
        try:
            return future.result()
        except self._dask.KilledWorker as error:
            raise ClusterFailed(
                "one task killed every worker that tried it", "give the workers more memory"
            ) from error
        except (CancelledError, self._dask.comm.CommClosedError):
            raise self._lost() from None

    def close(self) -> None:
        self._client.close()  # which cancels its tasks

    def _finishes(self, future: Any) -> bool:
        try:
            future.exception(timeout=_CHECK_SECONDS)
        except TimeoutError:
            return False
        except CancelledError:
            raise self._lost() from None
        return True

    def _threads(self) -> int:
        self._check_connection()
        try:
            return sum(self._client.nthreads().values())
        except OSError:
            raise self._lost() from None

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise self._lost()

    def _lost(self) -> ClusterFailed:
        return ClusterFailed(f"the connection to the scheduler at {self._address} was lost")
