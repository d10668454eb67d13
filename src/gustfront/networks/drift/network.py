"""The network: it steers paths upstream of each point, then reads the weather found there.

It works on points, not on images. Training can then draw scattered pixels and leads from many
storms at once, and a forecast can pass over dry land. No feature depends on which way is north.
"""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.drift.mixture import PARTS

Scene = Mapping[str, Tensor]
"""`(batch, channel, y, x)` tables over the same ground, and `sampling`, `(batch, 3)`."""

_UPSTREAM = {"pixels": 1, "cells": 4, "near": 9, "around": 11, "wide": 36}
_FLOWS, _MEANS, _PLACE, _INFLOW, _CONTEXT = 7, 3, 3, 4, 6
_PATHS = 3
_TRACE_STEPS = 4
_BLENDED = ("pixels", "cells", "near", "around")


def look_up(table: Tensor, points: Tensor) -> Tensor:
    """`(batch, channel, point)` from `(batch, channel, y, x)` at `(batch, 2, point)`.

    Points are east and south, from -1 to 1 across the grid. Off it, the edge's value is taken.
    """
    where = points.mT[:, None]
    if table.device.type == "mps":  # which lacks border padding
        inner = 1 - 1 / where.new_tensor(table.shape[:1:-1])
        return F.grid_sample(table, where.clamp(-inner, inner), align_corners=False)[:, :, 0]
    return F.grid_sample(table, where, padding_mode="border", align_corners=False)[:, :, 0]


class _Dense(nn.Linear):
    """On `(batch, channel, point)`."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.baddbmm(self.bias[:, None], self.weight.expand(len(input), -1, -1), input)


def _perceptron(*widths: int) -> nn.Sequential:
    """It starts silent."""
    *hidden, last = itertools.starmap(_Dense, itertools.pairwise(widths))
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*(part for dense in hidden for part in (dense, nn.SiLU(True))), last)


class Drift(nn.Module):
    """From a scene, `(batch, 2, point)` places and `(batch, 1, point)` leads, to mixtures.

    `gustfront.models.drift_scene.describe` makes the scene, and `mixture.chances` reads the result.
    """

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.steering = _perceptron(_UPSTREAM["wide"] + _FLOWS + _CONTEXT, 24, _PATHS * _FLOWS)
        routes = torch.zeros(_PATHS, _FLOWS)
        # The first path starts as the rain's own, the second as the system's, the third as cells'.
        routes[0, [1, 3]], routes[1, 4:], routes[2, 2] = 0.4, 0.4, 0.3
        self.routes = nn.Parameter(routes)
        inputs = sum(_UPSTREAM.values()) + (_PATHS - 1) * _MEANS + _PLACE + _INFLOW + _CONTEXT
        self.head = _perceptron(inputs, width, width // 2, 3 * PARTS + len(_BLENDED))

    def forward(self, scene: Scene, points: Tensor, hours: Tensor) -> Tensor:
        return self.read(scene, points, self.steer(scene, points, hours), hours)

    def steer(self, scene: Scene, points: Tensor, hours: Tensor) -> Tensor:
        """`(batch, 2 * paths, point)` offsets to where each point's weather is now.

        Each path follows the first flow back, then turns by a learned mix of all the flows.
        """
        reach = hours / _half_extent(scene)
        guess, origins = scene["flows"][:, :2], points
        velocity = look_up(guess, points)
        for _ in range(_TRACE_STEPS):
            velocity = look_up(guess, origins - velocity * reach / (2 * _TRACE_STEPS))
            origins = origins - velocity * reach / _TRACE_STEPS
        flows = look_up(scene["flows"], origins).unflatten(1, (_FLOWS, 2))
        speeds = flows.square().sum(2).sqrt().log1p() - 2
        seen = torch.cat([look_up(scene["wide"], origins), speeds, _context(scene, hours)], 1)
        mix = self.steering(seen).unflatten(1, (_PATHS, _FLOWS)) + self.routes[..., None]
        # The first flow is a whole velocity, and the others are small departures from it.
        mix = mix * mix.new_tensor([0.2] + [1] * (_FLOWS - 1))[:, None]
        turns = (mix[:, :, :, None] * flows[:, None]).sum(2)
        return ((origins - points)[:, None] - turns * reach[:, None]).flatten(1, 2)

    def read(self, scene: Scene, points: Tensor, offsets: Tensor, hours: Tensor) -> Tensor:
        """The mixture at each point, from the tables at the ends of its paths."""
        origins, *others = (points + offset for offset in offsets.chunk(_PATHS, 1))
        found = {name: look_up(scene[name], origins) for name in _UPSTREAM}
        beyond = unseen_by(scene, origins.detach())
        travel = (offsets[:, :2].detach() * _half_extent(scene)).square().sum(1, True).sqrt()
        features = [
            *found.values(),
            *(look_up(scene["means"], other) for other in others),
            look_up(scene["place"][:, 1:], points),
            *(beyond / (beyond + 2), beyond / (beyond + 20), beyond / (travel + 4)),
            travel.log1p() - 2,
            _context(scene, hours),
        ]
        sizes = [PARTS, PARTS, PARTS, len(_BLENDED)]
        shares, shifts, widths, blend = self.head(torch.cat(features, 1)).split(sizes, 1)
        # Centres are relative to the rain upstream, so light and heavy rain share what is learned.
        means = torch.cat([found[name][:, :1] for name in _BLENDED], 1)
        centres = (blend.softmax(1) * means).sum(1, True) + shifts
        centres = centres + centres.new_tensor([[-1.0], [0.0], [0.5]])
        slopes = (1 - widths - 0.4 * hours.log()).clamp(-2, 3.5).exp()
        return torch.cat([shares.softmax(1), centres, slopes], 1)


def unseen_by(scene: Scene, points: Tensor) -> Tensor:
    """How many cells beyond coverage, or off the grid, each point is."""
    off_grid = ((points.abs() - 1).relu() * _half_extent(scene)).amax(1, keepdim=True)
    return off_grid + look_up(scene["place"][:, :1], points)


def _half_extent(scene: Scene) -> Tensor:
    rows, columns = scene["cells"].shape[-2:]
    return scene["cells"].new_tensor([[columns / 2], [rows / 2]])


def _context(scene: Scene, hours: Tensor) -> Tensor:
    sampling = scene["sampling"][..., None].expand(-1, -1, hours.shape[-1])
    return torch.cat([hours.log() + 0.7, hours - 1, 2 * (-6 * hours).exp(), sampling], 1)
