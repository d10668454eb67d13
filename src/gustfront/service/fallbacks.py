"""The chosen model, and the simpler ones that stand in when it cannot forecast."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.observations import times_of
from gustfront.core.quantities import MAX_THRESHOLDS, Quantity
from gustfront.core.times import infer_step
from gustfront.models.forecasting import CADENCE_FRAMES, stream_forecast
from gustfront.models.protocol import Model
from gustfront.models.registry import default_model, load_model
from gustfront.service.config import Config
from gustfront.service.inbox import Unreadable
from gustfront.service.outlooks import levels_of

_USUAL_STEP = np.timedelta64(300, "s")
"""Until a second frame tells the real one."""


class ModelFailed(Exception):
    """One model cannot forecast from these frames. The next may."""


def chain(chosen: Model | None, quantity: Quantity, device: str | None) -> list[Model]:
    """From the best to the simplest. Each stays loaded, with whatever it keeps between calls."""
    best = default_model(quantity.name)
    first = chosen or load_model(best, device)
    names = ["persistence"] if best == "persistence" else ["extrapolation", "persistence"]
    if first.name in names:
        names = names[names.index(first.name) + 1 :]
    return [first, *map(load_model, names)]


def thresholds_for(config: Config, quantity: Quantity) -> Sequence[float]:
    """Those that the sites ask about are added, so that each has its probability."""
    usual = quantity.pick_thresholds(config.thresholds)
    return list(dict.fromkeys([*usual, *levels_of(config.sites, quantity)]))[:MAX_THRESHOLDS]


def attempt(
    observations: xr.Dataset, model: Model, config: Config, thresholds: Sequence[float]
) -> ForecastStream:
    """The lead is cut to what the model reaches in whole steps: the feed's step may change."""
    needs, cadence = model.needs, infer_step(times_of(observations)[-CADENCE_FRAMES - 1 :])
    reach = min(config.lead, needs.horizon)
    step = config.step or needs.step or (cadence if cadence and cadence <= reach else _USUAL_STEP)
    lead = step * max(int(reach // step), 1)
    members = config.members if needs.probabilistic else 0
    try:
        stream = stream_forecast(
            observations, model, None, lead, step, config.bbox, thresholds, members
        )
    except Exception as error:
        raise _failure(model, error) from error
    return replace(stream, leads=_guarded(model, stream.leads))


def _guarded(model: Model, leads: Iterator[Lead]) -> Iterator[Lead]:
    try:
        yield from leads
    except Exception as error:
        raise _failure(model, error) from error


def _failure(model: Model, error: Exception) -> Exception:
    if isinstance(error, Unreadable):
        return Unreadable()
    if isinstance(error, GustfrontError):
        return ModelFailed(cause_of(error))
    log.warning("%s failed: %r", model.name, error)
    return ModelFailed(f"{model.name} failed with {type(error).__name__}")


def cause_of(error: Exception) -> str:
    """Less the mend, which is advice for the command line, and less the folders of files."""
    return re.sub(r"(?<![\w.])/(?:[^/():,;]+/)+", "", str(error).partition("; ")[0])
