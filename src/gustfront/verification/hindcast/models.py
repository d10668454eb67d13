"""The models of a hindcast: loading them, their common leads, and running one for a case."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import ForecastStream, Lead
from gustfront.core.guidance import GuidanceRun
from gustfront.core.readings import STATION
from gustfront.core.roles import ForecastInputs
from gustfront.core.times import DurationLike, format_duration, parse_duration
from gustfront.models.baselines import Persistence
from gustfront.models.feed.monitor import monitor_of
from gustfront.models.protocol import Model
from gustfront.models.registry import ModelLike, load_model
from gustfront.models.stream import ForecastOptions, stream_forecast
from gustfront.models.timing import lead_times_of
from gustfront.verification.plan import LeadTimes


@dataclass(frozen=True)
class Forecaster:
    """A model with all that it is given beside the observations."""

    model: Model
    options: ForecastOptions
    guidance: tuple[GuidanceRun, ...]
    gauges: xr.Dataset | None
    stations: xr.Dataset | None = None

    def __call__(
        self,
        observations: xr.Dataset,
        time: np.datetime64,
        lead_times: LeadTimes,
        thresholds: tuple[float, ...],
    ) -> Iterator[Lead]:
        return self.stream(observations, time, lead_times, thresholds).leads

    def stream(
        self,
        observations: xr.Dataset,
        time: np.datetime64,
        lead_times: LeadTimes,
        thresholds: tuple[float, ...],
    ) -> ForecastStream:
        options = replace(
            self.options,
            at=time,
            lead=lead_times[-1],
            step=lead_times[0],
            thresholds=thresholds,
            explain=self.model.needs.explains,  # for the physics of the dust diagnostics
        )
        inputs = ForecastInputs(observations, self.gauges, self.guidance)
        if self.model.needs.station_history is not None and self.stations is not None:
            # The event carries the readings to score against, which the model must not see.
            gridded = observations.drop_dims(STATION, errors="ignore")
            inputs = ForecastInputs(gridded, self.stations or self.gauges, self.guidance)
        return stream_forecast(inputs, self.model, options, monitor_of(observations))


def load_models(given: Sequence[ModelLike], device: str | None) -> dict[str, Model]:
    """Persistence first, each model once, and runs of one name told apart by their paths."""
    unique: dict[tuple[str, str], tuple[ModelLike, Model]] = {}
    baseline = Persistence()
    for source in (baseline, *given):
        model = load_model(source, device)
        unique.setdefault((model.name, model.version), (source, model))
    uses = Counter(name for name, _ in unique)
    loaded = {}
    for (name, version), (source, model) in unique.items():
        is_path = isinstance(source, str | os.PathLike)
        longer = os.fspath(source) if is_path else f"{name} {version}"  # type: ignore[arg-type]
        loaded[name if uses[name] == 1 or model is baseline else longer] = model
    return loaded


def any_on_mps(models: Iterable[Model]) -> bool:
    """Whether some weights are on Apple's GPU, where PyTorch crashes if threads share it."""
    weights = (array for model in models for array in model.needs.weights())
    return any(str(getattr(array, "device", "")).startswith("mps") for array in weights)


def common_lead_times(
    models: Iterable[Model],
    steps: Sequence[np.timedelta64],
    lead: DurationLike | None,
    step: DurationLike | None,
) -> LeadTimes:
    """Leads that every model gives, and that meet the frames of events with these `steps`."""
    if not steps:
        raise GustfrontError("no case to verify: no event has more than one frame")
    models = list(models)
    own = [model.needs.step for model in models if model.needs.step is not None]
    common = np.timedelta64(
        np.lcm.reduce(np.array([*steps, *own], "timedelta64[s]").astype(int)), "s"
    )
    step = common if step is None else parse_duration(step, "step")
    if step % common:
        raise GustfrontError(
            f"the step must be a multiple of {format_duration(common)}, to fall on the frames"
        )
    return min((lead_times_of(model, lead, step) for model in models), key=len)
