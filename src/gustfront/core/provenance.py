"""Records of which weather a model has seen, so that it is never judged on the same."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import frame_at, in_threads
from gustfront.core.grid import Box, Grid
from gustfront.core.observations import has_nominal_time, quantity_of, times_of
from gustfront.core.times import format_time


@dataclass(frozen=True)
class EventRecord:
    """Where and when an event was, and a fingerprint of each of its frames."""

    id: str
    footprint: Box | None
    """West, south, east, north; None where the grid has no georeference."""
    period: tuple[str, str]
    nominal_time: bool
    frame_hashes: tuple[str | None, ...]
    """None for a frame that was not read, or has nothing in it, since all of those look alike."""

    def may_share_weather(self, other: "EventRecord") -> bool:
        """Whether equal times in the two could show the same weather."""
        if self.nominal_time or other.nominal_time:
            return False
        if self.footprint is None or other.footprint is None:
            return True
        (w1, s1, e1, n1), (w2, s2, e2, n2) = self.footprint, other.footprint
        width1, width2 = ((e - w) % 360 or 360 for w, e in ((w1, e1), (w2, e2)))
        return s1 < n2 and s2 < n1 and ((w2 - w1) % 360 < width1 or (w1 - w2) % 360 < width2)


class Seen:
    """Records, indexed so that checking an event does not take longer as they grow."""

    def __init__(self, records: Iterable[EventRecord]) -> None:
        self._records = list(dict.fromkeys(records))
        self._hashes = {h for record in self._records for h in record.frame_hashes if h}
        periods = np.array([record.period for record in self._records], "datetime64[s]")
        self._starts, self._ends = periods.reshape(-1, 2).T

    def __len__(self) -> int:
        return len(self._records)

    def frames_of(self, event: xr.Dataset) -> NDArray[np.bool_]:
        """Which frames the records hold: by real time and footprint, or by content."""
        own, times = record_event(event), times_of(event)
        seen = np.array([h in self._hashes for h in own.frame_hashes])
        for index in np.flatnonzero((self._starts <= times[-1]) & (self._ends >= times[0])):
            if own.may_share_weather(self._records[index]):
                seen |= (times >= self._starts[index]) & (times <= self._ends[index])
        return seen


def record_event(event: xr.Dataset, frames: Iterable[int] | None = None) -> EventRecord:
    """Decodes the `frames` that get a fingerprint, by default all of them."""
    quantity = quantity_of(event)
    variable = event.variables[quantity.name]

    def fingerprint(index: int) -> str | None:
        frame = frame_at(variable, index)
        if not (frame > quantity.nothing).any():
            return None
        # NaN has many bit patterns and zero has two.
        plain = np.where(np.isnan(frame), -np.inf, frame + 0).astype("<f4", order="C")
        return hashlib.sha256(plain.data).hexdigest()[:16]

    times = times_of(event)
    chosen = list(range(len(times)) if frames is None else frames)
    hashes = dict(zip(chosen, in_threads(fingerprint, chosen), strict=True))
    return EventRecord(
        event.attrs["id"],
        Grid.of(event).footprint,
        (format_time(times[0]), format_time(times[-1])),
        has_nominal_time(event),
        tuple(map(hashes.get, range(len(times)))),
    )
