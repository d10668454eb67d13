"""From two to six hours on radar alone, when single storms can no longer be followed.

The chances at two hours travel on, spread out, and give way to those of the region. A few dozen
numbers, fitted by `benchmarks.blending.fit_long_range`, say how fast.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np
import safetensors.numpy

from gustfront.core.arrays import Field
from gustfront.core.tiles import Region
from gustfront.models.drift import cutoffs
from gustfront.models.drift.maps import NETWORK_HOURS, WORTH_DETAIL, CompactMaps, Mapper, Maps
from gustfront.models.drift.pyramid import local_mean, resize, shares_reaching, shifted
from gustfront.models.drift.signal import SLACK
from gustfront.networks.drift.arithmetic import Array

FITTED = Path(__file__).with_name("fitted")
WEIGHTS = FITTED / "long_range.safetensors"
_MOVING_KM, _STANDING_KM, _REGION_KM = (16.0, 40.0), 32.0, 120.0
"""Widths of the neighbourhoods."""
_SPEED = 0.8
"""Of the first two hours' motion. It may turn, so on average the rain gets less far."""
_BACKGROUND_AN_HOUR = 0.06
"""The share that the background gains, so that a dry sky is never certain to stay dry."""
_CUT_BY_LATE_SHARPNESS = 0.65
PARTS = len(_MOVING_KM) + 4


@cache
def stored_weights(path: Path) -> dict[str, Field]:
    return safetensors.numpy.load_file(path)


def background(levels: Field) -> Field:
    """About how often each signal is reached at a place in the middle latitudes."""
    return (0.06 * np.exp(-0.45 * levels - 0.08 * levels**2)).astype(np.float32)


def later_chances(
    xp: ModuleType, weights: Mapping[str, Array], moved: Array, parts: Array, hours: Array
) -> Array:
    """From the chances at two hours, `moved` on, and `(part, ...)` chances of neighbourhoods.

    The last part is the background. `hours` has the dimensions of `moved`. `xp` is NumPy or torch.
    """
    late = xp.log(hours / NETWORK_HOURS)
    early, change = weights["linear"].reshape(2, PARTS + 2, *[1] * moved.ndim)
    terms = early + change * late
    shares = xp.exp(terms[:PARTS])
    pooled = (shares * parts[:PARTS]).sum(0) / shares.sum(0)
    pooled = pooled + _BACKGROUND_AN_HOUR * (hours - NETWORK_HOURS) * (parts[PARTS] - pooled)
    pooled = pooled.clip(1e-9, 1 - 1e-6)
    odds = xp.exp(xp.exp(terms[PARTS]) * xp.log(pooled / (1 - pooled)) + terms[PARTS + 1])
    kept = xp.exp((NETWORK_HOURS - hours) * xp.exp(weights["decay"]))
    return kept * moved + (1 - kept) * odds / (1 + odds)


@dataclass(frozen=True)
class _Start:
    """What all later leads are made from. Chances are `(level, y, x)`."""

    maps: Maps
    moving: list[Field]
    standing: list[Field]
    velocity: Field
    """`(2, y, x)` on the lattice: an hour's way upstream, in halves of the grid."""


class LongRangeMapper(Mapper):
    closest = 1.0
    """The least stride of the maps of `from_radar`."""

    def draw(self, hours: float, region: Region | None = None) -> CompactMaps:
        if hours <= NETWORK_HOURS:
            return super().draw(hours, region)
        maps = self.from_radar(hours)
        return CompactMaps.of(replace(maps, chances=maps.chances[self.asked]))

    def from_radar(self, hours: float) -> Maps:
        """With the chances of all of `self.levels`."""
        if hours <= NETWORK_HOURS:
            return self.from_network(
                hours, np.arange(len(self.levels)), None, self.closest
            ).expanded()
        start, lead = self._start, np.full((1, 1, 1), hours, np.float32)
        chances = later_chances(np, stored_weights(WEIGHTS), *self.parts(hours), lead)
        offsets = start.maps.offsets + start.velocity * np.float32(hours - NETWORK_HOURS)
        # These chances rest on the whole region and allow for inflow, so no more becomes unknown.
        return Maps(self.best_estimate(chances, hours), chances, offsets, start.maps.unseen)

    def best_estimate(self, chances: Field, hours: float) -> Field:
        """By the rule of `from_network`, from whole planes of the chances of `self.levels`."""
        shape, nodes = chances.shape[1:], [-(-side // 2) for side in self.lattice]
        near_rain = chances[self.fixed[0]] > WORTH_DETAIL
        some = (slice(None, None, max(shape[0] // (8 * nodes[0]), 1)),) * 2
        planes = [chances[row][some] * near_rain[some] for row in self.fixed]
        sums = [resize(each, nodes) for plane in planes for each in (plane, plane * plane)]
        regional = np.moveaxis(cutoffs.regional(np.dstack(sums)), -1, 0)
        mean, square = regional[::2], regional[1::2]
        # Later chances are so low that the early rule would forecast no rain at all.
        power = np.interp(
            hours, (NETWORK_HOURS, 4), (cutoffs.CUT_BY_SHARPNESS, _CUT_BY_LATE_SHARPNESS)
        )
        scale = cutoffs.CUT * min(hours, NETWORK_HOURS) ** cutoffs.CUT_BY_LEAD
        # A chance that is low and the same everywhere points to no place.
        cuts = np.maximum(scale * (square / mean) ** power, 1.5 * mean).clip(0.05, 0.5)
        signal, wet = np.zeros(shape, np.float32), np.flatnonzero(near_rain)
        margins = np.zeros(len(wet), np.float32)
        for index, cutoff in enumerate(cutoffs.log_odds(cuts.astype(np.float32))):
            odds = cutoffs.log_odds(chances[self.fixed[index]].ravel()[wet])
            before, margins = margins, odds - resize(cutoff, shape).ravel()[wet]
            if index:
                low, high = self.thresholds[index - 1 : index + 1]
                signal.ravel()[wet] = low + (high - low) * before / (before - margins.clip(max=0))
            wet, margins = wet[margins > 0], margins[margins > 0]
            if not len(wet):
                break
        return signal

    def parts(self, hours: float) -> tuple[Field, Field]:
        """What `later_chances` takes."""
        start, shape = self._start, self._start.maps.signal.shape
        way = np.dstack([resize(part, shape) for part in start.velocity])
        way *= np.array(shape[::-1], np.float32) * np.float32((hours - NETWORK_HOURS) / 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
        on_grid = np.asarray(cv2.remap(np.ones(shape, np.float32), way, None, flags), np.float32)
        inflow = (1 - on_grid) * start.standing[1]
        moved, *moving = (
            np.stack([shifted(plane, way) for plane in planes]) * on_grid + inflow
            for planes in start.moving
        )
        return moved, np.stack([*moving, *start.standing])

    @cached_property
    def _start(self) -> _Start:
        maps = self.from_radar(NETWORK_HOURS)
        last, shape = self.past.frames[-1], maps.signal.shape
        km = self.past.km * len(last) / shape[0]
        observed = resize((~np.isnan(last)).astype(np.float32), shape)
        known = np.maximum(observed, resize(maps.unseen, shape) < 0.5, dtype=np.float32)
        signal = self.scene["pixels"][0, ..., 0]
        now = shares_reaching(signal, self.levels - SLACK, shape)
        moving = [maps.chances, *(local_mean(maps.chances, known, w / km) for w in _MOVING_KM)]
        standing = [
            local_mean(planes, weight, width / km)
            for planes, weight in ((maps.chances, known), (now, observed))
            for width in (_STANDING_KM, _REGION_KM)
        ]
        standing.append(np.broadcast_to(background(self.levels)[:, None, None], moving[0].shape))
        rain = resize(maps.chances[self.fixed[0]] * known, self.lattice) + np.float32(1e-3)
        nodes = _REGION_KM / 2 / (km * shape[0] / self.lattice[0])
        velocity = local_mean(maps.offsets, rain, nodes)
        return _Start(maps, moving, standing, velocity * np.float32(_SPEED / NETWORK_HOURS))
