"""Finding the best and worst cases, to show beside what happened."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.verification.metrics.blocks import in_blocks
from gustfront.verification.metrics.contingency import mean_csi
from gustfront.verification.metrics.fields import Sums

_LONGEST_SIDE = 1400


@dataclass(frozen=True)
class Example:
    """One case at one lead: some models' fields, and what happened."""

    kind: str
    """Best or Worst."""
    of: list[str]
    """The models whose best or worst case it is."""
    event: str
    time: np.datetime64
    lead: np.timedelta64
    skills: dict[str, float]
    """CSI-M at this lead."""
    grid: Grid
    fields: dict[str, Field]
    observed: Field


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The maps of one lead of a case."""

    event: str
    time: np.datetime64
    lead: np.timedelta64
    skills: list[float]
    """Each model's CSI-M at this lead."""
    grid: Grid
    maps: list[Field]
    """The observed one, and then each model's."""


def small_copies(grid: Grid, fields: Sequence[Field]) -> tuple[Grid, list[Field]]:
    """Large maps shrink to the size of a picture, and each block keeps its highest value."""
    side = math.ceil(max(grid.shape) / _LONGEST_SIDE)
    smaller = grid if side == 1 else grid.with_pixels(grid.dy * side, grid.dx * side)
    return smaller, [in_blocks(field, side) for field in fields]


class BestAndWorstCases:
    """Each model's best and worst case by CSI-M, among those with something to forecast."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, int], tuple[tuple[bool, float], Snapshot]] = {}

    def consider(self, snapshot: Snapshot, sums: Sums) -> None:
        """`sums` are those of the whole case, which reached a threshold."""
        counts = sums["counts"]
        eventful = bool(counts[0, :, 0, :2].sum() >= 0.01 * sums["pixels"][0, :, 0].sum())
        for model, skill in enumerate(mean_csi(counts.sum(axis=1)).tolist()):
            self._offer(("Best", model), (eventful, skill), snapshot)
            self._offer(("Worst", model), (eventful, -skill), snapshot)

    def merge(self, later: "BestAndWorstCases") -> None:
        for key, candidate in later._kept.items():
            self._offer(key, *candidate)

    def _offer(self, key: tuple[str, int], rank: tuple[bool, float], snapshot: Snapshot) -> None:
        if key not in self._kept or rank > self._kept[key][0]:
            self._kept[key] = rank, snapshot

    def examples(self, models: Sequence[str], ranking: Sequence[str]) -> Iterator[Example]:
        """Every model's worst case, and the leader's best, each beside the best other model."""
        kept = {(kind, models[model]): case for (kind, model), (_, case) in self._kept.items()}
        if not kept:
            return
        wanted: dict[tuple[str, Snapshot], list[str]] = {}
        for model in ranking:
            wanted.setdefault(("Worst", kept["Worst", model]), []).append(model)
        if kept["Best", ranking[0]] is not kept["Worst", ranking[0]]:
            wanted["Best", kept["Best", ranking[0]]] = [ranking[0]]
        for (kind, case), of in wanted.items():
            rival = [model for model in ranking if model not in of][:1]
            shown = {model: models.index(model) for model in (*of, *rival)}
            skills = {model: case.skills[index] for model, index in shown.items()}
            fields = {model: case.maps[1 + index] for model, index in shown.items()}
            yield Example(
                kind, of, case.event, case.time, case.lead, skills, case.grid, fields, case.maps[0]
            )
