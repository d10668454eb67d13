"""From the compact maps of each lead to the best estimate, probabilities and members of a tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Extra, Lead
from gustfront.core.quantities import Quantity
from gustfront.core.tiles import Region
from gustfront.models.drift.maps import CompactMaps
from gustfront.models.drift.members import draw_members
from gustfront.models.drift.noise import Noise, Texture
from gustfront.models.drift.planes import Planes
from gustfront.models.drift.signal import SLACK, fixed_thresholds, physical, working

_CHANCE_STEPS, _WEIGHT_STEPS = 1024, 64
"""Values are rounded to so many steps, which is far finer than their error, and compresses."""


@dataclass(frozen=True)
class Ensemble:
    members: int
    seed: int
    texture: Texture
    rows: NDArray[np.intp]
    """Of the maps' chances, for each fixed threshold."""


@dataclass(frozen=True)
class TileDrawing:
    quantity: Quantity
    thresholds: Field
    rows: NDArray[np.intp]
    """Of the maps' chances, for each threshold."""
    ensemble: Ensemble | None
    grid: tuple[int, int]
    tile: Region
    unobserved: NDArray[np.bool_]

    def __call__(self, parts: Iterator[tuple[float, CompactMaps]]) -> Iterator[Lead]:
        """Each part is the lead in minutes, and its maps."""
        noise = None
        if asked := self.ensemble:
            noise = Noise(asked.texture, self.tile, -(-asked.members // 2), asked.seed)
        return starmap(partial(self._lead, noise), parts)

    def _lead(self, noise: Noise | None, minutes: float, maps: CompactMaps) -> Lead:
        """Nothing is said where neither the place nor its weather was seen."""
        quantity, shape = self.quantity, self.unobserved.shape
        inflow = next(self._on_tile(maps.unseen)) > 0.5
        unknown = inflow & self.unobserved
        signal = next(self._on_tile(maps.signal)).ravel()
        # What is fainter than the lowest threshold is nothing.
        wet = np.flatnonzero(signal >= fixed_thresholds(working(quantity))[0] - SLACK)
        field = np.full(shape, quantity.nothing, np.float32)
        # Unseen weather may be given a chance of rain, or rain, but never "no rain".
        field[inflow] = np.nan
        field.ravel()[wet] = physical(signal[wet], quantity)
        field[unknown] = np.nan

        chances = list(self._on_tile(maps.chances))
        probability = self._probability([chances[row] for row in self.rows], unknown)
        members = None
        if noise and self.ensemble:
            noise.advance(minutes, *self._on_tile(maps.offsets))
            fixed = [chances[row] for row in self.ensemble.rows]
            members = draw_members(self.ensemble.members, fixed, noise, unknown, quantity)
        extras = {}
        if maps.guidance_weight is not None:
            weight = np.rint(next(self._on_tile(maps.guidance_weight)) * _WEIGHT_STEPS)
            label = "Share of the forecast that comes from guidance"
            weight /= _WEIGHT_STEPS
            extras["guidance_weight"] = Extra(weight, label, attributes=maps.about_guidance)
        return Lead(field, probability if len(probability) else None, members, extras)

    def _on_tile(self, planes: Planes) -> Iterator[Field]:
        return planes.on(self.tile, self.grid)

    def _probability(self, chances: list[Field], unknown: NDArray[np.bool_]) -> Field:
        quantity = self.quantity
        probability = np.empty((len(chances), *unknown.shape), np.float32)
        ceiling = np.ones(unknown.shape, np.float32)
        ceiling[unknown] = np.nan
        for plane, chance, threshold in zip(probability, chances, self.thresholds, strict=True):
            # Adding a number whose last bit is worth one step rounds to whole steps.
            np.add(chance, np.float32(2**23 / _CHANCE_STEPS), out=plane)
            plane -= np.float32(2**23 / _CHANCE_STEPS)
            if not quantity.nothing < threshold <= quantity.plausible[1]:
                plane[:] = threshold <= quantity.nothing
            ceiling = np.minimum(plane, ceiling, out=plane)
        return probability
