"""A forecast of a large grid, drawn tile by tile on this machine's cores or on a Dask cluster.

A model looks at the whole grid, and gives each lead in a compact form. Only then is the lead cut
into tiles and drawn on their pixels. Tiles therefore leave no seams, and a region has the values
of the whole.
"""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from gustfront.core.arrays import Field, Index, in_threads
from gustfront.core.forecasts import InTiles, Lead, Plane, PlaneWriter
from gustfront.core.tiles import (
    Deflated,
    Region,
    inflated,
    is_national,
    shape_of,
    tiles_of,
    whole,
    widened,
    within,
)
from gustfront.core.workers import run_tasks
from gustfront.io.spool import Spool, spool

Cut = Callable[[Region], Any]
"""Cuts out of one lead what a tile needs."""
Drawing = Callable[[Iterator[Any]], Iterator[Lead]]
"""Makes one tile's leads. It is sent to a cluster, so it holds nothing of other tiles."""
_Planes = Callable[[Iterator[Lead], int], Iterator[Plane]]

_WORKERS_SECONDS = 10
"""A forecast is soon out of date, so it does not wait long for a cluster's workers."""


@dataclass
class TiledLeads(InTiles):
    """The leads of `region`, on a grid of `shape`. A model gives the whole grid as its region."""

    parts: Callable[[Region], Iterator[Cut]]
    """For a region, the `Cut` of each lead in turn."""
    drawing: Callable[[Region], Drawing]
    """For a tile, the function from its parts to its leads."""
    shape: tuple[int, int]
    region: Region
    sequential: bool = False
    """Whether a tile's lead depends on its earlier ones, as members and totals do."""
    scheduler: str | None = None

    def then(self, step: Callable[[Region], Drawing], margin: int = 0) -> "TiledLeads":
        """With a further step for each tile, which reads `margin` pixels around it."""

        def around(tile: Region) -> Region:
            return widened(tile, (margin, margin), self.shape)

        def drawing(tile: Region) -> Drawing:
            wide = around(tile)
            inner = None if wide == tile else within(tile, wide)
            return partial(_in_turn, self.drawing(wide), step(wide), inner)

        def widely(cut: Cut) -> Cut:
            return lambda tile: cut(around(tile))

        def parts(region: Region) -> Iterator[Cut]:
            return map(widely, self.parts(around(region)))

        return replace(self, parts=parts, drawing=drawing)

    def __next__(self) -> Lead:
        return next(self._leads)

    def sample(self) -> Lead:
        if self._is_one_piece:
            first = next(self._leads)
            self._leads = itertools.chain(iter([first]), self._leads)
            return first
        cut = next(self._cuts)
        # A spent iterator lets go of its list, and a continental lead is large.
        self._cuts = itertools.chain(iter([cut]), self._cuts)
        rows, columns = (slice(span.start, span.start + 1) for span in self.region)
        # Totals read several parts for a lead. Any will do, since only the variables matter.
        return next(self.drawing((rows, columns))(itertools.repeat(cut((rows, columns)))))

    def fill(self, planes: _Planes, write: PlaneWriter) -> None:
        def store(tile: Region, found: Iterable[tuple[str, Index, Field | Deflated]]) -> None:
            for plane in found:
                write(*plane, within(tile, self.region))

        def draw_lead(number: int, cut: Cut, tile: Region) -> None:
            store(tile, planes(self.drawing(tile)(iter([cut(tile)])), number))

        def draw_tile(tile: Region, leads: Callable[[], Iterator[Lead]]) -> None:
            store(tile, planes(leads(), 0))

        if self._is_one_piece:
            store(self.region, planes(self, 0))
        elif self._is_lead_by_lead:
            for number in itertools.count():
                if (cut := next(self._cuts, None)) is None:
                    break
                in_threads(partial(draw_lead, number, cut), self._tiles)
                del cut  # before the next one is made
        elif self.scheduler is None:
            for _ in self._tile_by_tile(draw_tile):
                pass
        else:
            for tile, found in self._tile_by_tile(partial(_deflated_planes, planes)):
                store(tile, found)

    @cached_property
    def _cuts(self) -> Iterator[Cut]:
        return self.parts(self.region)

    @cached_property
    def _tiles(self) -> list[Region]:
        return [self.region] if is_national(shape_of(self.region)) else tiles_of(self.region)

    @property
    def _is_one_piece(self) -> bool:
        return len(self._tiles) == 1 and self.scheduler is None

    @property
    def _is_lead_by_lead(self) -> bool:
        return not self.sequential and self.scheduler is None

    @cached_property
    def _leads(self) -> Iterator[Lead]:
        # A generator lets go of `self` when it ends, and so leaves no cycle of large arrays.
        if self._is_one_piece:
            yield from self.drawing(self.region)(cut(self.region) for cut in self._cuts)
        elif self._is_lead_by_lead:
            yield from map(self._whole_lead, self._cuts)
        else:
            yield from self._gathered()

    def _whole_lead(self, cut: Cut) -> Lead:
        return self._joined(lambda n: next(self.drawing(t := self._tiles[n])(iter([cut(t)]))))

    def _gathered(self) -> Iterator[Lead]:
        with spool() as drawn:
            for number, (_, leads) in enumerate(self._tile_by_tile(_deflated_leads)):
                for index, lead in enumerate(leads):
                    drawn.add((index, number), lead)
            for index in range(len(leads)):
                tiles = [drawn.take((index, number))[0] for number in range(len(self._tiles))]
                yield self._joined(partial(_inflated_lead, tiles))

    def _joined(self, lead_of: Callable[[int], Lead]) -> Lead:
        """One lead of the whole region, from that of each tile by its number."""
        first, shape = lead_of(0), shape_of(self.region)
        joined = first.map(lambda array: np.empty((*array.shape[:-2], *shape), np.float32))

        def place(number: int) -> None:
            lead, tile = lead_of(number) if number else first, self._tiles[number]
            for target, array in zip(_arrays_of(joined), _arrays_of(lead), strict=True):
                target[..., *within(tile, self.region)] = array

        in_threads(place, range(len(self._tiles)))
        return joined

    def _tile_by_tile(self, job: Callable[..., Any]) -> Iterator[tuple[Region, Any]]:
        """The result of `job(tile, leads)` for each tile. Meanwhile the parts wait on disk."""

        def tasks(parts: Spool) -> Iterator[tuple[Callable[[Any], Any], Any]]:
            for cut in self._cuts:
                for number, part in enumerate(in_threads(cut, self._tiles)):
                    parts.add(number, part)
            for number, tile in enumerate(self._tiles):
                yield partial(job, tile), partial(_drawn, self.drawing(tile), parts.take(number))

        with spool() as parts:
            results = run_tasks(tasks(parts), self.scheduler, _WORKERS_SECONDS)
            yield from zip(self._tiles, results, strict=True)


def then(
    leads: Iterator[Lead], step: Callable[[Region], Drawing], shape: Sequence[int], margin: int = 0
) -> Iterator[Lead]:
    """`TiledLeads.then`, also for a model that gives whole leads on a grid of `shape`."""
    if isinstance(leads, TiledLeads):
        return leads.then(step, margin)
    return step(whole(shape))(leads)


def _cut_out(lead: Lead, region: Region) -> Lead:
    return lead.map(lambda array: np.ascontiguousarray(array[..., *region], np.float32))


def _in_turn(
    first: Drawing, second: Drawing, inner: Region | None, parts: Iterator[Any]
) -> Iterator[Lead]:
    leads = second(first(parts))
    return leads if inner is None else (_cut_out(lead, inner) for lead in leads)


def _drawn(drawing: Drawing, parts: list[bytes]) -> Iterator[Lead]:
    return drawing(map(pickle.loads, parts))


def _deflated_planes(
    planes: _Planes, tile: Region, leads: Callable[[], Iterator[Lead]]
) -> list[tuple[str, Index, Deflated]]:
    return [(name, index, Deflated.of(values)) for name, index, values in planes(leads(), 0)]


def _deflated_leads(tile: Region, leads: Callable[[], Iterator[Lead]]) -> list[Lead]:
    return [lead.map(cast(Callable[[Field], Field], Deflated.of)) for lead in leads()]


def _inflated_lead(tiles: list[bytes], number: int) -> Lead:
    return pickle.loads(tiles[number]).map(inflated)


def _arrays_of(lead: Lead) -> list[Field]:
    """Those on the grid."""
    arrays: list[Field] = []

    def noted(array: Field) -> Field:
        arrays.append(array)
        return array

    lead.map(noted)
    return arrays
