"""Python objects over a socket, with large arrays sent as they lie in memory.

`multiprocessing.Pipe` reads in small pieces, and waits for the interpreter lock after each one.
Beside a busy HTTP server, a forecast would then take many seconds to arrive.
"""

import pickle
import socket
import threading
from contextlib import suppress
from typing import Any

import numpy as np

_LARGE = 2**16
_BUFFER = 2**22


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        with suppress(OSError):  # the system may have a lower limit
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
        self._socket, self._sending = connection, threading.Lock()

    def send(self, message: object) -> None:
        large: list[memoryview] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes >= _LARGE:
                large.append(buffer.raw())
            return buffer.raw().nbytes < _LARGE

        body = pickle.dumps(message, 5, buffer_callback=is_small)
        head = pickle.dumps((body, [part.nbytes for part in large]))
        with self._sending:
            self._socket.sendall(len(head).to_bytes(8) + head)
            for part in large:
                self._socket.sendall(part)

    def receive(self) -> Any:
        """It raises `EOFError` once the other end is closed."""
        body, sizes = pickle.loads(self._read(int.from_bytes(self._read(8))))
        return pickle.loads(body, buffers=[self._read(size) for size in sizes])

    def _read(self, size: int) -> memoryview:
        # A `bytearray` would be filled with zeros first, under the interpreter lock.
        whole = rest = np.empty(size, np.uint8).data
        while rest.nbytes:
            if not (count := self._socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return whole

    def close(self) -> None:
        """It also wakes a thread that is waiting in `receive`."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
