"""Splitting events into training, validation and test, with no frame on two sides."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.episodes import episodes
from gustfront.core.errors import GustfrontError, log, suggest
from gustfront.core.observations import times_of
from gustfront.core.provenance import EventRecord, record_event
from gustfront.core.times import Times, format_time, parse_period
from gustfront.core.windows import complete_windows
from gustfront.io.atomic import PathLike
from gustfront.io.settings import read_toml
from gustfront.training import distributed
from gustfront.training.recipes import Recipe
from gustfront.verification.intervals import MIN_EVENTS

SplitLike = PathLike | Mapping[str, Sequence[str]]
SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validate", "validation", "val", "valid"), "validate"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TEST_SHARE, _MOST_HELD_OUT = 0.2, 2 / 3
_FRAMES_READ_FIRST, _PROBES = 512, 16


@dataclass(frozen=True)
class Part:
    """An event, or those of its frames that fall on one side of a split."""

    observations: xr.Dataset
    record: EventRecord
    origin: int
    """Tells the parts of one event from those of another, even with nominal times."""
    unread: bool = False
    """Whether its fingerprints wait until training is over. The record then has one at most."""
    _records: dict[int, EventRecord] = field(default_factory=dict, compare=False)

    def full_record(self, every: int) -> EventRecord:
        """With a fingerprint of at least every so many frames."""
        if self.unread and every not in self._records:
            known = [index for index, h in enumerate(self.record.frame_hashes) if h]
            frames = {*known, *range(0, len(self.times), every)}
            self._records[every] = record_event(self.observations, sorted(frames))
        return self._records.get(every, self.record)

    @cached_property
    def times(self) -> Times:
        return times_of(self.observations)

    def windows(self, recipe: Recipe) -> NDArray[np.intp]:
        every = complete_windows(self.times, recipe.interval, recipe.history, recipe.leads)
        return every[:: recipe.stride]

    def keep(self, wanted: NDArray[np.bool_]) -> list["Part"]:
        """A part for each run of wanted frames, so that no period claims a frame it lacks."""
        if wanted.all():
            return [self]
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)
        times, parts = self.times, []
        for start, stop in edges:
            record = replace(
                self.record,
                period=(format_time(times[start]), format_time(times[stop - 1])),
                frame_hashes=self.record.frame_hashes[start:stop],
            )
            observations = self.observations.isel(time=slice(start, stop))
            parts.append(Part(observations, record, self.origin, self.unread))
        return parts


@dataclass(frozen=True)
class Sides:
    training: list[Part]
    validation: list[Part]
    test: list[Part]


def divide(
    recipe: Recipe,
    events: Sequence[xr.Dataset],
    validate: Sequence[xr.Dataset],
    split: SplitLike | None,
    test: Sequence[xr.Dataset] | None = None,
    read_all: bool = False,
) -> Sides:
    """A side that nothing names is cut from `events`. With `test` None, no test is needed.

    A large archive is split without reading its frames, unless `read_all` is true. Copies of
    held-out frames are then left for `exclude_copies` and for `verify` to find.
    """
    listed = {} if split is None else read_split(split)
    if validate and "validate" in listed:
        raise GustfrontError(
            "the validation data are given twice",
            "give either --validate or a split that lists validate",
        )
    parts = _parts_of([*events, *validate, *(test or ())], read_all)
    first, second = len(events), len(events) + len(validate)
    own, buffer = parts[:first], recipe.interval * recipe.buffer

    training = _select(own, listed["train"]) if "train" in listed else own
    validation = parts[first:second] or _select(own, listed.get("validate", ()))
    testing = _select(own, listed.get("test", ()))
    if recipe.split_by == "month" and not (validation or testing):
        training, validation, testing = by_month(training, recipe.validation_fraction)
    elif test is not None and not (test or testing):
        training = keep_apart(training, validation, buffer, "training")
        training, testing = _hold_out(training, recipe, _TEST_SHARE, MIN_EVENTS)
    barred = [*testing, *parts[second:]]
    if not validation:
        training = keep_apart(training, barred, buffer, "training")
        training, validation = _hold_out(training, recipe, recipe.validation_fraction)
    validation = keep_apart(validation, barred, buffer, "validation")
    training = keep_apart(training, [*validation, *barred], buffer, "training")
    return Sides(training, validation, parts[second:] or testing)


def _parts_of(events: Sequence[xr.Dataset], read_all: bool) -> list[Part]:
    unread = not read_all and sum(event.sizes["time"] for event in events) > _FRAMES_READ_FIRST
    # A few fingerprints tell a run that resumes whether the data are still the same.
    probed = range(0, len(events), -(-len(events) // _PROBES))

    def record(origin: int) -> EventRecord:
        middle = [events[origin].sizes["time"] // 2] * (origin in probed)
        return record_event(events[origin], middle if unread else None)

    records = distributed.map_across(record, range(len(events)), "Reading events")
    return [Part(events[n], each, n, unread) for n, each in enumerate(records)]


def usable(parts: Sequence[Part], recipe: Recipe, where: str) -> list[Part]:
    kept = [part for part in parts if len(part.windows(recipe))]
    if not kept:
        raise no_window(recipe, where)
    if skipped := len(parts) - len(kept):
        log.warning(
            "%s has %d events that are too short for one sample, so they are left out",
            where,
            skipped,
        )
    return kept


def no_window(recipe: Recipe, where: str) -> GustfrontError:
    apart = f" {recipe.step} apart" if recipe.step else ""
    if recipe.reach and not recipe.step:
        return GustfrontError(
            f"{where} has no {recipe.history} frames in a row with {recipe.reach} after them",
            "give more data, or shorten the recipe key reach",
        )
    return GustfrontError(
        f"{where} has no {recipe.history + recipe.leads} frames in a row{apart} "
        f"({recipe.history} in, {recipe.leads} out)",
        "give more data, or lower the recipe key leads",
    )


def _hold_out(
    parts: Sequence[Part], recipe: Recipe, share: float, wish: int = 1
) -> tuple[list[Part], list[Part]]:
    """The latest episodes or, if there are few, the latest stretch of time, go second.

    They number `wish` or more, if that leaves most for the first side.
    """
    parts = sorted(usable(parts, recipe, "the input"), key=lambda part: part.times[0])
    numbers, by_event = episodes([part.record for part in parts]), recipe.split_by == "event"
    if by_event and not numbers.any():
        if len(parts) < 2:
            raise GustfrontError(
                "a split by event needs at least two events",
                "set the recipe key split_by to time",
            )
        log.warning("all the events belong to one episode, so the sets share their weather")
        numbers = np.arange(len(parts))
    total = int(numbers.max()) + 1
    if by_event or (recipe.split_by != "time" and total >= 3):
        least = max(min(wish, 2 * total // 5), 1)
        held = numbers >= total - min(max(round(total * share), least), total - 1)
        sizes = [len(part.windows(recipe)) for part in parts]
        # One long episode at the end may hold nearly all there is to learn from.
        if by_event or np.average(held, weights=sizes) <= max(_MOST_HELD_OUT, held.mean()):
            return list(compress(parts, ~held)), list(compress(parts, held))
    starts = np.sort(np.concatenate([p.times[p.windows(recipe)[:, 0]] for p in parts]))
    cut = starts[-max(round(len(starts) * share), 1)]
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
    """Lists of event ids (wildcards allowed), days and periods ("START/END") by side."""
    given: Any = split if isinstance(split, Mapping) else read_toml(Path(split).expanduser())
    if list(given) == ["split"] and isinstance(given["split"], Mapping):  # as in an experiment
        given = given["split"]
    sides: dict[str, list[str]] = {}
    for key, entries in given.items():
        if (side := SIDES.get(key.strip().lower())) is None:
            known = set(SIDES.values())
            raise GustfrontError(f"unknown key {key!r} in the split", suggest(key, known))
        entries = entries if isinstance(entries, list | tuple) else [entries]
        if not all(isinstance(entry, str | date) or type(entry) is int for entry in entries):
            raise GustfrontError(f"{key} in the split must be a list of quoted ids or periods")
        if entries:
            sides[side] = sides.get(side, []) + [str(entry).strip() for entry in entries]
    if not sides.keys() - {"train"}:
        raise GustfrontError("the split lists nothing under validate or test")
    return sides


def covers(split: SplitLike, events: Sequence[xr.Dataset]) -> bool:
    """Whether each of a split's periods holds some frames, and others are left for training."""
    times = np.concatenate([times_of(event) for event in events])
    periods = [_period(entry) for entries in read_split(split).values() for entry in entries]
    within = np.array([(times >= start) & (times <= end) for start, end in filter(None, periods)])
    return bool(within.any(axis=1).all() and not within.any(axis=0).all())


def _select(parts: Sequence[Part], entries: Sequence[str]) -> list[Part]:
    ids = [part.record.id for part in parts]
    places = defaultdict(list)
    for place, name in enumerate(ids):
        places[name].append(place)
    masks = [np.zeros(len(part.times), bool) for part in parts]
    for entry in entries:
        named = [entry] if entry in places else [i for i in ids if fnmatch.fnmatchcase(i, entry)]
        for place in (place for name in named for place in places[name]):
            masks[place][:] = True
        found = bool(named)
        if not named and (period := _period(entry)):
            for mask, part in zip(masks, parts, strict=True):
                within = (part.times >= period[0]) & (part.times <= period[1])
                mask |= within
                found |= bool(within.any())
            first, last = min(p.times[0] for p in parts), max(p.times[-1] for p in parts)
            hint = f"the input runs from {format_time(first)} to {format_time(last)}"
        elif not named:
            hint = suggest(entry, ids)[:200]
        if not found:
            raise GustfrontError(f"{entry!r} in the split matches no event", hint)
    return [kept for part, mask in zip(parts, masks, strict=True) for kept in part.keep(mask)]


def _period(entry: str) -> tuple[np.datetime64, np.datetime64] | None:
    """Of one day, or of "START/END", in which either may be left out."""
    start, slash, end = (text.strip() for text in entry.partition("/"))
    if slash:
        return parse_period(start or None, end or None)
    return parse_period(entry, entry) if re.fullmatch(r"\d{4}-\d\d?-\d\d?", entry) else None


def keep_apart(
    parts: Sequence[Part], held_out: Sequence[Part], buffer: np.timedelta64, side: str
) -> list[Part]:
    """Drop every frame that is held out, or within `buffer` of held-out weather."""
    if not held_out:
        return list(parts)
    hashes = {h for other in held_out for h in other.record.frame_hashes} - {None}
    periods = [np.array(other.record.period, "datetime64[s]") for other in held_out]
    starts, ends = np.transpose(periods)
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
        log.info(
            "%d frames are left out of %s, because they are in or near held-out data",
            dropped,
            side,
        )
    return kept
