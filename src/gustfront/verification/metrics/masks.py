"""Masks of the pixels that count, and sums over them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field

Mask = NDArray[np.uint8]
"""1 where a pixel counts."""


def masked(field: Field, mask: Mask) -> Field:
    """A copy of the field with zeros where the mask is off, also in place of NaN."""
    return np.asarray(cv2.copyTo(field, mask), np.float32)


def around(mask: Mask, margin: int, align: int = 1) -> tuple[slice, slice]:
    """The rows and columns that hold the mask and a margin. They start at a multiple of `align`."""
    left, top, width, height = cv2.boundingRect(mask)
    return (
        slice(max(top - margin, 0) // align * align, top + height + margin),
        slice(max(left - margin, 0) // align * align, left + width + margin),
    )


def total(field: Field) -> float:
    """`cv2.sumElems` is quicker, but its last digit depends on where the array lies in memory."""
    return float(cv2.reduce(field, 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F).sum())
