"""The chosen model, and the simpler ones that stand in when it cannot forecast."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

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
from gustfront.service.outlooks import rules_of

_USUAL_STEP = np.timedelta64(300, "s")
"""Until a second frame tells the real one."""
_Taken = TypeVar("_Taken")


class _ModelFailed(Exception):
    """One model cannot forecast from these frames. The next may."""


class Chain:
    """From the best model to the simplest. Each stays loaded, with what it keeps between calls."""

    def __init__(self, chosen: Model | None, quantity: Quantity, config: Config) -> None:
        best = default_model(quantity.name)
        self.first, self._config = chosen or load_model(best, config.device), config
        names = ["persistence"] if best == "persistence" else ["extrapolation", "persistence"]
        if self.first.name in names:
            names = names[names.index(self.first.name) + 1 :]
        self._models = [self.first, *map(load_model, names)]
        self._thresholds = _thresholds_for(config, quantity)

    @property
    def settings(self) -> str:
        """All but the observations that a forecast depends on."""
        config, model = self._config, self.first
        asked = config.lead, config.step, config.bbox, config.members, sorted(self._thresholds)
        return repr((model.name, model.version, asked))

    def run(
        self,
        observations: xr.Dataset,
        take: Callable[[ForecastStream], _Taken],
        lack: str | None = None,
    ) -> _Taken:
        """`take` each model's forecast until one comes out whole. `lack` is the input's own."""
        reasons: list[str | None] = [lack]
        for model in self._models:
            try:
                stream = self._attempt(observations, model)
                if model is not self.first or "fallback" in stream.attributes:
                    told = filter(None, [*reasons, stream.attributes.get("fallback")])
                    attributes = {**stream.attributes, "fallback": "; ".join(dict.fromkeys(told))}
                    stream = replace(stream, attributes=attributes)
                return take(stream)
            except _ModelFailed as error:
                reasons.append(str(error))
        raise GustfrontError(reasons[-1])

    def _attempt(self, observations: xr.Dataset, model: Model) -> ForecastStream:
        """The lead is cut to what the model reaches in whole steps: the feed's step may change."""
        config, needs = self._config, model.needs
        cadence = infer_step(times_of(observations)[-CADENCE_FRAMES - 1 :])
        reach = min(config.lead, needs.horizon)
        step = (
            config.step or needs.step or (cadence if cadence and cadence <= reach else _USUAL_STEP)
        )
        lead = step * max(int(reach // step), 1)
        members = config.members if needs.probabilistic else 0
        try:
            stream = stream_forecast(
                observations, model, None, lead, step, config.bbox, self._thresholds, members
            )
        except Exception as error:
            raise _failure(model, error) from error
        return replace(stream, leads=_guarded(model, stream.leads))


def _thresholds_for(config: Config, quantity: Quantity) -> list[float]:
    """Those that the sites ask about are added, so that each has its probability."""
    rules = [rule for _, rule, _ in rules_of(config.sites, quantity) if rule.period is None]
    needed = {rule.level_of(quantity) for rule in rules if rule.probability is not None}
    if len(needed) > MAX_THRESHOLDS:
        raise GustfrontError(
            f"the sites ask for the probabilities of {len(needed)} different thresholds, "
            f"past the limit of {MAX_THRESHOLDS}; round them"
        )
    others = *quantity.pick_thresholds(config.thresholds), *(r.level_of(quantity) for r in rules)
    return list(dict.fromkeys([*needed, *others]))[:MAX_THRESHOLDS]


def _guarded(model: Model, leads: Iterator[Lead]) -> Iterator[Lead]:
    try:
        yield from leads
    except Exception as error:
        raise _failure(model, error) from error


def _failure(model: Model, error: Exception) -> Exception:
    if isinstance(error, Unreadable):
        return Unreadable()
    if isinstance(error, GustfrontError):
        return _ModelFailed(cause_of(error))
    log.warning("%s failed: %r", model.name, error)
    return _ModelFailed(f"{model.name} failed with {type(error).__name__}")


def cause_of(error: Exception) -> str:
    """Less the mend, which is advice for the command line, and less the folders of files."""
    return re.sub(r"(?<![\w.])/(?:[^/():,;]+/)+", "", str(error).partition("; ")[0])
