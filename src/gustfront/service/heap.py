"""Giving freed memory back to the system, which glibc does not do by itself."""

import ctypes
import sys

# Its heaps fragment under arrays that come and go in several threads, and the process creeps up.
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def give_back() -> None:
    if _TRIM is not None:
        _TRIM(0)
