"""Keeping track of the frames of a large archive, which is not read whole before training."""

import time
from functools import partial

from gustfront.core.provenance import EventRecord, record_event
from gustfront.models.learned.runs import Manifest
from gustfront.training import distributed
from gustfront.training.data import TrainingData
from gustfront.training.splits import Part

_TIMED_FRAMES = 8


def exclude_copies(data: TrainingData) -> None:
    """Makes training skip the windows that repeat the frames on which it is validated."""
    if data.unread:
        around = partial(data.validation.checksums_around, buffer=data.recipe.buffer)
        scored = data.validation.spread(data.recipe.validation_windows)
        checksums = distributed.map_across(around, scored, "Reading the validation windows")
        data.training.excluded = frozenset().union(*checksums)


def _spacing(data: TrainingData) -> int:
    """A case of `verify` spans the history and a lead, so it cannot fall between two of these."""
    return data.recipe.history + 1


def fingerprint_seconds(data: TrainingData) -> float:
    """About how long `with_fingerprints` will take. Every process gets the same answer."""
    if not data.unread:
        return 0.0
    first = data.training_parts[0]
    frames, started = range(min(len(first.times), _TIMED_FRAMES)), time.monotonic()
    record_event(first.observations, frames)
    each = distributed.sum_across((time.monotonic() - started) / len(frames)) / distributed.size()
    count = sum(len(part.times) for part in (*data.training_parts, *data.validation_parts))
    return float(each) * count / _spacing(data) / distributed.size()


def with_fingerprints(manifest: Manifest, data: TrainingData) -> Manifest:
    """With enough fingerprints for `verify` to recognise the weather that the run has seen."""
    if not data.unread:
        return manifest

    def records(parts: list[Part]) -> list[EventRecord]:
        record = partial(Part.full_record, every=_spacing(data))
        return distributed.map_across(record, parts, "Recording events")

    training, validation = records(data.training_parts), records(data.validation_parts)
    return manifest.model_copy(
        update={"training_events": training, "validation_events": validation}
    )
