"""The one fallback chain: the chosen model, then the simpler ones that stand in for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, format_duration
from gustfront.core.workers import ClusterFailed
from gustfront.models.protocol import Model
from gustfront.models.registry import load_model

_PIXEL_TOLERANCE = 1.12
"""A grid sold as 4 km may be in degrees, or on a projection that stretches it."""
_Taken = TypeVar("_Taken")


class InputFailed(Exception):
    """A frame could not be read, so no other model would do better."""


class _ModelFailed(Exception):
    """One model cannot forecast from these frames. The next may."""


def chain_from(model: Model, quantity: Quantity) -> list[Model]:
    """`model`, and then the quantity's shipped models that are simpler than it."""
    names = quantity.models
    simpler = names[names.index(model.name) + 1 :] if model.name in names else names
    return [model, *map(load_model, simpler)]


def outside_range(
    model: Model,
    quantity: Quantity,
    resolution: float | None,
    step: np.timedelta64,
    lead: np.timedelta64,
) -> str | None:
    """Why `model` was not made for this forecast; None if it was."""
    if (valid := model.needs.valid) is None:
        return None
    name, (finest, coarsest) = model.name, valid.pixel_km or (0, np.inf)
    shortest, longest = valid.step_minutes or (0, np.inf)
    if quantity.name not in valid.quantities:
        return f"{name} was made for {' and '.join(valid.quantities)}, not {quantity.name}"
    km = (resolution or 0) / 1000
    if km and not finest / _PIXEL_TOLERANCE <= km <= coarsest * _PIXEL_TOLERANCE:
        return f"{name} takes pixels of {finest:g}-{coarsest:g} km, not {km:.3g}"
    if not shortest <= step / MINUTE <= longest:
        return f"{name} takes steps of {shortest:g}-{longest:g}min, not {format_duration(step)}"
    if valid.reach is not None and lead > valid.reach:
        return f"{name} reaches {format_duration(valid.reach)}, not {format_duration(lead)}"
    return None


def first_in_range(
    model: Model,
    quantity: Quantity,
    resolution: float | None,
    step: np.timedelta64,
    lead: np.timedelta64,
) -> tuple[Model, str | None]:
    """The model itself or, outside its range, the one that stands in and the reason."""
    reason = outside_range(model, quantity, resolution, step, lead)
    if reason is None:
        return model, None
    others = chain_from(model, quantity)[1:]
    return next(m for m in others if not outside_range(m, quantity, resolution, step, lead)), reason


def first_that_works(
    models: Sequence[Model],
    start: Callable[[Model], ForecastStream],
    take: Callable[[ForecastStream], _Taken],
    reasons: Sequence[str] = (),
) -> _Taken:
    """`take` each model's forecast until one comes out whole, for a service that must not stop.

    A stand-in's forecast carries `reasons`, and why the models before it failed, as `fallback`.
    """
    told = list(reasons)
    for model in models:
        try:
            stream = _guarded(model, start)
            own = [stream.attributes["fallback"]] if "fallback" in stream.attributes else []
            if own or model is not models[0]:
                why = "; ".join(dict.fromkeys([*told, *own]))
                stream = replace(stream, attributes={**stream.attributes, "fallback": why})
            return take(stream)
        except _ModelFailed as error:
            told.append(str(error))
    raise GustfrontError(told[-1])


def _guarded(model: Model, start: Callable[[Model], ForecastStream]) -> ForecastStream:
    """Only the model's own failures count, not those of whoever takes its leads."""

    def leads() -> Iterator[Lead]:
        try:
            yield from stream.leads
        except Exception as error:
            raise _failure(model, error) from error

    try:
        stream = start(model)
    except Exception as error:
        raise _failure(model, error) from error
    return replace(stream, leads=leads())


def _failure(model: Model, error: Exception) -> Exception:
    if isinstance(error, InputFailed):
        return InputFailed()
    if isinstance(error, ClusterFailed):  # which is no fault of the model
        return ClusterFailed(*error.args)
    if isinstance(error, GustfrontError):
        return _ModelFailed(error.public_cause)
    log.warning("%s failed: %r", model.name, error)
    return _ModelFailed(f"{model.name} failed with {type(error).__name__}")
