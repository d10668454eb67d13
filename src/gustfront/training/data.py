"""Turning an archive into training and validation windows, at one step and resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from gustfront.core.archive import ArchiveLike, as_archive
from gustfront.core.cf.variables import NEAREST_WEATHER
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
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import Quantity, get_quantity
from gustfront.core.times import parse_duration
from gustfront.core.weather import COMPANIONS, RETRIEVAL_QUALITY
from gustfront.core.windows import complete_windows
from gustfront.io.stations.gridding import interpolated
from gustfront.models.learned.runs import read_manifest
from gustfront.models.learned.scaling import Scaling
from gustfront.models.learned.trainable import TrainableModel, needs_of
from gustfront.models.preparation import adapt, companions_for
from gustfront.training.recipes import Recipe
from gustfront.training.splits import Part, Sides, SplitLike, divide, no_window, usable
from gustfront.training.windows import Windows

_SCALING_FRAMES = 256
_CALIBRATION_WINDOWS = 64


@dataclass(frozen=True)
class TrainingData:
    recipe: Recipe
    """The settings that depend on the data are filled in."""
    step: np.timedelta64
    resolution: float | None
    scaling: Scaling
    training: Windows
    validation: Windows
    training_parts: list[Part]
    validation_parts: list[Part]

    @property
    def unread(self) -> bool:
        """Whether the archive was split without reading its frames."""
        return self.training_parts[0].unread

    @property
    def training_events(self) -> list[EventRecord]:
        return [part.record for part in self.training_parts]

    @property
    def validation_events(self) -> list[EventRecord]:
        return [part.record for part in self.validation_parts]

    def untrained_model(self) -> TrainableModel:
        model, windows = self.recipe.network.forecaster(self.recipe, self.scaling), self.training
        model.calibrate(map(windows.history, windows.spread(_CALIBRATION_WINDOWS)))
        return model


def events_of(data: ArchiveLike | None) -> list[xr.Dataset]:
    events = [] if data is None else list(as_archive(data))
    if data is not None and not events:
        raise GustfrontError("the archive has no events")
    return events


def prepare(
    recipe: Recipe, data: ArchiveLike, validate: ArchiveLike | None, split: SplitLike | None
) -> TrainingData:
    events, others = events_of(data), events_of(validate)
    recipe = resolve_recipe(recipe, events, others)
    return prepare_sides(recipe, divide(recipe, events, others, split))


def resolve_recipe(
    recipe: Recipe, events: Sequence[xr.Dataset], others: Sequence[xr.Dataset]
) -> Recipe:
    """Fills in the settings that depend on the data. The recipe must suit `others` too."""
    quantity = get_quantity(recipe.quantity or default_target(events[0]))
    if recipe.wrapper == "breeze" and quantity.hazard != "wind":
        raise GustfrontError(
            f"breeze forecasts wind, not {quantity.name}", "set the recipe key wrapper to residual"
        )
    companions = [
        name
        for name in COMPANIONS.get(quantity.name, ())
        if name != RETRIEVAL_QUALITY and all(source_of(event, name) for event in (*events, *others))
    ]
    nearest = NEAREST_WEATHER in marks_of(events[0])
    if "u10" in companions and nearest != (recipe.weather == "nearest"):
        log.warning(
            "the recipe expects data that were made with ingest --weather %s", recipe.weather
        )
    return recipe.at_step(_common_step(recipe, events)).model_copy(
        update={
            "network": recipe.network.resolve(quantity, companions),
            "quantity": quantity.name,
            "thresholds": quantity.pick_thresholds(recipe.thresholds),
        }
    )


def prepare_sides(
    recipe: Recipe, sides: Sides, previous: TrainingData | None = None
) -> TrainingData:
    """For a recipe from `resolve_recipe`.

    If `previous`, of the same sides, has the same windows, its decoded frames and motion are kept.
    """
    step, quantity = recipe.interval, get_quantity(str(recipe.quantity))
    if previous and _window_settings(previous.recipe) == _window_settings(recipe):
        scaling = _scaling(recipe, quantity, previous.training)
        return replace(previous, recipe=recipe, scaling=scaling)
    training = usable(sides.training, recipe, "the training set")
    validation = usable(sides.validation, recipe, "the validation set")
    resolutions = [Grid.of(part.observations).resolution for part in training]
    resolution = max(filter(None, resolutions), default=None)
    needs = needs_of(recipe, quantity.name, step, resolution)
    notes: dict[str, None] = {}

    def windows_of(side: Sequence[Part], before: Sequence[xr.Dataset] = ()) -> Windows:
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
            fitted.append((observations, part.windows(recipe)))
        return Windows(fitted, recipe, step, needs.station_history, before)

    training_windows = windows_of(training)
    validation_windows = windows_of(validation, training_windows.events)
    for note in notes:
        log.warning("%s", note)
    return TrainingData(
        recipe,
        step,
        resolution,
        _scaling(recipe, quantity, training_windows),
        training_windows,
        validation_windows,
        training,
        validation,
    )


def _window_settings(recipe: Recipe) -> tuple[object, ...]:
    needs = needs_of(recipe, str(recipe.quantity), recipe.interval, None)
    return needs, recipe.stride, recipe.station_fill


def _scaling(recipe: Recipe, quantity: Quantity, windows: Windows) -> Scaling:
    if recipe.start_from is not None:  # its weights mean nothing on another scale
        scaling = read_manifest(Path(recipe.start_from)).scaling
        if scaling.quantity != quantity.name:
            raise GustfrontError(
                f"{recipe.start_from} forecasts {scaling.quantity}, not {quantity.name}"
            )
        return scaling
    if recipe.full_scale is not None:
        return Scaling(quantity.name, 0.0, float(quantity.transform(np.array(recipe.full_scale))))
    frames = map(windows.last_frame, windows.spread(_SCALING_FRAMES))
    return recipe.network.fit_scaling(frames, quantity)


def _common_step(recipe: Recipe, events: Sequence[xr.Dataset]) -> np.timedelta64:
    """The recipe's step, or else the longest among events that hold a window."""
    if recipe.step is not None:
        return parse_duration(recipe.step)
    steps = [
        step
        for event in events
        if (step := step_of(event))
        and len(complete_windows(times_of(event), step, recipe.history, recipe.at_step(step).leads))
    ]
    if not steps:
        raise no_window(recipe, "the input")
    return max(steps)
