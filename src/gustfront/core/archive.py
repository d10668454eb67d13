"""Archives: events that may differ in grid and step, and may overlap in time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import overload

import numpy as np
import xarray as xr

from gustfront.core.cf.variables import NOMINAL_TIME
from gustfront.core.frame_times import frame_times, in_time_order
from gustfront.core.frames import Frame
from gustfront.core.observations import assemble, checked, times_of
from gustfront.core.readings import STATION
from gustfront.core.times import MAX_GAP, Times, format_time, infer_step, split_at_gaps

_Event = tuple[str, Callable[[], xr.Dataset]]


class Archive(Sequence[xr.Dataset]):
    """A lazy sequence of events. Each is observations, with its id in `attrs["id"]`."""

    def __init__(self, events: Iterable[_Event]) -> None:
        self._events: list[_Event] = []
        seen: Counter[str] = Counter()
        for name, build in events:
            seen[name] += 1
            self._events.append((name if seen[name] == 1 else f"{name}#{seen[name]}", build))

    @property
    def ids(self) -> list[str]:
        return [name for name, _ in self._events]

    def __len__(self) -> int:
        return len(self._events)

    @overload
    def __getitem__(self, key: int | str) -> xr.Dataset: ...
    @overload
    def __getitem__(self, key: slice) -> "Archive": ...
    def __getitem__(self, key: int | str | slice) -> "xr.Dataset | Archive":
        if isinstance(key, slice):
            return Archive(self._events[key])
        name, build = (key, dict(self._events)[key]) if isinstance(key, str) else self._events[key]
        return build().assign_attrs(id=name)

    def __repr__(self) -> str:
        names = ", ".join(self.ids[:5]) + (", ..." if len(self) > 5 else "")
        return f"<Archive of {len(self)} events: {names}>"


ArchiveLike = xr.Dataset | xr.DataArray | Sequence[xr.Dataset]


def as_archive(data: ArchiveLike, max_gap: int = MAX_GAP) -> Archive:
    """An archive from observations, or a list of them, cut into events at long gaps."""
    if isinstance(data, Archive):
        return data
    events = []
    for observations in map(checked, data if isinstance(data, list | tuple) else [data]):  # type: ignore[arg-type]
        times = times_of(observations)
        runs = _runs(times, max_gap, one_step=STATION in observations.dims)
        for run in runs:
            name = _name(observations.attrs.get("id"), times[run[0]], len(runs))
            events.append((name, partial(observations.isel, time=run)))
    return Archive(events)


def archive_of_frames(
    frames: Sequence[Frame],
    max_gap: int = MAX_GAP,
    build: Callable[[Sequence[Frame]], xr.Dataset] = assemble,
) -> Archive:
    """Sort frames into events by quantity and grid, then cut them at long gaps."""
    events = []
    for sequence in _sequences(frames):
        ordered = in_time_order(sequence)
        times = frame_times(ordered)
        per_source = Counter(frame.source for frame in ordered)
        for run in _runs(times, max_gap, one_step=bool(ordered[0].event or ordered[0].readings)):
            members = [ordered[index] for index in run]
            source = members[0].source
            whole_file = len(members) > 1 and all(frame.source == source for frame in members)
            parts = 1 if per_source[source] == len(members) else 2
            name = _name(Path(source).stem if whole_file else None, times[run[0]], parts)
            if members[0].event:
                name = _name(members[0].event, times[run[0]], 1 + (len(members) < len(ordered)))
            events.append((times[run[0]], name, partial(build, members)))
    return Archive(event[1:] for event in sorted(events, key=lambda event: event[:2]))


def _sequences(frames: Sequence[Frame]) -> Iterator[list[Frame]]:
    per_source = Counter(frame.source for frame in frames)
    groups: dict[tuple[str, str, str | None], list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        # Invented times say nothing about which files follow each other.
        scope = frame.source if per_source[frame.source] > 1 else str(Path(frame.source).parent)
        scope = scope if NOMINAL_TIME in frame.marks else ""
        sequences = groups[frame.quantity.name, scope, frame.event]
        match = next((s for s in sequences if s[0].grid.matches(frame.grid)), None)
        if match is None:
            sequences.append([frame])
        else:
            match.append(frame)
    for sequences in groups.values():
        yield from sequences


def _runs(times: Times, max_gap: int, one_step: bool = False) -> list[np.ndarray]:
    """Indices of each event. Frames left alone at the usual step may form a slower event."""
    indices = np.arange(len(times))
    step = infer_step(times)
    if step is None:
        return [indices]
    runs = [indices[run] for run in split_at_gaps(times, step, max_gap)]
    if one_step:
        return runs
    events: list[np.ndarray] = []
    alone: list[int] = []
    for run in [*runs, indices[:0]]:
        if len(run) == 1:
            alone.append(run[0])
            continue
        strays = np.array(alone, dtype=int)
        if 2 < len(strays) < len(times):
            events += [strays[slower] for slower in _runs(times[strays], max_gap)]
        else:
            events += list(strays[:, None])
        events += [run] if len(run) else []
        alone = []
    return events


def _name(stem: str | None, start: np.datetime64, parts: int) -> str:
    if stem is None:
        return format_time(start)
    return stem if parts == 1 else f"{stem}@{format_time(start)}"
