"""`forecast`: check what a user asks for, say what is done, and collect or write the result."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError, log
from gustfront.core.forecasts import ForecastStream
from gustfront.core.observations import (
    checked,
    convert,
    default_target,
    quantity_of,
    sources_of,
    times_of,
    zr_of,
)
from gustfront.core.quantities import get_quantity
from gustfront.core.roles import ForecastInputs
from gustfront.core.times import (
    DurationLike,
    TimeLike,
    format_time,
    parse_time,
)
from gustfront.core.windows import read_frame
from gustfront.io.atomic import PathLike
from gustfront.io.forecasts.files import check_forecast_output, open_forecast, write_forecast
from gustfront.io.guidance.opening import GuidanceLike
from gustfront.models.gauges.opening import GaugesLike, gauges_for
from gustfront.models.guided import guidance_for
from gustfront.models.protocol import Model
from gustfront.models.registry import ModelLike, default_model, load_model, refuse_unused_device
from gustfront.models.stream import ForecastOptions, stream_forecast

MAX_MEMBERS = 1000
MAX_UNASKED_BYTES = 2 * 10**9
"""Of probabilities in memory, where no thresholds were given."""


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
    totals: DurationLike | None = None,
    amounts: Sequence[float] | None = None,
    gauges: GaugesLike | None = None,
    guidance: GuidanceLike | None = None,
    guidance_delay: DurationLike | None = None,
    zr: tuple[float, float] | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
) -> xr.Dataset:
    """Forecast from the frames up to `at`, on the input's grid.

    Args:
        model: A name, a run folder or a `Model`. By default, the best shipped one.
        at: In UTC. The forecast starts from the latest frame up to then; by default the last.
        lead: How far ahead. By default an hour, or as far as the model reaches.
        step: The time between leads. By default the model's step, or else the input's.
        quantity: What to forecast. Reflectivity gives rain rate unless this says otherwise.
        bbox: West, south, east, north in degrees, or in x and y with no georeference.
        thresholds: Levels to give probabilities for, from models that can.
        members: Ensemble size, from models that can. `seed` makes them repeatable.
        explain: Whether to add the parts that the forecast is made of, from models that can.
        totals: The length of the periods to give rain totals for, such as "1h".
        amounts: The totals in mm to give probabilities for. By default 1, 2, 5, 10, 20 and 50.
        gauges: Rain gauges to correct the radar with: files, or a dataset from `open_stations`.
        guidance: Runs of a weather model or of a nowcast: files, folders or datasets.
        guidance_delay: How long after its start a run arrives. See `open_guidance`.
        zr: a and b of Z = a R^b. By default 200 and 1.6.
        device: Where a network runs. By default CUDA or MPS if present.
        scheduler: The address of a Dask scheduler, whose workers then draw the grid's tiles.
        out: A .nc or .zarr path. The forecast streams there and is returned lazily.
    """
    observations = checked(observations, quantity)
    if out is not None:
        out = Path(out).expanduser()
        check_forecast_output(out, sources_of(observations))
    options = ForecastOptions(
        at,
        lead,
        step,
        bbox,
        thresholds,
        members,
        seed,
        explain,
        totals,
        amounts,
        scheduler=scheduler,
    )
    stream, inputs = start_forecast(
        observations,
        model,
        options,
        quantity=quantity,
        gauges=gauges,
        guidance=guidance,
        guidance_delay=guidance_delay,
        zr=zr,
        device=device,
    )
    if out is not None and inputs.stations is not None:
        check_forecast_output(out, sources_of(inputs.stations))
    if out is not None and inputs.guidance:
        check_forecast_output(out, [source for run in inputs.guidance for source in run.sources])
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


def start_forecast(
    observations: xr.Dataset,
    model: ModelLike | None,
    options: ForecastOptions,
    *,
    quantity: str | None,
    guidance: GuidanceLike | None,
    guidance_delay: DurationLike | None,
    zr: tuple[float, float] | None,
    device: str | None,
    gauges: GaugesLike | None = None,
) -> tuple[ForecastStream, ForecastInputs]:
    """Check what a user asks for, say what is done, and give the leads and what they come from."""
    default = default_model(quantity or default_target(observations))
    refuse_unused_device([model], device)
    loaded = load_model(default if model is None else model, device)
    check_ensemble(options.members, options.seed)
    refuse_unused(loaded, options)
    converted = convert(observations, target_of(observations, [loaded], quantity), zr)
    runs = guidance_for([loaded], guidance, guidance_delay)
    inputs = ForecastInputs(converted, gauges_for(converted, gauges), runs)
    stream = stream_forecast(inputs, loaded, options)
    if options.thresholds is not None and not stream.thresholds:
        raise GustfrontError(stream.attributes["fallback"], "leave out --thresholds")
    if options.amounts is not None and not (stream.totals and stream.totals.has_distribution):
        cause = stream.attributes.get("fallback", f"{loaded.name} gives no members")
        raise GustfrontError(cause, "leave out --amounts")
    if zr is not None and "zr" not in converted.attrs:
        raise GustfrontError("nothing is converted between dBZ and mm/h", "leave out --zr")
    if zr is not None and tuple(zr) != zr_of(converted):
        raise GustfrontError(
            "the input was already converted by another relation", "give --zr once"
        )
    if stream.quantity.daytime_only:
        _refuse_night(converted, stream.reference_time)
    # Only now, so that a mistake is reported by itself.
    if options.at is not None and parse_time(options.at, "at") != stream.reference_time:
        log.info("starting from the frame at %s UTC", format_time(stream.reference_time))
    if "fallback" in stream.attributes:
        log.warning("%s", stream.attributes["fallback"])
    elif model is None:
        log.info("using the model %s", loaded.name)
    if converted is not observations and "zr" in converted.attrs:
        log.info("converting to %s by Z = %g R^%g", stream.quantity.name, *zr_of(converted))
    if "guidance" in stream.attributes:
        log.info("guidance: %s", stream.attributes["guidance"])
    for key in ("conversions", "gauges", "feed_fault", "guidance_warning"):
        if key in stream.attributes:
            log.warning("%s", stream.attributes[key])
    return stream, inputs


def check_ensemble(members: int, seed: int) -> None:
    if not (0 <= members <= MAX_MEMBERS and seed >= 0):
        raise GustfrontError(f"give 0 to {MAX_MEMBERS} members, and a seed of 0 or more")


def refuse_unused(model: Model, options: ForecastOptions) -> None:
    """An option is used or refused."""
    if options.members and not model.needs.probabilistic:
        raise GustfrontError(f"{model.name} is deterministic and gives no members")
    if options.thresholds is not None and not model.needs.probabilistic:
        raise GustfrontError(
            f"{model.name} is deterministic and gives no probabilities", "leave out --thresholds"
        )
    if options.explain and not model.needs.explains:
        raise GustfrontError(f"{model.name} has no parts to explain", "leave out --explain")
    if options.scheduler is not None and not model.needs.tiled:
        raise GustfrontError(f"{model.name} does not work in tiles", "leave out --scheduler")
    if options.amounts is not None and options.totals is None:
        raise GustfrontError("the amounts have no period", "give --totals too")
    if options.amounts is not None and not model.needs.probabilistic:
        raise GustfrontError(
            f"{model.name} is deterministic and gives no probabilities", "leave out --amounts"
        )
    if options.seed and not (options.members or (options.totals and model.needs.probabilistic)):
        raise GustfrontError("a seed only changes members", "give --members too")


def _refuse_night(observations: xr.Dataset, time: np.datetime64) -> None:
    """Of a forecast that was asked for outright. In a hindcast, an unknown one will do."""
    quantity = quantity_of(observations)
    recent = np.flatnonzero(times_of(observations) <= time)[::-1][: quantity.gap_history]
    if all(np.isnan(read_frame(observations, index)).all() for index in recent):
        raise GustfrontError(
            f"nothing was retrieved up to {format_time(time)} UTC: it is all night or cloud",
            "give a daytime --at",
        )


def target_of(observations: xr.Dataset, models: Iterable[Model], quantity: str | None) -> str:
    """What to forecast: what is asked for, else what the models forecast, else the input's own."""
    wanted = quantity and get_quantity(quantity).name
    for model in models:
        own = model.needs.quantity
        if own and wanted and own != wanted:
            raise GustfrontError(f"{model.name} forecasts {own}, not {wanted}")
        wanted = wanted or own
    return wanted or default_target(observations)
