"""The one preparation stage: from inputs by role to the window that a model is shown.

`forecast`, `verify` and `serve` all pass through it, so what is verified is what is served.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.guidance import known_at
from gustfront.core.observations import quantity_of, source_of, times_of
from gustfront.core.roles import ForecastInputs
from gustfront.core.station_records import with_station_history
from gustfront.core.tiles import Region, is_national, widened
from gustfront.core.times import MAX_GAP, Times, format_duration, format_time, infer_step
from gustfront.core.windows import Window, history_indices, read_window, spans
from gustfront.io.regrid import regrid
from gustfront.models.feed.history import sound_frames
from gustfront.models.feed.monitor import FeedMonitor
from gustfront.models.feed.screening import Screened, screen
from gustfront.models.gauges.correction import correct_window
from gustfront.models.guided_weather import supplied_weather, with_guided_weather
from gustfront.models.protocol import Model, Needs

CADENCE_FRAMES = 24
_RESOLUTION_TOLERANCE = 1.4
"""Pixels within this factor of a model's own are used as they are."""
_FASTEST_WEATHER = 50.0
"""In m/s. It sets how much is read around a region, so that rain can blow in."""


@dataclass(frozen=True)
class Prepared:
    window: Window
    conversions: list[str]
    """A line for each thing that was done to the input."""
    screened: Screened
    """The feed's faults: the attributes that name them, and what they leave unknown."""
    gauges: str | None = None
    """How gauges corrected the frames, or why they did not."""


def prepare(
    inputs: ForecastInputs,
    model: Model,
    last: int,
    cadence: np.timedelta64,
    monitor: FeedMonitor | None = None,
) -> Prepared:
    """The window that ends at frame `last`. It holds nothing that was unknown at that time."""
    needs, times = model.needs, times_of(inputs.observed)
    supplied = supplied_weather(inputs.guidance, times[last], needs)
    companions = companions_for(inputs.observed, needs, model.name, supplied)
    observations, conversions = adapt(inputs.observed, cadence, needs, model.name)
    step = needs.step or cadence
    indices = history_indices(times, last, step, needs.history_for(quantity_of(observations), step))
    if not spans((times[last] - times[indices]) / step, needs.min_history):
        raise too_little_history(model, times[last], len(indices))
    window = read_window(observations, indices, step, companions)
    # Before any step that changes values, which would hide that frames repeat.
    screened = screen(observations, indices, window, needs, monitor)
    window = screened.window
    guidance = known_at(inputs.guidance, window.time, needs.guidance)
    window = with_guided_weather(replace(window, guidance=guidance), needs)
    if blank := blank_inputs({name: each[-1] for name, each in window.others.items()}, needs):
        raise GustfrontError(
            f"{model.name} needs {', '.join(blank)}, and the input has none that is recent at "
            f"{format_time(window.time)}",
            "add later files, or give another --at",
        )
    corrected = None
    if inputs.stations is not None and window.quantity.accumulates:
        window, corrected = correct_window(window, observations, inputs.stations)
    if needs.station_history is not None:
        window = with_station_history(window, observations, inputs.stations, needs.station_history)
    if guidance and needs.guidance_history is not None:
        since = window.time - needs.guidance_history
        window = replace(window, earlier=sound_frames(observations, since, window.time, monitor))
    return Prepared(window, conversions, screened, corrected)


def cadence_at(times: Times, last: int) -> np.timedelta64 | None:
    """From recent times only: a feed's step changes, and the future must not matter."""
    return infer_step(times[max(last - CADENCE_FRAMES, 0) : last + 1])


def full_history_start(model: Model, times: Times, last: int, usual: np.timedelta64) -> int | None:
    """The first frame that a forecast from `last` reads; None if it lacks any history it wants."""
    cadence = cadence_at(times, last) or usual
    step = model.needs.step or cadence
    indices = history_indices(times, last, step, model.needs.history)
    whole = spans((times[last] - times[indices]) / step, model.needs.history)
    if model.needs.guidance_history is not None:
        since = times[last] - model.needs.guidance_history
        indices[0] = min(indices[0], int(np.searchsorted(times, since)))
    return indices[0] if whole and not step % cadence else None


def too_little_history(model: Model, time: np.datetime64, found: int) -> GustfrontError:
    apart = f" {format_duration(model.needs.step)} apart" if model.needs.step else ""
    return GustfrontError(
        f"too little history: {model.name} needs {model.needs.min_history} frames{apart} up to "
        f"{format_time(time)}, with no gap over {MAX_GAP} steps, and the input has {found}",
        "add earlier files, or forecast from a later time",
    )


def with_surroundings(
    observations: xr.Dataset, region: Region, margin: float, lead: np.timedelta64
) -> xr.Dataset:
    """The rows and columns of `region`, and all around them that its forecast depends on.

    A national grid is kept whole, since the surroundings would be most of it. The region then has
    exactly the values of the whole forecast.
    """
    grid = Grid.of(observations)
    if is_national(grid.shape):
        return observations
    reach = _FASTEST_WEATHER * (lead / np.timedelta64(1, "s")) + margin
    y, x = widened(region, [reach / side for side in grid.spacing or (1000, 1000)], grid.shape)
    return observations.isel(y=y, x=x)


def companions_for(
    observations: xr.Dataset, needs: Needs, name: str, supplied: Sequence[str] = ()
) -> list[str]:
    """The companions that a model is to be shown, besides those `supplied` by guidance."""
    present = [each for each in companions_of(needs) if source_of(observations, each)]
    if missing := _lacking([*present, *supplied], needs):
        what = ", ".join("radar" if each == "reflectivity" else each for each in missing)
        raise GustfrontError(
            f"{name} needs {what} beside {quantity_of(observations).name}, and the input has none",
            "add those files, or use a model that does without",
        )
    return present


def companions_of(needs: Needs) -> list[str]:
    return [*needs.inputs, *(each for group in needs.one_of for each in group), *needs.optional]


def blank_inputs(
    newest: Mapping[str, Field], needs: Needs, supplied: Sequence[str] = ()
) -> list[str]:
    """What a model needs, and the companions' newest frames hold no observation of."""
    present = [name for name, frame in newest.items() if not np.isnan(frame).all()]
    return _lacking([*present, *supplied], needs)


def _lacking(present: Sequence[str], needs: Needs) -> list[str]:
    missing = [name for name in needs.inputs if name not in present]
    if needs.one_of and not any(set(group) <= set(present) for group in needs.one_of):
        missing.append(", or ".join(" and ".join(group) for group in needs.one_of))
    return missing


def adapt(
    observations: xr.Dataset, step: np.timedelta64, needs: Needs, name: str
) -> tuple[xr.Dataset, list[str]]:
    """Observations at the model's resolution, and a line for each conversion.

    Frames are not thinned here: windows are picked at the model's step.
    """
    notes = []
    if needs.step is not None and needs.step != step:
        own, given = format_duration(needs.step), format_duration(step)
        if needs.step % step:
            raise GustfrontError(
                f"{name} needs frames {own} apart, but the input's step is {given}",
                "train at that step, or use extrapolation",
            )
        notes.append(
            f"{name} steps by {own}: using one in {needs.step // step} of the {given} frames"
        )
    grid = Grid.of(observations)
    if needs.resolution is not None and grid.resolution is not None:
        factor = needs.resolution / grid.resolution
        own, given = (f"{metres / 1000:.3g} km" for metres in (needs.resolution, grid.resolution))
        if factor < 1 / _RESOLUTION_TOLERANCE:
            raise GustfrontError(
                f"{name} needs pixels of about {own} or finer, but the input's are {given}",
                "train at that resolution, or use extrapolation",
            )
        if factor > _RESOLUTION_TOLERANCE:
            # A whole number of pixels, where that is near enough, keeps edges sharp.
            factor = round(factor) if abs(round(factor) / factor - 1) < 0.15 else factor
            observations = regrid(
                observations, grid.with_pixels(grid.dy * factor, grid.dx * factor)
            )
            notes.append(f"{name} works at {own}: averaging the {given} pixels")
    return observations, notes
