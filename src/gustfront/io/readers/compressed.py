"""Files that providers publish plain, gzipped or bzipped."""

import bz2
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isal import igzip

GZIP, BZIP = b"\x1f\x8b", b"BZh"


@contextmanager
def unpacking(path: Path) -> Iterator[Any]:
    with path.open("rb") as raw:
        head = raw.peek(3)
        opener: Any = igzip.open if head.startswith(GZIP) else bz2.open
        yield opener(raw) if head.startswith((GZIP, BZIP)) else raw


def read_unpacked(path: Path, limit: int) -> bytes:
    """At most `limit` bytes, however large the file is when unpacked."""
    with unpacking(path) as file:
        return bytes(file.read(limit))
