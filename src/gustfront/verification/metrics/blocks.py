"""Shrinking a map by square blocks of pixels."""

import numpy as np


def in_blocks(values: np.ndarray, side: int, combine: np.ufunc = np.fmax) -> np.ndarray:
    """The highest value of each block, or what `combine` gives. Edge blocks may be smaller."""
    return _of_rows(_of_rows(values, side, combine).T, side, combine).T


def _of_rows(values: np.ndarray, count: int, combine: np.ufunc) -> np.ndarray:
    """This is several times faster than `combine.reduceat`."""
    combined = values[::count].copy(order="K")
    for rows in (values[first::count] for first in range(1, count)):
        combine(combined[: len(rows)], rows, out=combined[: len(rows)])
    return combined
