"""Pickles that wait in an unnamed temporary file, to be read back in another order."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from gustfront.core.errors import GustfrontError


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)

    def add(self, key: Hashable, item: Any) -> None:
        data = pickle.dumps(item, protocol=5)
        try:
            start = self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise GustfrontError(
                f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}",
                "name a folder with more room in the variable TMPDIR",
            ) from None
        self._places[key].append((start, len(data)))

    def take(self, key: Hashable) -> list[bytes]:
        """The pickles that were added under `key`, in order."""
        found = []
        for start, size in self._places.pop(key):
            self._file.seek(start)
            found.append(self._file.read(size))
        return found


@contextmanager
def spool() -> Iterator[Spool]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield Spool(file)
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()
