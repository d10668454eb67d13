"""Making observations suit a model, or saying why they cannot."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, source_of
from gustfront.core.times import format_duration
from gustfront.io.regrid import regrid
from gustfront.models.classical import Extrapolation
from gustfront.models.drift_shipped import ShippedDrift
from gustfront.models.protocol import Model, Needs

_RESOLUTION_TOLERANCE = 1.4
"""Pixels within this factor of a model's own are used as they are."""


def companions_for(observations: xr.Dataset, needs: Needs, name: str) -> list[str]:
    """The companions that a model is to be shown."""
    if missing := [each for each in needs.inputs if not source_of(observations, each)]:
        what = ", ".join("radar" if each == "reflectivity" else each for each in missing)
        raise GustfrontError(
            f"{name} needs {what} beside {quantity_of(observations).name}, and the input has "
            "none; add those files, or use a model that does without"
        )
    return [each for each in (*needs.inputs, *needs.optional) if source_of(observations, each)]


def blank_inputs(frames: Mapping[str, Sequence[Field]], needs: Needs) -> list[str]:
    """The needed companions whose newest frame holds no observation."""
    return [name for name in needs.inputs if np.isnan(frames[name][-1]).all()]


def stand_in(
    model: Model, observations: xr.Dataset, step: np.timedelta64, lead: np.timedelta64, members: int
) -> tuple[Model, str | None]:
    """The model itself or, outside the range that it was trained for, another and the reason."""
    if not isinstance(model, ShippedDrift):
        return model, None
    quantity, resolution = quantity_of(observations).name, Grid.of(observations).resolution
    reason = model.outside_range(quantity, resolution, step, lead)
    if reason is None:
        return model, None
    if members:
        raise GustfrontError(
            f"{reason}, and extrapolation gives no members; leave them out, or train drift on this"
        )
    return Extrapolation(), f"{reason}: using extrapolation, which gives no probabilities"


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
                f"{name} needs frames {own} apart, but the input's step is {given}; "
                "train at that step, or use extrapolation"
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
                f"{name} needs pixels of about {own} or finer, but the input's are {given}; "
                "train at that resolution, or use extrapolation"
            )
        if factor > _RESOLUTION_TOLERANCE:
            # A whole number of pixels, where that is near enough, keeps edges sharp.
            factor = round(factor) if abs(round(factor) / factor - 1) < 0.15 else factor
            observations = regrid(
                observations, grid.with_pixels(grid.dy * factor, grid.dx * factor)
            )
            notes.append(f"{name} works at {own}: averaging the {given} pixels")
    return observations, notes
