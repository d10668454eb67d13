"""What `drift` is shown: the recent frames, summed up at several scales in kilometres.

Nothing here depends on the grid's spacing, its orientation or the number of frames, so one set of
weights serves every radar.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity
from gustfront.models.drift import statistics
from gustfront.models.drift.motion import Track, follow
from gustfront.models.drift.pyramid import CELL_KM, LATTICE, for_each, resize, to_cells
from gustfront.models.drift.signal import to_signal

TABLES = (
    *("pixels", "cells", "near", "around", "wide", "means", "place", "ground", "beyond"),
    *("flow", "velocities", "extent", "sampling"),
)
_FINEST_KM = 0.85
"""Of the pixels that the shipped weights learned from."""
_BAND = 128
"""Rows at a time, so that no further copy of a large frame is made."""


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

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames[-1].shape

    @property
    def km(self) -> float:
        return math.sqrt(math.prod(self.spacing))


def describe(past: Past) -> dict[str, Field]:
    """The network's inputs, by the names in `TABLES`."""
    # In two steps, so that a continent's cells are let go before its pixels are needed.
    tables, finest = _on_cells(past)
    last = resize(finest, past.shape)
    for top in range(0, len(last), _BAND):
        signal = to_signal(past.frames[-1][top : top + _BAND], past.quantity)
        np.copyto(last[top : top + _BAND], signal, where=~np.isnan(signal))
    return {"pixels": last[..., None], **tables}


def _on_cells(past: Past) -> tuple[dict[str, Field], Field]:
    """All tables but `pixels`, and the newest signal on cells with its holes filled."""
    hours = [float(age) / 60 for age in past.ages]
    cells = for_each(partial(to_cells, spacing=past.spacing), past.frames, past.frames[-1])
    flow, signals = follow(cells, hours, past.quantity, past.moves)
    del cells
    track = Track.along(flow, signals, hours[::-1])
    pyramid, now = track.pyramids[0], signals[0]
    sampling = max(past.km, _FINEST_KM) / CELL_KM, 6 * track.hours[1], 3 * track.hours[-1]
    jobs: dict[int, Callable[[], Any]] = {
        0: partial(statistics.memory, track),
        1: partial(statistics.in_place, track),
        2: track.other_flows,
        3: partial(statistics.shapes, track),
        4: partial(statistics.by_level, replace(track, pyramids=[pyramid], unmoved=signals[:2])),
    }
    strain = statistics.strain(track)
    # What only finished jobs have read is let go, since a continent's planes are large.
    del track, signals
    memory, (place, ground), (departures, evidence), shapes, levels = for_each(
        lambda number: jobs.pop(number)(), list(jobs), now
    )

    # The flow is a whole velocity, and the other velocities are small beside it.
    velocities = [0.2 * flow, *departures, *statistics.gradients(levels)]
    trends = [table[statistics.TREND] for table in levels[2:5]]
    outside = (pyramid.shares[1] < 0.3).view(np.uint8)
    beyond = cv2.distanceTransform(outside, cv2.DIST_L2, 3).clip(max=200) * np.float32(2)
    planes = {
        "cells": levels[0],
        "near": levels[1],
        "around": [*levels[2], *shapes],
        "wide": [*chain(*levels[LATTICE:]), *evidence, *memory, *strain],
        "means": [pyramid.own[level] for level in range(1, 5)],
        "place": place,
        "ground": [*ground, *trends, pyramid.own[2], pyramid.own[4]],
        "beyond": [beyond],
        "flow": list(flow),
        "velocities": [part * past.moves for part in chain(*velocities)],
    }
    tables = dict(zip(planes, for_each(_table, planes.values(), now), strict=True))
    tables["extent"] = np.array(now.shape[::-1], np.float32)
    tables["sampling"] = np.log(np.array(sampling, np.float32))
    return tables, pyramid.own[0]


def _table(planes: Sequence[Field]) -> Field:
    """`(y, x, channel)` at the size of the first plane."""
    shape = planes[0].shape
    merged = cv2.merge([resize(plane, shape) for plane in planes])
    return np.asarray(merged, np.float32).reshape(*shape, -1)
