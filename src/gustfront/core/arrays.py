"""Arrays of frames that are decoded only when someone looks at them."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from gustfront.core.errors import GustfrontError

Field = NDArray[np.float32]
Index = tuple[int | slice, ...]
Loader = Callable[[], Field]
"""Decodes one frame, `(y, x)`."""


def _cores() -> int:
    """Those that the process may use. OMP_NUM_THREADS limits us as it does other libraries."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(allowed or 1, int(asked) if asked.isdecimal() else 8), 1)


THREADS = _cores()

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_thread = threading.local()


def free_threads() -> int:
    """One in a thread of our own pools, since the others of that pool have the other cores."""
    return 1 if getattr(_thread, "pooled", False) else THREADS


def thread_pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, initializer=setattr, initargs=(_thread, "pooled", True))


def in_threads(work: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Map over the cores; NumPy, OpenCV and zlib all release the interpreter lock."""
    items = list(items)
    if (count := min(len(items), free_threads())) < 2:
        return [work(item) for item in items]
    with thread_pool(count) as pool:
        return list(pool.map(work, items))


def as_field(array: ArrayLike) -> Field:
    """Anyone's array as float32, with masked values as NaN."""
    try:
        return np.ma.filled(np.ma.asarray(array, dtype=np.float32), np.nan)
    except (TypeError, ValueError):
        raise GustfrontError(
            f"expected an array of numbers, not {type(array).__name__}",
            "files are read by gustfront.open",
        ) from None


class _Frames(BackendArray):
    def __init__(self, loaders: Sequence[Loader], shape: tuple[int, int]) -> None:
        self.loaders = loaders
        self.shape = (len(loaders), *shape)
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Field:
        times, rows, columns = key

        def read(index: int) -> Field:
            return np.asarray(self.loaders[index]()[rows][..., columns])

        if isinstance(times, int | np.integer):
            return read(int(times))
        indices = np.arange(self.shape[0])[times]
        plane = np.broadcast_to(0, self.shape[1:])[rows][..., columns].shape
        frames = np.empty((len(indices), *plane), np.float32)

        def fill(slot: int) -> None:
            frames[slot] = read(indices[slot])

        in_threads(fill, range(len(indices)))
        return frames


def frame_at(variable: xr.Variable, index: int) -> Field:
    """`variable[index].values`. xarray's indexing takes longer than decoding a small frame."""
    lazy = getattr(variable, "_data", None)
    if isinstance(lazy, indexing.LazilyIndexedArray) and isinstance(lazy.array, _Frames):
        times, rows, columns = lazy.key.tuple
        if all(isinstance(key, slice) for key in (times, rows, columns)):
            loaders = lazy.array.loaders
            return np.asarray(loaders[range(len(loaders))[times][index]]()[rows, columns])
    return variable[index].values


def lazy_frames(loaders: Sequence[Loader], shape: tuple[int, int]) -> xr.Variable:
    """A `(time, y, x)` variable that calls a frame's loader each time that frame is read."""
    return xr.Variable(("time", "y", "x"), indexing.LazilyIndexedArray(_Frames(loaders, shape)))
