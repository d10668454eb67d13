"""A cache in shared memory, so that the processes that load samples do each job only once."""

import mmap
import multiprocessing
import pickle
import struct
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_LENGTH = struct.Struct("q")
_ALIGNMENT = 64
_LOCK_SECONDS = 5.0
"""A process that is killed while it holds the lock must not stop the others."""


class SharedCache:
    """Shared with the processes that are forked after it is made. When full, it takes no more.

    Entries are appended and never changed, so arrays are read-only views and are not copied.
    """

    def __init__(self, size: int) -> None:
        """Memory is taken only as it is filled, up to `size` bytes."""
        self._memory = memoryview(mmap.mmap(-1, size))
        self._lock = multiprocessing.get_context("fork").Lock()
        self._entries: dict[Hashable, Any] = {}
        self._end = 0
        """Of the entries that this process has read."""

    def get(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        if key not in self._entries:
            self._exchange()
        if key not in self._entries:
            value = compute()
            self._exchange((key, value))
            return self._entries.get(key, value)
        return self._entries[key]

    def _exchange(self, entry: tuple[Hashable, object] | None = None) -> None:
        """Read the entries that other processes have added, and then add this one."""
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            return
        try:
            self._read_new()
            if entry and entry[0] not in self._entries:
                self._append(entry)
                self._read_new()
        finally:
            self._lock.release()

    def _append(self, entry: tuple[Hashable, object]) -> None:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(entry, 5, buffer_callback=buffers.append)
        parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        place = self._end + _ALIGNMENT
        if place + sum(_space(len(part)) for part in parts) + _ALIGNMENT > len(self._memory):
            return
        for part in parts:
            _LENGTH.pack_into(self._memory, place, len(part))
            self._memory[place + _ALIGNMENT : place + _ALIGNMENT + len(part)] = part
            place += _space(len(part))
        _LENGTH.pack_into(self._memory, self._end, len(parts))

    def _read_new(self) -> None:
        while count := _LENGTH.unpack_from(self._memory, self._end)[0]:
            place, parts = self._end + _ALIGNMENT, []
            for _ in range(count):
                (length,) = _LENGTH.unpack_from(self._memory, place)
                parts.append(self._memory[place + _ALIGNMENT :][:length].toreadonly())
                place += _space(length)
            key, value = pickle.loads(parts[0], buffers=parts[1:])
            self._entries[key], self._end = value, place


def _space(length: int) -> int:
    """The bytes that a part takes, with its length before it."""
    return _ALIGNMENT + -(-length // _ALIGNMENT) * _ALIGNMENT
