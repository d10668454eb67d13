"""What `drift` is shown: the recent frames, summed up at several scales in kilometres.

Nothing here depends on the grid's spacing, its orientation or the number of frames, so one set of
weights serves every radar.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.motion import Motion, estimate_motion
from gustfront.motion.scales import mismatch, refine

CELL_KM = 2.0
NODE = 8
"""Cells along the side of a node of the motion's lattice."""
_LEVELS = 6
"""Cells of 2, 4, ... 64 km."""
_FLOWS = ((1, 1.0), (1, 4.0), (2, 1.5), (2, 5.0), (3, 3.0), (4, 5.0))
"""The level that each further flow follows, and its window in nodes."""
_RAIN = QUANTITIES["rain_rate"]
_WET = 0.6
_HOUR = 60.0


def to_signal(values: Field, quantity: Quantity) -> Field:
    """Values on the network's scale: 0 is nothing, and each quantity spans what rain does."""
    zero, gain = _signal_scale(quantity)
    return (quantity.transform(values) - zero) * gain


def from_signal(signal: Field, quantity: Quantity) -> Field:
    zero, gain = _signal_scale(quantity)
    return quantity.untransform(signal / gain + zero)


def _signal_scale(quantity: Quantity) -> tuple[np.float32, np.float32]:
    zero, top = quantity.transform(np.array([0, quantity.levels[-1]], np.float32))
    return zero, _RAIN.transform(np.array(_RAIN.levels[-1], np.float32)) / (top - zero)


def ladder(quantity: Quantity) -> Field:
    """Signals from the faintest to the highest plausible, for rain each double the last."""
    ends = to_signal(np.array([quantity.levels[0], quantity.plausible[1]], np.float32), quantity)
    rungs = _RAIN.transform(np.float32(2) ** np.arange(-2, 8, dtype=np.float32))
    return np.concatenate([ends[:1], rungs, ends[1:]])


def cells_of(shape: Sequence[int], spacing: Sequence[float]) -> tuple[int, int]:
    """The rows and columns of cells that cover a grid with pixels of `spacing` km."""
    rows, columns = (
        NODE * max(round(side * km / (CELL_KM * NODE)), 1)
        for side, km in zip(shape, spacing, strict=True)
    )
    return rows, columns


def resize(plane: Field, shape: Sequence[int]) -> Field:
    """To another number of pixels over the same ground."""
    if plane.shape[:2] == tuple(shape):
        return plane
    method = cv2.INTER_AREA if shape[0] < plane.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, (shape[1], shape[0]), interpolation=method), np.float32)


@dataclass(frozen=True)
class Past:
    """The frames up to the reference time, oldest first."""

    frames: Sequence[Field]
    ages: Sequence[float]
    """In minutes."""
    quantity: Quantity
    spacing: tuple[float, float]
    """A pixel's height and width in km."""
    moves: bool = True


def describe(past: Past) -> dict[str, Field]:
    """The network's inputs."""
    frames, ages, quantity, spacing = past.frames, past.ages, past.quantity, past.spacing
    shape = cells_of(frames[0].shape, spacing)
    cells = [_average(frame, shape) for frame in frames]
    still = _standing_still(cells, quantity)
    tracked = [np.where(still, np.float32(quantity.nothing), frame) for frame in cells]
    # In units of ten minutes, which set how fast the flow forgets.
    motion = estimate_motion(tracked, np.divide(ages, 10), quantity, 1000 * CELL_KM)
    motion = Motion(motion.velocity * past.moves, motion.stride)
    signals = [to_signal(frame, quantity).clip(min=0) for frame in cells[::-1]]
    ages = [float(age) for age in ages[::-1]]
    paths = motion.trace(-age / 10 for age in ages[1:])
    aligned = [signals[0], *(path.fetch(s) for path, s in zip(paths, signals[1:], strict=True))]
    lattice = shape[0] // NODE, shape[1] // NODE
    guess = np.stack([resize(v, lattice) for v in cv2.split(motion.dense(shape))]) * (_HOUR / 10)

    pyramids = [_Pyramid(~np.isnan(frame)) for frame in aligned]
    images = [pyramid.means(frame) for pyramid, frame in zip(pyramids, aligned, strict=True)]
    flows, evidence = _flows(guess, images, pyramids, ages)
    tables = _statistics(aligned, signals[1], images[0], pyramids[0], ages, guess)
    wide = [resize(plane, lattice) for table in tables[3:] for plane in table]

    last = to_signal(frames[-1], quantity).clip(min=0)
    if (unseen := np.isnan(last)).any():
        np.copyto(last, resize(images[0][0], last.shape), where=unseen)
    km = math.sqrt(spacing[0] * spacing[1])
    return {
        "pixels": last[None],
        "cells": np.stack(tables[0]),
        "near": np.stack(tables[1]),
        "around": np.stack(tables[2]),
        "wide": np.stack([*wide, *evidence]),
        "means": np.stack([resize(image, images[0][1].shape) for image in images[0][1:4]]),
        "place": _place(aligned[0], images[0], pyramids[0], signals),
        "flows": np.concatenate(flows) * past.moves,
        "sampling": np.log(np.array([km / CELL_KM, ages[1] / 10, ages[-1] / 20], np.float32)),
    }


def _average(frame: Field, shape: tuple[int, int]) -> Field:
    """The mean of the observed pixels in each cell; NaN where few are."""
    seen = ~np.isnan(frame)
    if seen.all() or frame.shape == shape:
        return resize(frame, shape)
    share = resize(seen.astype(np.float32), shape)
    total = resize(np.where(seen, frame, np.float32(0)), shape)
    return total / np.where(share > 0.3, share, np.float32(np.nan))


def _standing_still(cells: Sequence[Field], quantity: Quantity) -> np.ndarray:
    """Clutter: echoes that stand out from their surroundings in every frame."""
    lowest = to_signal(np.minimum.reduce(cells), quantity)
    return lowest - cv2.blur(np.nan_to_num(lowest), (7, 7)) > 1.5


def _halvings(plane: Field) -> list[Field]:
    levels = []
    for _ in range(_LEVELS):
        levels.append(cv2.GaussianBlur(plane, (5, 5), 0.8, borderType=cv2.BORDER_CONSTANT))
        plane = resize(plane, [-(-side // 2) for side in plane.shape])
    return levels


class _Pyramid:
    """Local means over the observed cells, at each level. Wider means fill the holes."""

    def __init__(self, seen: np.ndarray) -> None:
        self.seen = seen
        self.shares = _halvings(seen.astype(np.float32))

    def means(self, plane: Field) -> list[Field]:
        sums = _halvings(np.where(self.seen, plane, np.float32(0)))
        means = [sums[-1] / (self.shares[-1] + np.float32(1e-3))]
        for total, share in zip(sums[-2::-1], self.shares[-2::-1], strict=True):
            wider = resize(means[0], total.shape)
            means.insert(0, (total + np.float32(1e-3) * wider) / (share + np.float32(1e-3)))
        return means


def _flows(
    guess: Field, images: list[list[Field]], pyramids: list[_Pyramid], ages: list[float]
) -> tuple[list[Field], list[Field]]:
    """The guess and each scale's departure from it, in cells an hour, and the evidence for each."""
    hours = [age / _HOUR for age in ages]
    equations = {}
    for level in {level for level, _ in _FLOWS}:
        sums = mismatch([i[level] for i in images], [p.shares[level] for p in pyramids], hours)
        sums[:3] /= 4**level
        sums[3:] /= 2**level
        equations[level] = np.stack([resize(plane, guess.shape[1:]) for plane in sums])
    fits = [refine(guess, equations[level], window) for level, window in _FLOWS]
    # Growth can pass for any speed where the image is nearly flat.
    departures = [40 * np.tanh((velocity - guess) / 40) for velocity, _ in fits]
    return [guess, *departures], [np.log(weight + 1e-5) / 3 + 3 for _, weight in fits[::2]]


def _statistics(
    aligned: list[Field],
    unmoved: Field,
    means: list[Field],
    pyramid: _Pyramid,
    ages: list[float],
    velocity: Field,
) -> list[list[Field]]:
    """Per level: how much rain there is, how uneven, how it is changing, and how it slopes."""
    now = aligned[0]
    squares, wet = pyramid.means(now * now), pyramid.means(np.minimum(now / np.float32(_WET), 1))
    peaks = pyramid.means(np.exp(now))
    trends, churns = [], []
    for index in (1, -1):
        change = now - aligned[index]
        both = _Pyramid(~np.isnan(change))
        trends.append(both.means(change * np.float32((10 / ages[index]) ** 0.5)))
        churns.append(both.means(change * change * np.float32((10 / ages[index]) ** 0.7)))
    standing = _Pyramid(~np.isnan(now - unmoved)).means(np.square(now - unmoved))
    heading = velocity / (np.hypot(*velocity) + np.float32(4))
    tables = []
    for level, mean in enumerate(means):
        table = [mean, np.log(peaks[level].clip(min=1)) - mean, trends[0][level], trends[1][level]]
        if level:
            spread = np.sqrt((squares[level] - mean * mean).clip(min=0))
            recent, lasting = (np.sqrt(churn[level]) for churn in churns)
            east, south = (cv2.Sobel(mean, -1, *o, scale=1 / 4) for o in ((1, 0), (0, 1)))
            u, v = (resize(part, mean.shape) for part in heading)
            table += [spread, wet[level], lasting, east * u + south * v, pyramid.shares[level]]
        if level > 1:
            table += [recent / (spread + 0.1), recent / (np.sqrt(standing[level]) + 0.1)]
        tables.append(table)
    return tables


def _place(now: Field, means: list[Field], pyramid: _Pyramid, signals: list[Field]) -> Field:
    """What does not move: echoes that were always there, and how far off coverage is."""
    shape = means[1].shape
    always = resize(np.nan_to_num(np.fmin.reduce(signals)), shape)
    unseen = (pyramid.shares[1] < 0.3).view(np.uint8)
    beyond = cv2.distanceTransform(unseen, cv2.DIST_L2, 3).clip(max=200) * np.float32(2)
    return np.stack([beyond, always, means[1], resize(means[3], shape)])


def signs_of(scene: dict[str, Field], quantity: Quantity) -> Field:
    """`(1, y, x)` on the lattice: above 0 beside any echo, however small."""
    echoes = (scene["pixels"][0] >= ladder(quantity)[0]).astype(np.float32)
    return resize(echoes, scene["flows"].shape[1:])[None]
