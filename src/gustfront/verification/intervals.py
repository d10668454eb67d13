"""Adding cases up, and 95% intervals by leaving out one event at a time (the jackknife).

Cases that share their weather are left out together. With the handful of events that most
archives hold, a percentile bootstrap is too narrow. The jackknife with Student's t is not, and it
draws nothing at random.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gustfront.core import episodes
from gustfront.verification.metrics.fields import Average, Sums
from gustfront.verification.metrics.formulas import Score, scores_from
from gustfront.verification.metrics.sums import add_into
from gustfront.verification.plan import PlannedEvent

MIN_EVENTS = 4
"""With fewer independent events there is no interval."""
MAX_GROUPS = 100
"""More events than this are left out in groups of neighbours, which keeps memory flat."""


def group_of(unit: int, units: int) -> int:
    return unit * min(units, MAX_GROUPS) // units


def independent_units(
    events: Sequence[PlannedEvent], lead: np.timedelta64, average: Average
) -> tuple[list[PlannedEvent], list[int], str]:
    """The events, the unit of each of their cases, and what to call those units."""
    events = sorted(events, key=lambda event: event.cases[0].time)
    starts = [np.array([case.time for case in event.cases]) for event in events]
    records = [
        episodes.extent_of(event.observations, np.append(own, own[-1] + lead))
        for event, own in zip(events, starts, strict=True)
    ]
    if average == "event":  # an event has one score, so it cannot be cut
        starts = [np.full_like(own, own[0]) for own in starts]
    units = np.concatenate(episodes.independent_units(records, starts)).tolist()
    count, whole = max(units) + 1, episodes.episodes(records).max() + 1
    if count > whole:
        return events, units, f"{count} independent periods"
    kind = "event" if count == len(events) else "independent event"
    return events, units, f"{count} {kind}{'s' * (count > 1)}"


@dataclass(frozen=True)
class Estimate:
    """A score, `(model, lead, ...)`. The last lead stands for all of them together."""

    score: Score
    value: np.ndarray
    replicates: np.ndarray
    """The score without each group in turn, `(group, model, lead, ...)`."""
    events: np.ndarray
    """How many independent events bear on each value, `(lead, ...)`."""

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        if self.score.bounds is None:
            return (np.full_like(self.value, np.nan),) * 2
        half = half_width(self.replicates, self.events)
        low, high = self.score.bounds
        return (self.value - half).clip(low, high), (self.value + half).clip(low, high)

    def difference(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Model `a` minus model `b`, low and high. The same event is left out of both."""
        value = self.value[a] - self.value[b]
        half = half_width(self.replicates[:, a] - self.replicates[:, b], self.events)
        return value, value - half, value + half


def half_width(replicates: np.ndarray, events: np.ndarray) -> np.ndarray:
    groups = len(replicates)
    if groups < MIN_EVENTS:
        return np.full(np.broadcast_shapes(replicates.shape[1:], np.shape(events)), np.nan)
    squares = np.square(replicates - replicates.mean(axis=0))
    total = squares.sum(axis=0)
    # When a few events carry the variance, the degrees of freedom are fewer (Satterthwaite).
    with np.errstate(invalid="ignore", divide="ignore"):
        effective = np.nan_to_num(2 * total**2 / np.square(squares).sum(axis=0), nan=groups)
    freedom = np.minimum(effective, np.minimum(events, groups) - 1).clip(min=1)
    half = stdtrit(freedom, 0.975) * np.sqrt(total * (groups - 1) / groups)
    return np.where(events >= MIN_EVENTS, half, np.nan)


class GroupedSums:
    """Sums by group of independent units. The cases of an event must come together."""

    def __init__(self, units: int, average: Average = "pooled") -> None:
        self._units, self._average = units, average
        self._groups: dict[int, Sums] = {}
        self._reached: dict[int, Sums] = {}
        """By unit: the observed events and pixels, which tell the scores that it bears on."""
        self._open: Sums = {}
        self._unit = self._event = -1
        self.cases = 0

    def add(self, unit: int, case: Sums, event: int = 0) -> None:
        """`case` holds one case's sums, `(model, lead, ...)`."""
        if (unit, event) != (self._unit, self._event):
            self._close()
            self._unit, self._event = unit, event
        case = {
            k: np.concatenate([v, v.sum(axis=1, keepdims=True)], axis=1) for k, v in case.items()
        }
        add_into(self._open, case | (_to_average(case) if self._average == "sample" else {}))
        self.cases += 1

    def _close(self) -> None:
        sums, self._open = self._open, {}
        if not sums:
            return
        if self._average == "event":
            sums |= _to_average(sums)
        seen = {"events": sums["counts"][0, ..., :2].sum(-1), "units": sums["pixels"][0, :, 0]}
        add_into(self._reached.setdefault(self._unit, {}), seen)
        add_into(self._groups.setdefault(group_of(self._unit, self._units), {}), sums)

    def total(self) -> Sums:
        self._close()
        total: Sums = {}
        for sums in self._groups.values():
            add_into(total, sums)
        for seen in self._reached.values():
            add_into(total, {key: (count > 0).astype(float) for key, count in seen.items()})
        return total

    def estimates(self, names: Collection[str] | None = None) -> dict[str, Estimate]:
        total = self.total()
        groups = list(self._groups.values())
        without = {key: total[key] - np.stack([g[key] for g in groups]) for key in groups[0]}
        estimates = {}
        for name, score in scores_from(total).items():
            if names is not None and name not in names:
                continue
            events = total["events"] if score.by_threshold else total["units"]
            if name == "csi_mean":
                events = total["events"][:, 0]
            value = self._value(name, score, {key: sums[None] for key, sums in total.items()})[0]
            estimates[name] = Estimate(score, value, self._value(name, score, without), events)
        return estimates

    def _value(self, name: str, score: Score, sums: Sums) -> np.ndarray:
        """Of sums `(replicate, model, lead, ...)`."""
        if score.bounds is None or self._average == "pooled":
            return score(sums)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self._average != "lead":
                added, count = np.moveaxis(sums[f"mean/{name}"], -1, 0)
                return np.where(count > 0, added / count, np.nan)
            value = score(sums)
            leads = value[:, :, :-1]
            value[:, :, -1] = np.nansum(leads, axis=2) / (~np.isnan(leads)).sum(axis=2)
        return value


def _to_average(sums: Sums) -> Sums:
    """Each score as a sum and a count, so that an average adds up like everything else."""
    values = {name: score(sums) for name, score in scores_from(sums).items() if score.bounds}
    return {
        f"mean/{name}": np.stack([np.nan_to_num(value), ~np.isnan(value)], axis=-1)
        for name, value in values.items()
    }
