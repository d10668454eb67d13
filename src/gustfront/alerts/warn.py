"""`warn`: the service's warnings, from one forecast."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gustfront.alerts import freshness
from gustfront.alerts.assessment import Assessment, unassessed
from gustfront.alerts.chances.thresholds import check_thresholds
from gustfront.alerts.evaluate import assess
from gustfront.alerts.exports import into_tiffs, series_csv, tiff_names
from gustfront.alerts.lifecycle import holds_live_warnings
from gustfront.alerts.publish import ObservedFrame, Publisher, observed_rain
from gustfront.alerts.records import save_text, to_datetime64
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.sampling.stored import stream_of
from gustfront.alerts.settings import WarningSettings, load_settings
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import longest_total
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log, notify
from gustfront.core.forecasts import Extra, ForecastStream, Lead
from gustfront.core.observations import checked, convert, on_forecast_grid, times_of
from gustfront.core.times import DurationLike, Times, format_time, parse_duration
from gustfront.core.windows import read_frame
from gustfront.io.atomic import PathLike, exclusive, refuse_to_overwrite
from gustfront.io.paths import is_zarr
from gustfront.models.feed.history import sound_frames
from gustfront.models.feed.screening import FAULT


def warn(
    forecast: PathLike | xr.Dataset,
    sites: PathLike,
    *,
    observed: xr.Dataset | None = None,
    threshold: float | str | None = None,
    out: PathLike | None = None,
    webhook: str | None = None,
    stale_after: DurationLike | None = None,
    replay: bool = False,
) -> pd.DataFrame:
    """A row for each rule at each site: its status, expected start, peak and probability.

    `stale` is true if the forecast is not current. Every status is then `unknown`, unless
    `replay` is true too: the statuses are then those of the forecast's own time.

    Args:
        forecast: A file or dataset, from gustfront or from another program.
        sites: A table, GeoJSON, shapefile, GeoPackage or TOML. It can be the service's config.
        observed: The observed rain. Rules with a total need it.
        threshold: For the sites that have no rule of their own.
        out: A folder for `series.csv`, GeoTIFFs, `warnings.geojson` and the log. Later forecasts
            into the same folder update and clear its warnings.
        webhook: An address to post each of the log's events to. It needs `out`.
        stale_after: The age at which a forecast is stale. By default 4 steps, and 20min at least.
        replay: Treat the forecast as past weather. One that is over a day old always is, unless
            `out` holds live warnings.
    """
    settings = load_settings(sites, threshold, webhook)
    if not settings.sites:
        raise GustfrontError(f"{sites} lists no sites", "write each under its own [[sites]]")
    if webhook is not None and out is None:
        raise GustfrontError("a webhook needs a folder for the log of its events", "give --out")
    if replay and stale_after is not None:
        raise GustfrontError("a replay has no age limit", "leave out --stale-after")
    origin = forecast if isinstance(forecast, xr.Dataset) else Path(forecast).expanduser()
    if isinstance(origin, Path) and origin.is_dir() and not is_zarr(origin):
        raise GustfrontError(
            f"{origin} is a folder, not a forecast", "make one with `gustfront forecast`"
        )
    stream, folder = stream_of(origin), None if out is None else Path(out).expanduser()
    check_thresholds(settings.sites, stream)
    reach = longest_total(rule for site in settings.sites for rule in site.rules)
    times, past = _past(observed, stream, reach)
    if stream.reference_time in times:
        stream = replace(stream, leads=_with_present(stream.leads, past(stream.reference_time)))
    if folder is not None:
        _check(folder, stream, [sites, *([origin] if isinstance(origin, Path) else [])])
    if stale_after is not None:
        limit = parse_duration(stale_after, "stale_after")
        settings = settings.model_copy(update={"stale_after": limit})
    now, why_not = _timing(stream, settings, folder, replay)
    if fault := stream.attributes.get(FAULT):
        log.warning("%s", fault)
    if observed is None and reach:
        notify(
            "a total includes the rain that has already fallen, which was not given",
            "give its files with --observed",
        )

    if folder is not None:
        with exclusive(folder / "service"):
            publisher = Publisher(settings, folder, replay=now is None)
            rows = _publish(publisher, stream, times, past, now, why_not)
    elif why_not:
        rows = unassessed(settings.sites, stream.quantity, why_not)
    else:
        sampler = SiteSampler(
            stream, settings.sites, SitePixels(settings.sites, stream.grid), draw=False
        )
        deque(sampler.stream.leads, maxlen=0)
        rows = assess(sampler, observed_rain(sampler, times, past, {}), now)
    table = pd.DataFrame([row.model_dump() for row in rows])
    return table.assign(stale=now is None or why_not is not None, replay=now is None)


def _timing(
    stream: ForecastStream, settings: WarningSettings, folder: Path | None, replay: bool
) -> tuple[np.datetime64 | None, str | None]:
    """The time now, which is None in a replay, and why the forecast is not current."""
    now, made = freshness.current_time(), stream.reference_time
    live = folder is not None and holds_live_warnings(folder)
    if replay and live:
        raise GustfrontError(f"{folder} holds live warnings", "name another folder for a replay")
    seconds = stream.attributes.get("input_step_seconds")
    step = np.timedelta64(int(seconds), "s") if seconds else stream.lead_times[0]
    usual = freshness.usual_stale_after(step, stream.lead_times[-1], stream.attributes)
    limit = settings.stale_after or usual
    if replay or (not live and now - made > max(freshness.REPLAY_AFTER, limit)):
        log.warning(
            "the forecast from %s UTC is not current, so these are the warnings of that time",
            format_time(made),
        )
        return None, None
    if why_not := freshness.why_not_current(made, now, limit):
        hint = "if the files are named in local time, forecast with --timezone"
        notify(
            why_not, hint if made > now else f"{hint}, and to look at past weather give --replay"
        )
    return now, why_not


def _past(
    observed: xr.Dataset | None, stream: ForecastStream, reach: np.timedelta64
) -> tuple[Times, ObservedFrame]:
    """The frames of the last `reach` before the forecast."""
    times: Times = np.array([], "datetime64[s]")
    if observed is not None:
        observed = convert(checked(observed), stream.quantity.name, stream.attributes["zr"])
        observed = sound_frames(observed, stream.reference_time - reach, stream.reference_time)
        observed, times = on_forecast_grid(observed, stream.grid), times_of(observed)

    def past(time: np.datetime64) -> Field:
        assert observed is not None
        return read_frame(observed, int(np.searchsorted(times, time)))

    return times, past


def _with_present(leads: Iterator[Lead], frame: Field) -> Iterator[Lead]:
    """For a forecast that does not hold the present itself."""
    return (replace(lead, extras={"present": Extra(frame, ""), **lead.extras}) for lead in leads)


def _check(folder: Path, stream: ForecastStream, inputs: list[PathLike]) -> None:
    if (folder / "state" / "service.json").exists():
        raise GustfrontError(f"{folder} is the output folder of a service", "name another folder")
    for name in (
        "series.csv",
        "warnings.geojson",
        "warnings.jsonl",
        "warnings.atom",
        *tiff_names(stream),
    ):
        refuse_to_overwrite(folder / name, inputs)
        if (folder / name).exists() and not (folder / "state" / "warnings.json").exists():
            raise GustfrontError(
                f"{folder / name} exists, and `warn` did not write it", "name another folder"
            )


def _publish(
    publisher: Publisher,
    stream: ForecastStream,
    times: Times,
    past: ObservedFrame,
    now: np.datetime64 | None,
    why_not: str | None,
) -> list[Assessment]:
    folder, last = publisher.folder, publisher.warnings.state.time
    if last is not None and to_datetime64(last) > stream.reference_time:
        raise GustfrontError(
            f"{folder} holds the warnings of a later forecast, from "
            f"{format_time(to_datetime64(last))} UTC",
            "name another folder",
        )
    publisher.warnings.save()  # this marks the folder as ours before any file is in it
    sampler = publisher.sample(into_tiffs(stream, folder))
    deque(sampler.stream.leads, maxlen=0)
    if why_not:
        publisher.mark_unknown(stream.quantity, why_not)
    else:
        publisher.publish(sampler, times, past, now)
    save_text(series_csv(sampler), folder / "series.csv")
    if publisher.webhook is not None:
        try:
            publisher.webhook.deliver()
        except GustfrontError as error:
            raise GustfrontError(error.cause, "the next run sends the unsent events") from None
    return list(publisher.statuses(stream.quantity, why_not))
