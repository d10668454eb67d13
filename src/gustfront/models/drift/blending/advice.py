"""What one run says of one lead, once its position, timing and strength are corrected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gustfront.core.arrays import Field
from gustfront.models.drift.blending.alignment import Radar, align
from gustfront.models.drift.blending.placing import CELL_KM, PlacedRun
from gustfront.models.drift.blending.record import record_of
from gustfront.models.drift.blending.trust import NEIGHBOURHOODS_KM
from gustfront.models.drift.long_range import background
from gustfront.models.drift.maps import Maps
from gustfront.models.drift.pyramid import local_mean, resize, shares_reaching
from gustfront.models.drift.signal import RAIN, SLACK, from_signal, to_signal

FADE_MINUTES = 60.0
"""Past its last frame a run loses its weight in this time."""
REGION_KM = 100.0
_UNCORRECTED_KM, _EDGE_KM = 16.0, 8.0
_USUAL_RAIN = to_signal(np.array([2], np.float32), RAIN)


@dataclass(frozen=True)
class Advice:
    """What one corrected run says of one lead."""

    features: Field
    """`(feature, y, x)` on the lattice, for `trust`."""
    members: list[Field]
    """Signals as the run has them, at all its detail. NaN where it has none."""
    levels: Field
    """Its signals that stand for the mapper's levels."""
    wider: Field
    """`(part, level, y, x)` on cells: the chances of all parts but the first."""
    covered: Field
    """On cells. It falls to 0 toward the run's edges in space and time."""

    @cached_property
    def highest(self) -> float:
        return max(float(np.fmax.reduce(each, None, initial=0)) for each in self.members)

    @property
    def mean(self) -> Field:
        """Of the members, with 0 where they have no value."""
        return np.fmax(np.mean(self.members, 0), 0, dtype=np.float32)

    def reaching(self, row: int) -> Field:
        """The share of members that reach a level."""
        first, *others = (each >= self.levels[row] - SLACK for each in self.members)
        count = sum(others, first.astype(np.float32))
        return count / np.float32(len(self.members)) if others else count


class CorrectedRun:
    def __init__(self, run: PlacedRun, radar: Radar, lattice: Sequence[int]) -> None:
        self.run, self.lattice = run, lattice
        self.alignment = align(run, radar)
        self.record = record_of(run, radar, self.alignment, lattice)

    def advice(self, minutes: float, levels: Field, radar: Maps, chance: Field) -> Advice:
        """`chance` is the radar's of light rain."""
        run, own = self.run, minutes - self.alignment.lag
        members, said = run.at(own, self.alignment.offsets), self.record.as_said(levels)
        known = resize((~np.isnan(members[0])).astype(np.float32), run.cells)
        reached = sum(shares_reaching(each, said - SLACK, run.cells) for each in members)
        reached = (reached / (len(members) * known.clip(1e-3))).clip(max=1)
        wider = [local_mean(reached, known, km / CELL_KM) for km in NEIGHBOURHOODS_KM]
        plain = to_signal(run.uncorrected(minutes), RAIN)
        above, weight = plain >= levels[:, None, None] - SLACK, ~np.isnan(plain)
        wider.append(
            local_mean(
                above.astype(np.float32), weight.astype(np.float32), _UNCORRECTED_KM / CELL_KM
            )
        )
        wider.append(np.broadcast_to(background(levels)[:, None, None], above.shape))
        inside = local_mean(known, np.ones_like(known), _EDGE_KM / CELL_KM)
        covered = (3 * inside - 1.5).clip(0, 1) * np.float32(self.fade(minutes))
        return Advice(
            self._features(minutes, radar, chance), members, said, np.stack(wider), covered
        )

    def describe(self) -> str:
        if not self.alignment.pairs:
            return "has no earlier frames to compare with the radar, and is not corrected"
        east, south = -CELL_KM * self.alignment.offsets.mean((0, 1))
        lag, (rate,) = self.alignment.lag, from_signal(self.record.corrected(_USUAL_RAIN), RAIN)
        return (
            f"is moved {abs(east):.0f} km {'west' if east < 0 else 'east'}, "
            f"{abs(south):.0f} km {'south' if south > 0 else 'north'} and "
            f"{abs(lag):.0f} min {'earlier' if lag < 0 else 'later'}, "
            f"and its 2 mm/h counts as {rate:.1f}"
        )

    def fade(self, minutes: float) -> float:
        # A corrected run that has ended is still used for as long as it ran on its own clock.
        beyond = min(self.run.beyond(minutes), self.run.beyond(minutes - self.alignment.lag))
        return max(1 - beyond / FADE_MINUTES, 0)

    def _features(self, minutes: float, radar: Maps, chance: Field) -> Field:
        run, alignment, lattice = self.run, self.alignment, self.lattice
        hours, own = max(minutes, 2) / 60, minutes - alignment.lag
        nearest = int(abs(run.minutes - own).argmin())
        # A run that was young when it was measured has had little time to go wrong.
        measured = run.minutes[alignment.pairs[-1].guidance] if alignment.pairs else 0
        age = np.clip(measured - run.issued, 5, 480) / 60
        nodes = REGION_KM / CELL_KM * lattice[0] / run.cells[0]
        mean, square = (resize(each, lattice) for each in (chance, chance * chance))
        unseen = resize(radar.unseen, lattice)
        features = [
            *(math.log(hours) / 2, hours / 3 - 1, math.log(age) / 2, math.log1p(hours / age) / 2),
            min(abs(run.minutes[nearest] - own), 90) / 30,
            min(run.periods[nearest], 180) / 60,
            math.log(np.clip(run.km, 1, 25)) / 2,
            *(bool(alignment.pairs), min(len(alignment.pairs), 3) / 2, abs(alignment.lag) / 60),
            resize(np.hypot(*np.moveaxis(alignment.offsets, -1, 0)), lattice) * CELL_KM / 40,
            resize(alignment.uncorrected, lattice),
            *(unseen / (unseen + 2), unseen / (unseen + 20)),
            2 * local_mean(square / (mean + 1e-6), mean + np.float32(1e-3), nodes),
        ]
        planes = [np.broadcast_to(np.float32(each), lattice) for each in features]
        return np.concatenate([self.record.statistics, planes])
