"""The one path from observations to a forecast, for every model and every interface."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

import gustfront
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import ForecastStream
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    checked,
    convert,
    default_target,
    marks_of,
    quantity_of,
    sources_of,
    step_of,
    times_of,
)
from gustfront.core.quantities import MARSHALL_PALMER, get_quantity
from gustfront.core.times import (
    MAX_GAP,
    DurationLike,
    TimeLike,
    Times,
    format_duration,
    format_time,
    infer_step,
    match_times,
    parse_duration,
    parse_time,
)
from gustfront.core.windows import history_indices, read_window, spans
from gustfront.io.atomic import PathLike
from gustfront.io.forecast_files import check_forecast_output, open_forecast, write_forecast
from gustfront.io.regrid import resample
from gustfront.models.adapt import adapt, blank_inputs, companions_for, stand_in
from gustfront.models.dust_baselines import refuse_night
from gustfront.models.protocol import Model, Request
from gustfront.models.registry import ModelLike, default_model, load_model

MAX_LEADS = 720
MAX_MEMBERS = 1000
MAX_UNASKED_BYTES = 2 * 10**9
"""Of probabilities in memory, where no thresholds were given."""
CADENCE_FRAMES = 24
_DEFAULT_LEAD = np.timedelta64(3600, "s")
_FASTEST_WEATHER = 50.0
"""In m/s. It sets how much is read around a box, so that rain can blow in."""


def forecast(
    observations: xr.Dataset | xr.DataArray,
    model: ModelLike | None = None,
    *,
    at: TimeLike | None = None,
    lead: DurationLike | None = None,
    step: DurationLike | None = None,
    quantity: str | None = None,
    bbox: Sequence[float] | None = None,
    thresholds: Sequence[float] | None = None,
    members: int = 0,
    seed: int = 0,
    explain: bool = False,
    zr: tuple[float, float] = MARSHALL_PALMER,
    device: str | None = None,
    out: PathLike | None = None,
) -> xr.Dataset:
    """Forecast from the frames up to `at`, on the input's grid.

    Args:
        model: A name, a run folder or a `Model`. By default, the best shipped one.
        at: The reference time in UTC. By default, the last frame's.
        lead: How far ahead. By default an hour, or as far as the model reaches.
        step: The time between leads. By default the model's step, or else the input's.
        quantity: What to forecast. Reflectivity gives rain rate unless this says otherwise.
        bbox: West, south, east, north in degrees, or in x and y with no georeference.
        thresholds: Levels to give probabilities for, from models that can.
        members: Ensemble size, from models that can. `seed` makes them repeatable.
        explain: Whether to add the parts that the forecast is made of, from models that can.
        zr: a and b of Z = a R^b.
        device: Where a network runs. By default CUDA or MPS if present.
        out: A .nc or .zarr path. The forecast streams there and is returned lazily.
    """
    observations = checked(observations, quantity)
    if out is not None:
        out = Path(out).expanduser()
        check_forecast_output(out, sources_of(observations))
    default = default_model(quantity or default_target(observations))
    loaded = load_model(default if model is None else model, device)
    if not (0 <= members <= MAX_MEMBERS and seed >= 0):
        raise GustfrontError(f"give 0 to {MAX_MEMBERS} members, and a seed of 0 or more")
    if members and not loaded.needs.probabilistic:
        raise GustfrontError(f"{loaded.name} is deterministic and gives no members")
    converted = convert(observations, target_of(observations, [loaded], quantity), zr)
    stream = stream_forecast(
        converted, loaded, at, lead, step, bbox, thresholds, members, seed, explain
    )
    if stream.quantity.name == "aod":
        refuse_night(converted, stream.reference_time)
    # Only now, so that a mistake is reported by itself.
    if "fallback" in stream.attributes:
        log.warning("%s", stream.attributes["fallback"])
    elif model is None:
        log.info("using the model %s", loaded.name)
    if converted is not observations and "zr" in converted.attrs:
        log.info("converting to %s by Z = %g R^%g", stream.quantity.name, *zr)
    if "conversions" in stream.attributes:
        log.warning("%s", stream.attributes["conversions"])
    if thresholds is not None and not loaded.needs.probabilistic:
        log.warning("%s is deterministic and gives no probabilities", loaded.name)
    if out is None:
        if thresholds is None and stream.probability_bytes > MAX_UNASKED_BYTES:
            log.warning(
                "leaving out probabilities, which would take %.1f GB of memory; "
                "give thresholds= or out= to have them",
                stream.probability_bytes / 1e9,
            )
            stream = stream.without_probabilities()
        return stream.collect()
    write_forecast(stream, out)
    return open_forecast(out)


def stream_forecast(
    observations: xr.Dataset,
    model: Model,
    at: TimeLike | None,
    lead: DurationLike | None,
    step: DurationLike | None,
    bbox: Sequence[float] | None = None,
    thresholds: Sequence[float] | None = None,
    members: int = 0,
    seed: int = 0,
    explain: bool = False,
) -> ForecastStream:
    """`forecast` of checked observations of the right quantity, lead by lead and in silence."""
    companions = companions_for(observations, model.needs, model.name)
    times, usual = times_of(observations), step_of(observations)
    last = _reference_index(times, at, usual)
    cadence = _cadence(times, last) or usual
    if cadence is None and model.needs.min_history > 1:
        raise _too_little_history(model, times[last], 1)
    cadence = cadence or (parse_duration(step, "step") if step is not None else None)
    if cadence is None:
        raise GustfrontError("one frame does not tell the time between leads; give --step")
    own_step = model.needs.step or cadence
    lead_times = lead_times_of(model, lead, own_step if step is None else step)
    model, fallback = stand_in(model, observations, cadence, lead_times[-1], members)

    grid = Grid.of(observations)
    if bbox is not None:
        rows, columns = grid.select(bbox)
        observations = _with_surroundings(observations, rows, columns, lead_times[-1])
        grid = grid.crop(rows, columns)
    observations, notes = adapt(observations, cadence, model.needs, model.name)
    cloudy = model.needs.cloudy_history * (quantity_of(observations).name == "aod")
    indices = history_indices(times, last, own_step, max(model.needs.history, cloudy))
    if not spans((times[last] - times[indices]) / own_step, model.needs.min_history):
        raise _too_little_history(model, times[last], len(indices))
    window = read_window(observations, indices, own_step, companions)
    if blank := blank_inputs(window.others, model.needs):
        raise GustfrontError(
            f"{model.name} needs {', '.join(blank)}, and the input has none that is recent at "
            f"{format_time(window.time)}; add later files, or give another --at"
        )

    request = Request(lead_times / own_step, explain=explain)
    if model.needs.probabilistic:
        levels = window.quantity.pick_thresholds(thresholds)
        request = Request(request.leads, levels, members, seed, explain)
    leads = model.predict(window, request)
    if window.grid != grid:
        leads = (answer.map(partial(_on_grid, window.grid, grid)) for answer in leads)
    attributes = {
        "model": model.name,
        "model_version": model.version,
        "source": f"gustfront {gustfront.__version__}",
        **({"fallback": fallback} if fallback else {}),
        **({"conversions": "; ".join(notes)} if notes else {}),
        **({"zr": observations.attrs["zr"]} if "zr" in observations.attrs else {}),
        **marks_of(observations),
    }
    return ForecastStream(
        window.quantity, grid, window.time, lead_times, request.thresholds, leads, attributes
    )


def full_history_start(model: Model, times: Times, last: int, usual: np.timedelta64) -> int | None:
    """The first frame that a forecast from `last` reads; None if it lacks any history it wants."""
    cadence = _cadence(times, last) or usual
    step = model.needs.step or cadence
    indices = history_indices(times, last, step, model.needs.history)
    whole = spans((times[last] - times[indices]) / step, model.needs.history)
    return indices[0] if whole and not step % cadence else None


def _cadence(times: Times, last: int) -> np.timedelta64 | None:
    """From recent times only: a feed's step changes, and the future must not matter."""
    return infer_step(times[max(last - CADENCE_FRAMES, 0) : last + 1])


def target_of(observations: xr.Dataset, models: Iterable[Model], quantity: str | None) -> str:
    """What to forecast: what is asked for, else what the models forecast, else the input's own."""
    wanted = quantity and get_quantity(quantity).name
    for model in models:
        own = model.needs.quantity
        if own and wanted and own != wanted:
            raise GustfrontError(f"{model.name} forecasts {own}, not {wanted}")
        wanted = wanted or own
    return wanted or default_target(observations)


def _reference_index(times: Times, at: TimeLike | None, step: np.timedelta64 | None) -> int:
    if at is None:
        return len(times) - 1
    wanted = parse_time(at, "at")
    index = int(match_times(times, np.array([wanted]), step)[0])
    if index < 0:
        nearest = times[np.argmin(abs(times - wanted))]
        raise GustfrontError(
            f"no frame at {format_time(wanted)}; the nearest is {format_time(nearest)}, "
            f"and the input runs from {format_time(times[0])} to {format_time(times[-1])} UTC"
        )
    return index


def _too_little_history(model: Model, time: np.datetime64, found: int) -> GustfrontError:
    apart = f" {format_duration(model.needs.step)} apart" if model.needs.step else ""
    return GustfrontError(
        f"too little history: {model.name} needs {model.needs.min_history} frames{apart} up to "
        f"{format_time(time)}, with no gap over {MAX_GAP} steps, and the input has {found}"
    )


def lead_times_of(
    model: Model, lead: DurationLike | None, step: DurationLike
) -> NDArray[np.timedelta64]:
    needs, step = model.needs, parse_duration(step, "step")
    each = format_duration(step)
    if needs.step is not None and step % needs.step:
        raise GustfrontError(f"{model.name} steps by {format_duration(needs.step)}, not {each}")
    if lead is None:
        lead = step * max(int(min(_DEFAULT_LEAD, needs.horizon) // step), 1)
    lead = parse_duration(lead, "lead")
    if lead > needs.horizon:
        raise GustfrontError(
            f"{model.name} reaches {format_duration(needs.horizon)} ahead, so it cannot give "
            f"a lead of {format_duration(lead)}"
        )
    if lead % step:
        raise GustfrontError(
            f"the lead {format_duration(lead)} is not a multiple of the {each} step; "
            f"ask for {format_duration(step * (lead // step + 1))}, or give --step"
        )
    if lead // step > MAX_LEADS:
        raise GustfrontError(f"{lead // step} leads are past the limit of {MAX_LEADS}")
    return step * np.arange(1, lead // step + 1)


def _with_surroundings(
    observations: xr.Dataset, rows: slice, columns: slice, lead: np.timedelta64
) -> xr.Dataset:
    reach = _FASTEST_WEATHER * (lead / np.timedelta64(1, "s")) + 100_000
    spacing = Grid.of(observations).spacing or (1000.0, 1000.0)
    y, x = (
        slice(max(inner.start - margin, 0), inner.stop + margin)
        for inner, margin in zip(
            (rows, columns), (math.ceil(reach / m) for m in spacing), strict=True
        )
    )
    return observations.isel(y=y, x=x)


def _on_grid(source: Grid, target: Grid, array: Field) -> Field:
    planes = [resample(plane, source, target) for plane in array.reshape(-1, *source.shape)]
    return np.array(planes, np.float32).reshape(*array.shape[:-2], *target.shape)
