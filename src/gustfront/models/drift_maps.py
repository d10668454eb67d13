"""From the network's answers at points to whole maps of one lead.

The network runs on a coarse lattice everywhere, and again on finer points only near rain. Those
points thin out with lead, as the forecast grows smoother. Nothing is tiled, so there are no seams.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from gustfront.core.arrays import Field
from gustfront.models.drift_scene import CELL_KM, NODE, resize
from gustfront.networks.drift.mixture import chances, crossing, log_odds
from gustfront.networks.drift.network import Drift, Scene, look_up, unseen_by

_CHUNK = 8192
"""Points at a time, so that the network's activations stay in cache."""
_KM_PER_HOUR_OF_LEAD, _COARSEST_KM = 13.0, 8.0
_WORTH_DETAIL = 0.04
_REGION_KM = 150.0
CUT = [0.47, 0.47, 0.17]


@dataclass(frozen=True)
class Maps:
    """One lead, at no more detail than it has. `resize` takes each plane to the input's grid."""

    signal: Field
    """The best estimate."""
    chances: Field
    """`(level, y, x)`."""
    offsets: Field
    """`(2, y, x)`: east and south to where the weather is now, in halves of the grid."""
    unseen: Field
    """How many cells beyond coverage that is."""


@torch.inference_mode()
def draw(
    network: Drift, scene: Scene, hours: float, km: float, ladder: Field, levels: Field
) -> Maps:
    """The best estimate, found on the signals of `ladder`, and the chances of `levels`."""
    device = scene["pixels"].device
    rungs, wanted = (torch.from_numpy(each).to(device) for each in (ladder, levels))
    both, order = torch.cat([rungs, wanted]).unique(return_inverse=True)
    on_ladder, on_levels = order[: len(rungs)], order[len(rungs) :]

    lattice = scene["flows"].shape[-2:]
    parts = []
    for points, lead in _chunks(torch.arange(math.prod(lattice), device=device), lattice, hours):
        steered = network.steer(scene, points, lead)
        rough = chances(network.read(scene, points, steered, lead)[0], both)
        upstream = look_up(scene["signs"], points + steered[:, :2])[0]
        parts.append(torch.cat([steered[0], rough, upstream]))
    table = torch.cat(parts, 1).unflatten(1, lattice)
    offsets, rough, upstream = table.split([len(table) - len(both) - 1, len(both), 1])

    stride = max(int(min(_KM_PER_HOUR_OF_LEAD * hours, _COARSEST_KM) / km), 1)
    shape = [-(-side // stride) for side in scene["pixels"].shape[-2:]]
    near_rain = _numpy((rough[on_ladder[0]] > _WORTH_DETAIL) | (upstream[0] > 0))
    chosen = torch.from_numpy(np.flatnonzero(resize(near_rain, shape) > 0.25)).to(device)
    planes = np.empty((len(levels), *shape), np.float32)
    for plane, coarse in zip(planes, _numpy(rough[on_levels]), strict=True):
        plane[:] = resize(coarse, shape)
    flat = torch.from_numpy(planes).flatten(1)

    odds, sums = [], rungs.new_zeros(2 * len(rungs), math.prod(lattice))
    for index, (points, lead) in zip(
        chosen.split(_CHUNK), _chunks(chosen, shape, hours), strict=False
    ):
        fine = chances(network.read(scene, points, look_up(offsets[None], points), lead)[0], both)
        flat[:, index.cpu()] = fine[on_levels].cpu()
        fine = fine[on_ladder]
        odds.append(log_odds(fine).half())
        row, column = (index[::3] // shape[1], index[::3] % shape[1])
        nodes = row * lattice[0] // shape[0] * lattice[1] + column * lattice[1] // shape[1]
        sums.index_add_(1, nodes, torch.cat([fine[:, ::3], fine[:, ::3].square()]))

    cuts = _cuts(_numpy(sums.unflatten(1, lattice)), hours).to(device)
    signal = torch.zeros(shape)
    for index, each, (points, _) in zip(
        chosen.split(_CHUNK), odds, _chunks(chosen, shape, hours), strict=False
    ):
        signal.view(-1)[index.cpu()] = crossing(each - look_up(cuts, points)[0], rungs).cpu()
    return Maps(signal.numpy(), planes, _numpy(offsets[:2]), _unseen(scene, offsets[None, :2]))


def _numpy(tensor: Tensor) -> Field:
    return tensor.float().cpu().numpy()


def _chunks(
    indices: Tensor, shape: "list[int] | torch.Size", hours: float
) -> Iterator[tuple[Tensor, Tensor]]:
    """The centres of a grid's pixels, by flat index, and the lead of each."""
    for index in indices.split(_CHUNK) if len(indices) else ():
        row = index // shape[1]
        points = torch.stack([(index - row * shape[1] + 0.5) / shape[1], (row + 0.5) / shape[0]])
        yield 2 * points[None] - 1, points.new_full((1, 1, len(index)), hours)


def _cuts(sums: Field, hours: float) -> Tensor:
    """The log odds at which each level is forecast, from the sums of chances and their squares.

    Heavy rain is seldom likelier than not, so a median loses it. The cut falls where the region's
    chances are spread thin, which keeps each level's area close to the area expected.
    """
    shape = [-(-side // 2) for side in sums.shape[1:]]
    sigma = _REGION_KM / (2 * NODE * CELL_KM)
    layers = np.dstack([resize(plane, shape) for plane in sums])
    blurred = cv2.GaussianBlur(layers, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
    total, squares = torch.from_numpy(blurred).permute(2, 0, 1).chunk(2)
    sharpness = (squares + 1e-6) / (total + 1e-6)
    return log_odds((CUT[0] * hours ** CUT[2] * sharpness ** CUT[1]).clamp(0.04, 0.5))[None]


def _unseen(scene: Scene, offsets: Tensor) -> Field:
    shape = scene["place"].shape[-2:]
    everywhere = torch.arange(math.prod(shape), device=offsets.device)
    parts = [unseen_by(scene, p + look_up(offsets, p)) for p, _ in _chunks(everywhere, shape, 0)]
    return _numpy(torch.cat(parts, -1).view(shape))
