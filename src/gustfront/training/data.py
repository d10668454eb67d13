"""From what the user gave to windows on each side of a split, at one step and resolution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from gustfront.core.archive import ArchiveLike, as_archive
from gustfront.core.cf import NEAREST_WEATHER
from gustfront.core.errors import GustfrontError, log
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    convert,
    default_target,
    marks_of,
    source_of,
    step_of,
    times_of,
)
from gustfront.core.progress import track
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import get_quantity
from gustfront.core.times import parse_duration
from gustfront.core.weather import COMPANIONS
from gustfront.core.windows import complete_windows
from gustfront.io.stations.gridding import interpolated
from gustfront.models.adapt import adapt, companions_for
from gustfront.models.forecaster import needs_of
from gustfront.models.scaling import Scaling
from gustfront.training.recipes import Recipe
from gustfront.training.sampling import Windows
from gustfront.training.splits import (
    Part,
    SplitLike,
    apply_split,
    by_month,
    hold_out,
    keep_apart,
    read_split,
)

_SCALING_FRAMES = 256


@dataclass(frozen=True)
class TrainingData:
    recipe: Recipe
    """With what it left to the data filled in."""
    step: np.timedelta64
    resolution: float | None
    scaling: Scaling
    training: Windows
    validation: Windows
    training_events: list[EventRecord]
    validation_events: list[EventRecord]


def prepare(
    recipe: Recipe, data: ArchiveLike, validate: ArchiveLike | None, split: SplitLike | None
) -> TrainingData:
    if validate is not None and split is not None:
        raise GustfrontError("give either --validate or --split, not both")
    sides = None if split is None else read_split(split)
    events = list(as_archive(data))
    others = [] if validate is None else list(as_archive(validate))
    step = _common_step(recipe, events)
    quantity = get_quantity(recipe.quantity or default_target(events[0]))
    companions = [
        name
        for name in COMPANIONS.get(quantity.name, ())
        if all(source_of(event, name) for event in (*events, *others))
    ]
    recipe = recipe.at_step(step).model_copy(
        update={
            "network": recipe.network.suited_to(quantity, companions),
            "quantity": quantity.name,
            "thresholds": quantity.pick_thresholds(recipe.thresholds),
        }
    )

    everything = [*events, *others]
    nearest = NEAREST_WEATHER in marks_of(events[0])
    if "u10" in companions and nearest != (recipe.weather == "nearest"):
        log.warning("the recipe expects the weather of ingest --weather %s", recipe.weather)
    parts = [
        Part.of(event, origin)
        for origin, event in enumerate(track(everything, "Reading events", len(everything)))
    ]
    buffer = step * recipe.buffer
    test: list[Part] = []
    if sides is not None:
        training, validation, test = apply_split(parts, sides)
        validation = keep_apart(validation, test, buffer, "validation")
    elif validate is not None:
        training, validation = parts[: len(events)], parts[len(events) :]
    elif recipe.split_by == "month":
        training, validation, test = by_month(parts, recipe.validation_fraction)
        validation = keep_apart(validation, test, buffer, "validation")
    else:
        training, validation = hold_out(_usable(parts, recipe, step, "the input"), recipe, step)
    training = keep_apart(training, [*validation, *test], buffer, "training")
    training = _usable(training, recipe, step, "the training side of the split")
    validation = _usable(validation, recipe, step, "the validation side of the split")

    resolutions = [Grid.of(part.observations).resolution for part in training]
    resolution = max(filter(None, resolutions), default=None)
    needs = needs_of(recipe, quantity.name, step, resolution)
    notes: dict[str, None] = {}

    def windows_of(side: Sequence[Part]) -> Windows:
        fitted = []
        for part in side:
            observations = convert(part.observations, quantity.name)
            if recipe.station_fill == "linear":
                observations = interpolated(observations)
            companions_for(observations, needs, "the recipe")
            observations, lines = adapt(
                observations, step_of(observations) or step, needs, "the run"
            )
            notes.update(dict.fromkeys(lines))
            fitted.append((observations, part.windows(recipe, step)))
        return Windows(fitted, recipe, step)

    training_windows, validation_windows = windows_of(training), windows_of(validation)
    for note in notes:
        log.warning("%s", note)
    sample = (training_windows.last_frame(i) for i in training_windows.spread(_SCALING_FRAMES))
    if recipe.full_scale is None:
        scaling = recipe.network.fit_scaling(sample, quantity)
    else:
        scaling = Scaling(
            quantity.name, 0.0, float(quantity.transform(np.array(recipe.full_scale)))
        )
    return TrainingData(
        recipe,
        step,
        resolution,
        scaling,
        training_windows,
        validation_windows,
        [part.record for part in training],
        [part.record for part in validation],
    )


def _common_step(recipe: Recipe, events: Sequence[xr.Dataset]) -> np.timedelta64:
    """The recipe's step, or else the longest among events that hold a window."""
    if recipe.step is not None and events:
        return parse_duration(recipe.step)
    steps = [
        step
        for event in events
        if (step := step_of(event))
        and len(complete_windows(times_of(event), step, recipe.history, recipe.at_step(step).leads))
    ]
    if not steps:
        raise _no_window(recipe, "the input")
    return max(steps)


def _usable(parts: Sequence[Part], recipe: Recipe, step: np.timedelta64, where: str) -> list[Part]:
    usable = [part for part in parts if len(part.windows(recipe, step))]
    if not usable:
        raise _no_window(recipe, where)
    if skipped := len(parts) - len(usable):
        log.warning("%s has %d events that hold no whole window; they are left out", where, skipped)
    return usable


def _no_window(recipe: Recipe, where: str) -> GustfrontError:
    apart = f" {recipe.step} apart" if recipe.step else ""
    if recipe.reach and not recipe.step:
        return GustfrontError(
            f"{where} has no {recipe.history} frames in a row that {recipe.reach} more follow; "
            "give more data, or --set reach= shorter"
        )
    return GustfrontError(
        f"{where} has no {recipe.history + recipe.leads} frames in a row{apart} "
        f"({recipe.history} in, {recipe.leads} out); give more data, or --set leads= fewer"
    )
