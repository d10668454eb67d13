"""Splitting events into training and validation, with no frame on both sides."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError, log, suggest
from gustfront.core.observations import times_of
from gustfront.core.provenance import EventRecord, record_event
from gustfront.core.times import Times, format_time, parse_period
from gustfront.core.windows import complete_windows
from gustfront.io.atomic import PathLike
from gustfront.io.settings import read_toml
from gustfront.training.recipes import Recipe

SplitLike = PathLike | Mapping[str, Sequence[str]]
_SIDES = ("train", "validate", "test")


@dataclass(frozen=True)
class Part:
    """An event, or those of its frames that fall on one side of a split."""

    observations: xr.Dataset
    record: EventRecord
    origin: int
    """Tells the parts of one event from those of another, even with nominal times."""

    @classmethod
    def of(cls, event: xr.Dataset, origin: int) -> "Part":
        return cls(event, record_event(event), origin)

    @property
    def times(self) -> Times:
        return times_of(self.observations)

    def windows(self, recipe: Recipe, step: np.timedelta64) -> NDArray[np.intp]:
        return complete_windows(self.times, step, recipe.history, recipe.leads)[:: recipe.stride]

    def keep(self, wanted: NDArray[np.bool_]) -> list["Part"]:
        """A part for each run of wanted frames, so that no period claims a frame it lacks."""
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)
        times, parts = self.times, []
        for start, stop in edges:
            record = replace(
                self.record,
                period=(format_time(times[start]), format_time(times[stop - 1])),
                frame_hashes=self.record.frame_hashes[start:stop],
            )
            parts.append(Part(self.observations.isel(time=slice(start, stop)), record, self.origin))
        return parts


def hold_out(
    parts: Sequence[Part], recipe: Recipe, step: np.timedelta64
) -> tuple[list[Part], list[Part]]:
    """Keep the latest events for validation or, if there are few, the latest stretch of time."""
    parts = sorted(parts, key=lambda part: part.times[0])
    if recipe.split_by == "event" or (recipe.split_by == "auto" and len(parts) >= 3):
        if len(parts) < 2:
            raise GustfrontError("a split by event needs two events; use split_by=time")
        count = min(max(round(len(parts) * recipe.validation_fraction), 1), len(parts) - 1)
        return parts[:-count], parts[-count:]
    starts = np.sort(np.concatenate([p.times[p.windows(recipe, step)[:, 0]] for p in parts]))
    cut = starts[-max(round(len(starts) * recipe.validation_fraction), 1)]
    return (
        [kept for part in parts for kept in part.keep(part.times < cut)],
        [kept for part in parts for kept in part.keep(part.times >= cut)],
    )


def by_month(parts: Sequence[Part], share: float) -> tuple[list[Part], list[Part], list[Part]]:
    """Each month's frames in order: training, then `share` for validation and for a test."""
    times = np.sort(np.concatenate([part.times for part in parts]))

    def side_of(part: Part) -> NDArray[np.intp]:
        month = part.times.astype("datetime64[M]")
        first, stop = (np.searchsorted(times, edge) for edge in (month, month + 1))
        place = (np.searchsorted(times, part.times) - first) / (stop - first)
        return np.searchsorted([1 - 2 * share, 1 - share], place, "right")

    training, validation, test = (
        [kept for part in parts for kept in part.keep(side_of(part) == side)] for side in range(3)
    )
    return training, validation, test


def read_split(split: SplitLike) -> dict[str, list[str]]:
    """Lists of event ids (wildcards allowed) and periods ("START/END") by side."""
    given = split if isinstance(split, Mapping) else read_toml(Path(split))
    sides: dict[str, list[str]] = {}
    for key, entries in given.items():
        side = {"training": "train", "validation": "validate"}.get(key.lower(), key.lower())
        if side not in _SIDES:
            raise GustfrontError(f"unknown key {key!r} in the split; {suggest(key, _SIDES)}")
        entries = [entries] if isinstance(entries, str) else entries
        if not isinstance(entries, list | tuple) or not all(isinstance(e, str) for e in entries):
            raise GustfrontError(f"{key} in the split must be a list of quoted ids or periods")
        sides[side] = sides.get(side, []) + [entry.strip() for entry in entries]
    if not sides.get("validate"):
        raise GustfrontError("the split lists nothing under validate")
    return sides


def apply_split(
    parts: Sequence[Part], sides: Mapping[str, Sequence[str]]
) -> tuple[list[Part], list[Part], list[Part]]:
    """Training, validation and test parts. With no `train` list, training takes what is left."""

    def select(entries: Sequence[str]) -> list[Part]:
        masks = [np.zeros(len(part.times), bool) for part in parts]
        for entry in entries:
            matched = [_matches(part, entry) for part in parts]
            if not any(mask.any() for mask in matched):
                ids = [part.record.id for part in parts[:20]]
                raise GustfrontError(
                    f"{entry!r} in the split matches no event; {suggest(entry, ids)}"
                )
            masks = [mask | more for mask, more in zip(masks, matched, strict=True)]
        return [kept for part, mask in zip(parts, masks, strict=True) for kept in part.keep(mask)]

    training = select(sides["train"]) if "train" in sides else list(parts)
    return training, select(sides["validate"]), select(sides.get("test", ()))


def _matches(part: Part, entry: str) -> NDArray[np.bool_]:
    start, slash, end = entry.partition("/")
    if not slash:
        return np.full(len(part.times), fnmatch.fnmatchcase(part.record.id, entry))
    first, last = parse_period(start.strip(), end.strip())
    return (part.times >= first) & (part.times <= last)


def keep_apart(
    parts: Sequence[Part], held_out: Sequence[Part], buffer: np.timedelta64, side: str
) -> list[Part]:
    """Drop every frame that is held out, or within `buffer` of held-out weather."""
    hashes = {h for other in held_out for h in other.record.frame_hashes} - {None}
    periods = [np.array(other.record.period, "datetime64[s]") for other in held_out]
    starts, ends = np.reshape(np.array(periods, "datetime64[s]"), (-1, 2)).T
    kept, dropped = [], 0
    for part in parts:
        times = part.times
        near = [times[[h in hashes for h in part.record.frame_hashes]]]
        for index in np.flatnonzero((starts - buffer <= times[-1]) & (ends + buffer >= times[0])):
            other = held_out[int(index)]
            if other.origin == part.origin or part.record.may_share_weather(other.record):
                near.append(other.times)
        taken = np.unique(np.concatenate(near))
        leaks = np.searchsorted(taken, times - buffer) < np.searchsorted(
            taken, times + buffer, "right"
        )
        kept += part.keep(~leaks)
        dropped += int(leaks.sum())
    if dropped:
        log.info("left out of %s: %d frames that are held out or next to such", side, dropped)
    return kept
