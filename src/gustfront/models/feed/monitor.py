"""Finding the faults that touch a window of frames."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, Times
from gustfront.io.regrid import resample
from gustfront.models.feed.blocks import Blocks, Mask, Summary
from gustfront.models.feed.faults import (
    FROZEN_AFTER,
    RADAR_CORE_KM,
    TRACED_BACK,
    FeedFault,
    Kind,
    frozen,
    lost_coverage,
    region_around,
    unchanged,
    vanished,
)
from gustfront.models.feed.whole_frames import whole_frame_faults

_PROBES = np.array([30, 60, 90, 120, 180, 240, 360, 480]) * MINUTE
LOOKBACK = _PROBES[-1]
"""How long ago a zeroed feed may have failed, and still be found with no memory of it."""
_SEARCHED_PIXELS = 4_000_000
"""On a larger grid, frames are too slow to read to search them for one radar's old fault."""
_HOLE_KM = 40.0
"""A failed radar leaves a hole of at least this radius in the echoes."""
_SEARCHED_KM2 = {False: 25.0, True: 150.0}
"""Less lost rain is not searched for: in a feed with no echo at all, and in one that has some."""
_SMALLER_LOSS = 0.5
_FADING = 1.4
"""Rain that had just shrunk by this factor is really ending."""
_APPEARING = 3.0
"""Showers can start faster than they end, so this much more must appear than must vanish."""
_RECOVERED = 0.1
"""A fault is over once this share of its core holds echoes or data again."""
_REMEMBERED = np.timedelta64(24, "h")


@dataclass
class FeedMonitor:
    """What earlier forecasts from the same feed found. It saves work, and outlasts `LOOKBACK`."""

    faults: list[FeedFault] = field(default_factory=list)
    checked: np.datetime64 | None = None
    """The newest frame that it has seen."""
    blocks: Blocks | None = None
    summaries: dict[np.datetime64, Summary] = field(default_factory=dict)

    def check(
        self,
        blocks: Blocks,
        quantity: Quantity,
        times: Times,
        read: Callable[[int], Field],
        indices: Sequence[int],
    ) -> list[FeedFault]:
        """The faults in the frames `indices`, and just before them. No later frame is read."""
        now = times[indices[-1]]
        if self.blocks is not None and not blocks.grid.matches(self.blocks.grid):
            self.faults, self.summaries = [], {}
        self.blocks = blocks
        in_order = self.checked is None or now >= self.checked
        known = [f for f in self.faults if in_order and f.region.shape == blocks.shape]
        if quantity.hazard == "rain":
            search = _Search(blocks, quantity, times, read, self.summaries)
            faults = search.faults([*range(indices[0])[-1:], *indices], known)
        else:
            faults = whole_frame_faults(blocks, times, read, indices)
        if in_order:
            self.checked = now
            self.faults = [
                f
                for f in faults
                if now - (f.until if f.whole or f.ended else f.since) < _REMEMBERED
            ]
            for time in [time for time in self.summaries if now - time > LOOKBACK]:
                del self.summaries[time]
        return faults

    def without_faults(self, frame: Field, grid: Grid, time: np.datetime64) -> Field:
        """An observed frame, unknown wherever a fault was found in it."""
        for fault in self.faults:
            if fault.covers(time) and fault.whole:
                return np.full_like(frame, np.nan)
            if fault.covers(time) and self.blocks and fault.region.shape == self.blocks.shape:
                region = self.blocks.pixels(fault.region).astype(np.float32)
                faulty = resample(region, self.blocks.grid, grid) > 0
                frame = np.where(faulty, np.float32(np.nan), frame)
        return frame


def monitor_of(observations: xr.Dataset) -> FeedMonitor:
    """One that lives as long as this dataset, for a series of forecasts from unchanging frames."""
    return observations.encoding.setdefault("feed_monitor", FeedMonitor())


def _last_step(holds: Callable[[int], bool], true: int, false: int) -> tuple[int, int]:
    """By bisection, two neighbouring frames between which `holds` turns false."""
    while false - true > 1:
        middle = (true + false) // 2
        true, false = (middle, false) if holds(middle) else (true, middle)
    return true, false


def _has_recovered(fault: FeedFault, alive: Mask) -> bool:
    return bool(alive.any() if fault.whole else alive[fault.core].mean() >= _RECOVERED)


def _is_continued(earlier: FeedFault, later: FeedFault) -> bool:
    is_alike = (earlier.kind, earlier.whole) == (later.kind, later.whole)
    return is_alike and bool(earlier.since <= later.since <= earlier.until)


@dataclass(frozen=True)
class _Search:
    blocks: Blocks
    quantity: Quantity
    times: Times
    read: Callable[[int], Field]
    summaries: dict[np.datetime64, Summary]

    def __getitem__(self, index: int) -> Summary:
        if (time := self.times[index]) not in self.summaries:
            try:
                frame = self.read(index)
            except GustfrontError:  # an old file that the forecast itself does not need
                frame = np.full(self.blocks.grid.shape, np.nan, np.float32)
            self.summaries[time] = self.blocks.summarise(frame, self.quantity)
        return self.summaries[time]

    def faults(self, chain: list[int], known: list[FeedFault]) -> list[FeedFault]:
        """`chain` holds the frames to judge, oldest first."""
        filled = [index for index in chain if not self[index].is_empty]
        # What the chain itself shows is worked out again, since a file may have been corrected.
        start = self.times[chain[0]]
        older = [fault for fault in known if fault.since <= start]
        found = [self._followed(fault, filled) for fault in older if not self._is_plain(fault)]
        for kind, search in (("zeroed", self._earlier_zeroing), ("nodata", self._earlier_outage)):
            if filled and not any(f.kind == kind and f.covers(start) for f in found):
                found += [self._followed(fault, filled) for fault in search(filled)]
        for before, after in itertools.pairwise(filled):
            found += [self._followed(fault, filled) for fault in self._onsets(before, after)]
        found += self._recoveries(filled, found)
        for fault in (*self._empty_runs(chain), *self._frozen_runs(filled)):
            for earlier in older:
                if _is_continued(earlier, fault):
                    fault = replace(fault, since=earlier.since, last_good=earlier.last_good)
            found += [replace(fault, ended=bool(fault.until < self.times[chain[-1]]))]
        over = [
            f for f in older if self._is_plain(f) and not any(_is_continued(f, g) for g in found)
        ]
        return found + [replace(fault, ended=True) for fault in over]

    @staticmethod
    def _is_plain(fault: FeedFault) -> bool:
        """Whether the newest frames show it by themselves, for as long as it lasts."""
        return fault.kind == "frozen" or (fault.kind == "nodata" and fault.whole)

    def _fault(
        self, kind: Kind, first: int, last: int, core: Mask, silent: Mask, good: int | None
    ) -> FeedFault:
        whole = bool(silent.all())
        region = silent if whole else region_around(self.blocks, core, silent)
        last_good = None if good is None else self.times[good]
        return FeedFault(kind, whole, self.times[first], self.times[last], last_good, core, region)

    def _onsets(self, before: int, after: int) -> Iterator[FeedFault]:
        pair = self.blocks, self[before], self[after], self.times[after] - self.times[before]
        if (core := vanished(*pair)).any() and not self._is_fading(core, before, before - 1):
            yield self._fault("zeroed", after, after, core, ~self[after].has_echo, before)
        if (core := lost_coverage(*pair)).any():
            yield self._fault("nodata", after, after, core, ~self[after].seen, before)

    def _is_fading(self, core: Mask, index: int, other: int) -> bool:
        """Whether the rain around `core` is much weaker at `index` than at `other`."""
        if other < 0:
            return False
        near = self.blocks.widen(core, 2 * self.blocks.km)
        floor = np.float32(max(self.quantity.nothing, 0))
        weak, strong = ((self[i].mean - floor).clip(0)[near].sum() for i in (index, other))
        return bool(strong >= _FADING * weak)

    def _followed(self, fault: FeedFault, chain: Sequence[int]) -> FeedFault:
        """The fault, carried on through the frames that still show it."""
        for index in () if fault.ended else chain:
            if (time := self.times[index]) < fault.since:
                continue
            alive = self[index].has_echo if fault.kind == "zeroed" else self[index].seen
            if _has_recovered(fault, alive):
                until = min(fault.until, self.times[max(index - 1, 0)])
                return replace(fault, until=until, ended=True)
            if time > fault.until:
                inner = self.blocks.widen(~alive, self.blocks.km)
                fault = replace(fault, until=time, region=fault.region & inner)
        return fault

    def _recoveries(self, chain: list[int], found: list[FeedFault]) -> list[FeedFault]:
        """Zeroed frames at the start of the chain, which only the return of the rain shows."""
        for before, after, later in zip(chain, chain[1:], chain[2:], strict=False):
            if any(fault.covers(self.times[before]) for fault in found):
                break
            gap = self.times[after] - self.times[before]
            core = vanished(self.blocks, self[after], self[before], gap, _APPEARING)
            if core.any() and not self._is_fading(core, after, later):
                fault = self._fault("zeroed", chain[0], before, core, ~self[before].has_echo, None)
                return [replace(fault, ended=True)]
        return []

    def _earlier_zeroing(self, chain: list[int]) -> Iterator[FeedFault]:
        """Where it has been dry all along the chain, did the last rain end at once?

        A few old frames are read, and bisection then finds the steps at which most rain went.
        """
        echo = np.logical_or.reduce([self[index].has_echo for index in chain])
        if echo.any() and np.prod(self.blocks.grid.shape) > _SEARCHED_PIXELS:
            return
        later = chain[0]
        for probe in self._probes(chain):
            if not (self._holes(echo) & self[chain[0]].seen).any():
                return
            for step in self._steps_that_lose_rain(probe, later, echo):
                for fault in self._onsets(*step):
                    if fault.kind == "zeroed" and not _has_recovered(fault, echo):
                        yield fault
                        return
            echo, later = echo | self[probe].has_echo, probe

    def _holes(self, echo: Mask) -> Mask:
        return self.blocks.widen(~self.blocks.widen(echo, _HOLE_KM), _HOLE_KM / 2)

    def _lost_rain(self, index: int, echo: Mask) -> float:
        """The most km² within one radar's reach that lie in the holes of the later `echo`."""
        area = (self[index].rain + np.float32(0.1) * self[index].echo) * self._holes(echo)
        return float(self.blocks.total_within(area, RADAR_CORE_KM).max())

    def _steps_that_lose_rain(self, first: int, last: int, echo: Mask) -> Iterator[tuple[int, int]]:
        """Newest first. `echo` is where any was seen from the frame `last` on."""
        if self._lost_rain(first, echo) < _SEARCHED_KM2[bool(echo.any())]:
            return
        if last - first == 1:
            yield first, last
            return
        middle = (first + last) // 2
        since_middle = echo | self[middle].has_echo
        late, early = self._lost_rain(middle, echo), self._lost_rain(first, since_middle)
        # Real rain dies out too, so a half that loses less may still hold the fault.
        if late >= _SMALLER_LOSS * early:
            yield from self._steps_that_lose_rain(middle, last, echo)
        if early >= _SMALLER_LOSS * late:
            yield from self._steps_that_lose_rain(first, middle, since_middle)

    def _earlier_outage(self, chain: list[int]) -> Iterator[FeedFault]:
        """Was any of what is now unobserved lost at once, within the last hours?"""
        unseen = ~np.logical_or.reduce([self[index].seen for index in chain])
        if not unseen.any() or np.prod(self.blocks.grid.shape) > _SEARCHED_PIXELS:
            return
        for probe in self._probes(chain):
            lost = unseen & lost_coverage(self.blocks, self[probe], self[chain[0]], 0 * MINUTE)
            if lost.any():
                step = _last_step(lambda i: self[i].seen[lost].mean() > 0.5, probe, chain[0])  # noqa: B023
                if not self[step[1]].is_empty:
                    yield from (fault for fault in self._onsets(*step) if fault.kind == "nodata")
                return

    def _probes(self, chain: list[int]) -> list[int]:
        """Frames before the chain, newest first."""
        indices = np.unique(np.searchsorted(self.times, self.times[chain[-1]] - _PROBES))
        return indices[indices < chain[0]][::-1].tolist()

    def _empty_runs(self, chain: list[int]) -> Iterator[FeedFault]:
        everywhere = np.ones(self.blocks.shape, bool)
        for is_empty, group in itertools.groupby(chain, lambda index: self[index].is_empty):
            if is_empty:
                first, *_, last = 2 * list(group)
                while self._can_trace(first, last) and self[first - 1].is_empty:
                    first -= 1
                good = first - 1 if self._can_trace(first, last) else None
                yield self._fault("nodata", first, last, everywhere, everywhere, good)

    def _frozen_runs(self, chain: list[int]) -> Iterator[FeedFault]:
        """Each run starts with a sound frame, which the others repeat."""
        done = chain[-1] + 1 if chain else 0
        for last in chain[:0:-1]:
            if last >= done:
                continue
            source, same, found = last, np.ones(self.blocks.shape, bool), None
            while self._can_trace(source, last):
                also = same & unchanged(self[source - 1], self[last])
                # A whole feed that freezes may follow the freezing of a part.
                if not (core := frozen(self[last], also)).any() or (
                    found and same.all() > also.all()
                ):
                    break
                source, same, found = source - 1, also, (core,)
            if found and self.times[last] - self.times[source] >= FROZEN_AFTER[bool(same.all())]:
                good = source if self._can_trace(source, last) else None
                yield self._fault("frozen", source + 1, last, found[0], same, good)
                done = source + 1

    def _can_trace(self, first: int, last: int) -> bool:
        return first > 0 and bool(self.times[last] - self.times[first] < TRACED_BACK)
