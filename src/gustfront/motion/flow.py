"""Dense optical flow from a few frames.

Each pair of frames is matched by dense inverse search (Kroeger et al. 2016) on a shrunken,
logarithmic image. The matches are averaged where there is an echo to match, smoothed, and
spread over the dry and unobserved parts of the grid.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.quantities import Quantity
from gustfront.motion.advection import Motion

Image = NDArray[np.uint8]

_PIXEL_METRES = 3000.0
"""Frames are shrunk to about this. Finer detail changes too fast to be worth tracking."""
_SMOOTHING_METRES = 20_000.0
_NODE = 4
"""Image pixels along the side of a lattice node."""
_MIN_SIDE = 32
"""The search needs room for its patches on a few pyramid levels."""
_MEMORY = 0.8
"""What a pair of frames weighs, relative to one a step later."""


def estimate_motion(
    frames: Sequence[Field],
    ages: Sequence[float] | NDArray[np.float64],
    quantity: Quantity,
    resolution: float | None = None,
) -> Motion:
    """Motion in pixels per step, from frames that are `ages` steps old, oldest first.

    `resolution` is the pixel size in metres; 1 km is assumed where it is unknown.
    """
    metres = resolution or 1000.0
    shrink = max(1, min(round(_PIXEL_METRES / metres), min(frames[0].shape) // 96))
    prepared = in_threads(lambda frame: _prepare(frame, shrink, quantity), frames)

    def match(pair: int) -> Field:
        (older, older_seen), (newer, newer_seen) = prepared[pair], prepared[pair + 1]
        interval = ages[pair] - ages[pair + 1]
        sums = _match(older, newer, older_seen & newer_seen, shrink / interval)
        return sums * np.float32(_MEMORY ** ages[pair + 1])

    sums = np.sum(in_threads(match, range(len(frames) - 1)), axis=0)
    stride = shrink * _NODE
    nodes = max(_SMOOTHING_METRES / (metres * stride), 1.0)
    return Motion(_spread(sums, nodes), stride)


def _prepare(frame: Field, shrink: int, quantity: Quantity) -> tuple[Image, Image]:
    """A small 8-bit image of the signal, padded to whole nodes, and where it is observed."""
    stride = shrink * _NODE
    rows, columns = (max(-(-side // stride) * _NODE, _MIN_SIDE) for side in frame.shape)
    below, beside = rows * shrink - frame.shape[0], columns * shrink - frame.shape[1]
    padded = cv2.copyMakeBorder(frame, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=(np.nan,))
    small = np.asarray(
        cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA), np.float32
    )
    seen = ~np.isnan(small)
    low, high = quantity.transform(np.array([quantity.levels[0], quantity.levels[-2]], np.float32))
    level = np.where(seen, (quantity.transform(small) - low) * (255 / (high - low)), 0)
    return level.clip(0, 255).round().astype(np.uint8), seen.view(np.uint8)


def _match(older: Image, newer: Image, seen: Image, scale: float) -> Field:
    """Per node: weight times velocity east, weight times velocity south, and weight."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)
    search.setGradientDescentIterations(12)
    search.setVariationalRefinementIterations(0)  # slow, and smoothing by weight does better
    # From the newer frame back, so that vectors sit where the echoes are now.
    back = search.calc(newer, older, None)  # type: ignore[call-overload]
    # The edge of coverage stands still, and would hold back the echoes that cross it.
    inside = cv2.erode(seen, np.ones((7, 7), np.uint8))
    weight = (newer * inside).astype(np.float32)
    size = newer.shape[1] // _NODE, newer.shape[0] // _NODE
    layers = cv2.merge([back[..., 0] * weight, back[..., 1] * weight, weight])
    sums = np.asarray(cv2.resize(layers, size, interpolation=cv2.INTER_AREA), np.float32)
    return sums * np.array([-scale, -scale, 1], np.float32)


def _spread(sums: Field, sigma: float) -> Field:
    """The weighted mean of nearby matches; where there are none, of ever more distant ones."""

    def blur(width: float) -> Field:
        return np.asarray(cv2.GaussianBlur(sums, (0, 0), width, borderType=cv2.BORDER_CONSTANT))

    total = blur(sigma) + np.float32(0.05) * blur(3 * sigma) + np.float32(0.002) * sums.mean((0, 1))
    return total[..., :2] / np.maximum(total[..., 2:], np.float32(1e-20))
