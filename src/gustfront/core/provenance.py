"""Records of which weather a model has seen, so that it is never judged on the same."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import in_threads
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
    """None for a frame with nothing in it, since all of those look alike."""

    def may_share_weather(self, other: "EventRecord") -> bool:
        """Whether equal times in the two could show the same weather."""
        if self.nominal_time or other.nominal_time:
            return False
        if self.footprint is None or other.footprint is None:
            return True
        (w1, s1, e1, n1), (w2, s2, e2, n2) = self.footprint, other.footprint
        width1, width2 = ((e - w) % 360 or 360 for w, e in ((w1, e1), (w2, e2)))
        return s1 < n2 and s2 < n1 and ((w2 - w1) % 360 < width1 or (w1 - w2) % 360 < width2)


def seen_before(event: xr.Dataset, records: Sequence[EventRecord]) -> NDArray[np.bool_]:
    """Which frames the records hold: by real time and footprint, or by content."""
    own, times = record_event(event), times_of(event)
    hashes = {h for record in records for h in record.frame_hashes} - {None}
    seen = np.array([h in hashes for h in own.frame_hashes])
    for record in filter(own.may_share_weather, records):
        first, last = np.array(record.period, "datetime64[s]")
        seen |= (times >= first) & (times <= last)
    return seen


def record_event(event: xr.Dataset) -> EventRecord:
    """Decodes every frame once."""
    quantity = quantity_of(event)
    variable = event.variables[quantity.name]

    def fingerprint(index: int) -> str | None:
        frame = variable[index].values
        if not (frame > quantity.nothing).any():
            return None
        # NaN has many bit patterns and zero has two.
        plain = np.where(np.isnan(frame), -np.inf, frame + 0).astype("<f4", order="C")
        return hashlib.sha256(plain.data).hexdigest()[:16]

    times = times_of(event)
    return EventRecord(
        event.attrs["id"],
        Grid.of(event).footprint,
        (format_time(times[0]), format_time(times[-1])),
        has_nominal_time(event),
        tuple(in_threads(fingerprint, range(len(times)))),
    )
