"""Keeping libraries that a command does not use from slowing its start.

xarray imports Dask and Pint wherever they are installed, only to test whether an array is theirs.
That takes longer than many commands do. gustfront's arrays are never theirs.
"""

import sys

_PROBED_BY_XARRAY = ("dask", "distributed", "pint")


def hide_unused_libraries() -> None:
    """Only for a process that gustfront owns. Importing an extra undoes it."""
    for name in _PROBED_BY_XARRAY:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def reveal_libraries() -> None:
    for name in _PROBED_BY_XARRAY:
        if sys.modules.get(name) is None:
            sys.modules.pop(name, None)
