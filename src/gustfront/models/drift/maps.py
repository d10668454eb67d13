"""From the network's answers at points to whole maps of one lead.

The network runs on a coarse lattice everywhere, and again on finer points only near rain. Those
points thin out with lead, as the forecast grows smoother. All of them are laid out over the whole
grid, so they are the same for any region of it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.tiles import Region, is_national, whole, widened
from gustfront.models.drift.cutoffs import REACH_KM, cutoffs, log_odds, sums_by_node
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.planes import DetailedPlanes, Planes, source_of
from gustfront.models.drift.pyramid import resize
from gustfront.models.drift.scene import Past, describe
from gustfront.models.drift.signal import crossing, fixed_thresholds

_CHUNK = 16128
"""Points at a time. Rows of a power of two would compete for the same lines of the cache."""
_COUNTED = np.arange(4096) % 3 == 0
"""Every third point will do for the cut-offs. Stored runs keep their forecasts by this pattern."""
_DETAIL_KM, _DETAIL_BY_LEAD = 5.0, 0.6
"""Points are that far apart at a lead of an hour, and as that power of the lead."""
WORTH_DETAIL = 0.04
_PEAK_NODES = 7
NETWORK_HOURS = 2.0
"""As far as the shipped network learned to see."""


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


@dataclass(frozen=True)
class CompactMaps:
    """`Maps` in the form that is cut into tiles."""

    signal: Planes
    chances: Planes
    offsets: Planes
    unseen: Planes
    guidance_weight: Planes | None = None
    about_guidance: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, maps: Maps) -> "CompactMaps":
        planes = maps.signal[None], maps.chances, maps.offsets, maps.unseen[None]
        return cls(*map(Planes.of, planes))  # type: ignore[arg-type]

    def cut(self, region: Region, grid: Sequence[int]) -> "CompactMaps":
        if is_national(grid):  # enlarged whole, a region has exactly the values of the whole
            return self
        planes = {name: each for name, each in vars(self).items() if isinstance(each, Planes)}
        return replace(self, **{name: each.cut(region, grid) for name, each in planes.items()})  # type: ignore[arg-type]

    def expanded(self) -> Maps:
        chances = np.empty((len(self.chances), *self.chances.shape), np.float32)
        for index, plane in enumerate(chances):
            plane[:] = self.chances.plane(index)
        return Maps(self.signal.plane(0), chances, self.offsets.values, self.unseen.plane(0))


class Mapper:
    """Draws any lead from one past, with the chances of reaching the signals `levels`."""

    independent_leads = True
    """Whether several threads may draw at once."""

    def __init__(self, network: NumpyDrift, past: Past, levels: Field) -> None:
        self.network, self.thresholds = network, fixed_thresholds(past.quantity)
        self.scene = {name: table[None] for name, table in describe(past).items()}
        # The older frames are let go, since a continent's are large.
        self.past = replace(past, frames=past.frames[-1:], ages=past.ages[-1:])
        self.lattice = self.scene["flow"].shape[1:3]
        self.levels, order = np.unique(
            np.concatenate([self.thresholds, levels]), return_inverse=True
        )
        self.fixed, self.asked = np.split(order, [len(self.thresholds)])
        peaks = _block_maximum(self.scene["pixels"][0, ..., 0], self.lattice)
        self._peaks = np.dstack([peaks, cv2.dilate(peaks, np.ones((_PEAK_NODES,) * 2, np.uint8))])

    def draw(self, hours: float, region: Region | None = None) -> CompactMaps:
        """Outside `region`, if one is given, the maps may be rough."""
        return self.from_network(hours, self.asked, region)

    def stride(self, hours: float) -> float:
        """The pixels from one point to the next."""
        stride = _DETAIL_KM * hours**_DETAIL_BY_LEAD / self.past.km
        return stride if stride > 1.25 else 1  # slight thinning would blur, and save little

    def from_network(
        self, hours: float, rows: NDArray[np.intp], region: Region | None = None, closest: float = 1
    ) -> CompactMaps:
        """With the chances of those rows of `self.levels`, at points `closest` or more apart."""
        look_up, grid = self.network.look_up, self.past.shape
        steered, rough, peaks = self._on_lattice(hours)
        offsets = np.ascontiguousarray(steered.transpose(1, 2, 0))[None]

        stride = max(self.stride(hours), closest)
        shape = math.ceil(grid[0] / stride), math.ceil(grid[1] / stride)
        near_rain = (rough[self.fixed[0]] > WORTH_DETAIL) | (peaks[0] >= self.thresholds[0])
        chosen, counted = self._choose(near_rain, shape, region)
        chances = np.empty((len(rows), len(chosen)), np.float32)
        # In 16 bits: a continent has millions of points.
        odds = np.empty((len(self.fixed), len(chosen)), np.int16)

        def evaluate(part: slice) -> tuple[int, Field]:
            points = centres(chosen[part], shape)
            fine = self._chances(points, look_up(offsets, points), hours)[:, 0]
            chances[:, part], fixed = fine[rows], fine[self.fixed]
            np.multiply(log_odds(fixed), 1024, out=odds[:, part], casting="unsafe")
            some = np.flatnonzero(counted[part])
            return sums_by_node(fixed.take(some, 1), points.take(some, 2), self.lattice)

        cuts = cutoffs(in_threads(evaluate, chunks(len(chosen))), len(odds), self.lattice, hours)
        cuts, signal = 1024 * cuts[None], np.empty((1, len(chosen)), np.float32)

        def estimate(part: slice) -> None:
            points = centres(chosen[part], shape)
            found = crossing(odds[:, part] - look_up(cuts, points)[:, 0], self.thresholds)
            if self.past.quantity.name == "rain_rate":
                # Where rain is even, so are the chances of heavier rain: a cut would pass them all.
                np.minimum(found, look_up(peaks[1][None, ..., None], points)[0, 0], out=found)
            signal[0, part] = found

        in_threads(estimate, chunks(len(chosen)))
        dry = Planes.of(np.zeros((1, *self.lattice), np.float32))
        return CompactMaps(
            DetailedPlanes(signal, whole(shape), shape, dry, chosen),
            DetailedPlanes(chances, whole(shape), shape, Planes.of(rough[rows]), chosen),
            Planes.of(steered[:2].copy()),
            Planes.of(self._unseen(steered[:2])),
        )

    def _on_lattice(self, hours: float) -> list[Field]:
        """The offsets, the chances, and the peaks of the rain upstream, each `(plane, y, x)`."""
        nodes = np.arange(math.prod(self.lattice))

        def evaluate(part: slice) -> tuple[Field, Field, Field]:
            points = centres(nodes[part], self.lattice)
            offsets = self.network.steer(self.scene, points, np.full_like(points[:1], hours))
            peaks = self.network.look_up(self._peaks[None], points + offsets[:2])
            return offsets, self._chances(points, offsets, hours), peaks

        parts = zip(*in_threads(evaluate, chunks(len(nodes))), strict=True)
        return [np.concat(each, -1).reshape(-1, *self.lattice) for each in parts]

    def _choose(
        self, near_rain: np.ndarray, shape: tuple[int, int], region: Region | None
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The points near rain, and which of them count for the cut-offs."""
        chosen = np.flatnonzero(resize(near_rain.astype(np.float32), shape) > 0.25)
        counted = np.resize(_COUNTED, len(chosen))
        if region is None or is_national(grid := self.past.shape):
            return chosen, counted
        around = widened(region, [REACH_KM / km for km in self.past.spacing], grid)
        marks = np.zeros(shape, np.uint8)
        marks[source_of(around, grid, shape)] = 1
        marks[source_of(region, grid, shape)] = 2
        needed = marks.ravel()[chosen] + counted >= 2
        return chosen[needed], counted[needed]

    def _chances(self, points: Field, offsets: Field, hours: float) -> Field:
        mixture = self.network.read(self.scene, points, offsets, np.full_like(points[:1], hours))
        return self.network.chances(mixture, self.levels).clip(0, 1)

    def _unseen(self, offsets: Field) -> Field:
        cells = self.scene["beyond"].shape[1:3]
        origins = np.stack([resize(plane, cells) for plane in offsets])
        south, east = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in cells)
        origins[0] += east
        origins[1] += south[:, None]
        return self.network.beyond_coverage(self.scene, origins)


def chunks(count: int) -> list[slice]:
    return [slice(first, first + _CHUNK) for first in range(0, count, _CHUNK)]


def centres(indices: NDArray[np.intp], shape: Sequence[int]) -> Field:
    """`(2, 1, point)`: the places of a grid's pixels, from their flat indices."""
    rows = indices // shape[1]
    places = np.array([indices - rows * shape[1], rows], np.float32)[:, None]
    return (2 * places + 1) / np.array(shape[::-1], np.float32)[:, None, None] - 1


def _block_maximum(plane: Field, shape: Sequence[int]) -> Field:
    """The maximum under each pixel of another grid over the same ground."""
    starts = np.arange(shape[0] + 1) * len(plane) // shape[0]
    bands = [plane[top : max(bottom, top + 1)].max(0) for top, bottom in pairwise(starts)]
    return np.maximum.reduceat(bands, np.arange(shape[1]) * plane.shape[1] // shape[1], 1)
