"""What the network computes: it steers paths upstream of each point, then reads the weather there.

It works on points, not on images. Training can then draw scattered pixels and leads from many
storms at once, and a forecast can pass over dry land. No feature depends on which way is north.

The same code runs on torch's tensors in training and on NumPy's arrays in a forecast. Values at
points are `(channel, batch, point)`. Places are east and south, from -1 to 1 across the grid.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import ModuleType
from typing import Any

Array = Any
Scene = Mapping[str, Array]
"""Tables `(batch, y, x, channel)` over the same ground, and `sampling`, `(batch, 3)`."""

PARTS = 3
"""Distributions in the mixture."""
PATHS, VELOCITIES = 4, 13
_FINE = {"pixels": 1, "cells": 4, "near": 9, "around": 20}
_WIDE, _MEANS, _PLACE, _GROUND, _INFLOW, _CONTEXT = 63, 4, 4, 8, 4, 6
_TRACE_STEPS = 3
_NORMAL = 0.0692
_FAR = 1e9


def layers(width: int) -> dict[str, list[int]]:
    """The widths of each perceptron's layers."""
    read = sum(_FINE.values()) + _WIDE + (PATHS - 1) * _MEANS + _PLACE + 2 * _GROUND + _INFLOW
    return {
        "steering": [_WIDE + VELOCITIES + _CONTEXT, 24, PATHS * VELOCITIES],
        "head": [read + _CONTEXT, width, width // 2, 3 * PARTS + len(_FINE)],
    }


class Arithmetic(ABC):
    xp: ModuleType
    """`numpy` or `torch`."""

    @abstractmethod
    def look_up(self, table: Array, points: Array) -> Array:
        """The table's channels at each point, bilinearly. Off the grid, the edge's."""

    @abstractmethod
    def perceptron(self, name: str, features: list[Array]) -> Array:
        """The layers of that name, with SiLU between them, on all the features' channels."""

    def feature(self, table: Array, points: Array) -> Array:
        """`look_up`, of the one wide table among a perceptron's features."""
        return self.look_up(table, points)

    def held(self, values: Array) -> Array:
        """The values, with no gradient through them."""
        return values

    def steer(self, scene: Scene, points: Array, hours: Array) -> Array:
        """`2 * PATHS` channels: offsets to where each point's weather is now.

        Each path follows the first flow back, then turns by a learned mix of all the velocities.
        """
        xp, reach, origins = self.xp, hours / _half_extent(scene), points
        velocity = self.look_up(scene["flow"], points)
        for _ in range(_TRACE_STEPS):
            velocity = self.look_up(scene["flow"], origins - velocity * reach / (2 * _TRACE_STEPS))
            origins = origins - velocity * reach / _TRACE_STEPS
        velocities = self.look_up(scene["velocities"], origins).reshape(VELOCITIES, *points.shape)
        speeds = xp.log1p(xp.sqrt((velocities * velocities).sum(1))) - 2
        found = [self.feature(scene["wide"], origins), speeds, *self._context(scene, hours)]
        mix = self.perceptron("steering", found).reshape(PATHS, VELOCITIES, *hours.shape[1:])
        offsets = origins - points - xp.einsum("pvbn,vcbn->pcbn", mix, velocities) * reach
        return offsets.reshape(2 * PATHS, *points.shape[1:])

    def read(self, scene: Scene, points: Array, offsets: Array, hours: Array) -> Array:
        """The mixture at each point: each part's share, then its centre, then its steepness."""
        xp, look_up = self.xp, self.look_up
        origins, *others = points + offsets.reshape(PATHS, *points.shape)
        source, way = self.held(origins), self.held(offsets[:2])
        fine = [look_up(scene[name], origins) for name in _FINE]
        beyond = self.beyond_coverage(scene, source)
        east, south = way * _half_extent(scene)
        travel = xp.sqrt(east * east + south * south)[None]
        features = [
            *fine,
            self.feature(scene["wide"], source),
            *(look_up(scene["means"], other) for other in others),
            # Hills and blocked beams act on whatever passes over them.
            look_up(scene["place"], points),
            look_up(scene["ground"], points),
            look_up(scene["ground"], points + way / 2),
            *(beyond / (beyond + 2), beyond / (beyond + 20), beyond / (travel + 4)),
            xp.log1p(travel) - 2,
            *self._context(scene, hours),
        ]
        raw = self.perceptron("head", features)
        shares, shifts, widths = raw[: 3 * PARTS].reshape(3, PARTS, *points.shape[1:])
        # Centres are relative to the rain upstream, so light and heavy rain share what is learned.
        means = xp.concat([found[:1] for found in fine])
        centres = (self._softmax(raw[3 * PARTS :]) * means).sum(0) + shifts
        slopes = xp.exp((1 - widths - 0.4 * xp.log(hours)).clip(-2, 3.5))
        return xp.concat([self._softmax(shares), centres, slopes])

    def chances(self, mixture: Array, levels: Array) -> Array:
        """The chance of reaching each level. Being a distribution's, it never rises with them."""
        shares, centres, slopes = mixture.reshape(3, PARTS, 1, *mixture.shape[1:])
        above = centres - levels[:, None, None]
        above *= slopes / 2
        # The cube makes each part all but normal. A logistic's tail is a power law in rain.
        bend = above * above
        bend *= _NORMAL
        bend += 1
        bend *= above
        return self.xp.einsum("pbn,plbn->lbn", shares[:, 0] / 2, self.xp.tanh(bend)) + 0.5

    def beyond_coverage(self, scene: Scene, points: Array) -> Array:
        """How many cells beyond coverage, or off the grid, each point is."""
        east, south = (abs(points) - 1) * _half_extent(scene)
        return self.xp.maximum(east, south).clip(0, _FAR) + self.look_up(scene["beyond"], points)

    def _softmax(self, logits: Array) -> Array:
        odds = self.xp.exp(logits.clip(-30, 30))
        return odds / odds.sum(0)

    def _context(self, scene: Scene, hours: Array) -> list[Array]:
        sampling = scene["sampling"].T[..., None] + 0 * hours
        return [self.xp.log(hours) + 0.7, hours - 1, 2 * self.xp.exp(-6 * hours), sampling]


def _half_extent(scene: Scene) -> Array:
    """In cells, east and south."""
    return scene["extent"].T[..., None] / 2
