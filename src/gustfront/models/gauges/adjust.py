"""`adjust`: the best analysis of the rain that fell, from radar and gauges together."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, lazy_frames
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import ReadKeywords
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    checked,
    convert_as_asked,
    make_observations,
    sources_of,
    step_of,
    times_of,
)
from gustfront.core.times import (
    HOUR,
    DurationLike,
    Times,
    format_duration,
    format_time,
    parse_duration,
)
from gustfront.core.windows import read_frame
from gustfront.io.atomic import PathLike, refuse_to_overwrite
from gustfront.io.opening import open as open_observations
from gustfront.io.stations.rainfall import COMPLETE, PeriodUnknown, mean_rates, usual_period
from gustfront.io.writers import write_observations
from gustfront.models.gauges.analysis import fit
from gustfront.models.gauges.opening import (
    GaugesLike,
    gauges_for,
    naming_gauge_options,
    open_gauges,
)
from gustfront.models.gauges.totals import Period, compare, frames_in

_LARGEST_FACTOR = 5.0
"""Rain beyond this multiple of the radar's is spread evenly over the period."""
_EPOCH = np.datetime64(0, "s")


def adjust(
    observations: xr.Dataset | xr.DataArray,
    gauges: GaugesLike,
    *,
    period: DurationLike | None = None,
    zr: tuple[float, float] | None = None,
    gauge_unit: str | None = None,
    gauge_period: DurationLike | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    columns: str | Mapping[str, str] | None = None,
    out: PathLike | None = None,
) -> xr.Dataset:
    """Radar rain rates, corrected by gauges, with the same grid and times. It works lazily.

    The frames of each period add up to that period's analysis. A frame therefore depends on
    readings that came after it: to forecast or verify, give `gauges` to those calls instead.

    Args:
        gauges: Tables, NetCDF files, or a dataset from `open_stations`.
        period: Over how long radar and gauges are compared. By default an hour, or the gauges'
            own period if that is longer. Gauges with a single time are taken to cover it.
        zr: a and b of Z = a R^b, for a radar that gives reflectivity.
        gauge_unit: With `gauge_period`, `timezone`, `date_order` and `columns`: what the gauges'
            files leave out, as for `open_stations`.
        out: A .nc path to write the frames to.
    """
    observations = convert_as_asked(checked(observations, "rain_rate"), "rain_rate", zr)
    options = ReadKeywords(
        unit=gauge_unit, timezone=timezone, date_order=date_order, columns=columns
    )
    with naming_gauge_options():
        try:
            gauges = open_gauges(gauges, **(options | {"period": gauge_period}))
        except PeriodUnknown:
            if period is None:
                raise
            gauges = open_gauges(gauges, **(options | {"period": period}))
    gauges_for(observations, gauges)
    sources = [*sources_of(observations), *sources_of(gauges)]
    if out is not None:
        out = Path(out).expanduser()
        if out.suffix.lower() != ".nc":
            raise GustfrontError(f"cannot write {out}", "give --out a name that ends in .nc")
        refuse_to_overwrite(out, sources)
    step = step_of(observations) or usual_period(gauges)
    periods = periods_of(observations, gauges, step, period)
    _report_coverage(observations, gauges, periods, step)
    analyses = _Analyses(observations, gauges, step)
    frames = [
        partial(analyses.frame, *each) for each in zip(times_of(observations), periods, strict=True)
    ]
    grid, attributes = Grid.of(observations), dict(observations.attrs)
    attributes["gauge_adjustment"] = f"totals over {format_duration(periods[0].length)}"
    variables = {"rain_rate": lazy_frames(frames, grid.shape)}
    adjusted = make_observations(variables, times_of(observations), grid, attributes)
    adjusted.encoding["sources"] = sources
    if out is None:
        return adjusted
    write_observations(adjusted, out)
    return open_observations(out)


def periods_of(
    observations: xr.Dataset, gauges: xr.Dataset, step: np.timedelta64, period: DurationLike | None
) -> list[Period]:
    """The period of each frame. They end on the clock of the gauges or the radar, the coarser."""
    times, own = times_of(observations), usual_period(gauges)
    unit = own if own >= step else step
    length = max(int(HOUR / unit), 1) * unit if period is None else parse_duration(period, "period")
    if length < unit:
        raise GustfrontError(
            f"the {'gauges report' if own >= step else 'radar reports'} every "
            f"{format_duration(unit)}, which is longer than the period",
            f"give --period='{format_duration(unit)}' or a multiple",
        )
    reports = gauges["rain_rate"].count("station").values
    phase = _phase(times_of(gauges), reports, unit) if own >= step else _phase(times, None, unit)
    return [Period(end, length) for end in times + (phase - times) % length]


def _phase(times: Times, weights: np.ndarray | None, unit: np.timedelta64) -> np.datetime64:
    offsets = ((times - _EPOCH) % unit).astype("timedelta64[s]").astype(int)
    return _EPOCH + np.timedelta64(int(np.bincount(offsets, weights).argmax()), "s")


def _report_coverage(
    observations: xr.Dataset, gauges: xr.Dataset, periods: list[Period], step: np.timedelta64
) -> None:
    ends, counts = np.unique([each.end for each in periods], return_counts=True)
    length = periods[0].length
    whole = ends[counts >= COMPLETE * (length // step)]
    covered = sum(not np.isnan(mean_rates(gauges, end, length)).all() for end in whole)
    if not covered:
        spans = (
            " to ".join(map(format_time, times_of(d)[[0, -1]])) for d in (observations, gauges)
        )
        raise GustfrontError(
            f"no period of {format_duration(length)} is covered by both the radar ({next(spans)}) "
            f"and the gauges ({next(spans)})",
            "check --timezone, or give a shorter --period",
        )
    if covered < len(ends):
        log.warning(
            "%d of %d periods stay as the radar gave them, because frames or readings are missing",
            len(ends) - covered,
            len(ends),
        )


class _Analyses:
    """The frames of one period share its analysis, so the last two are kept."""

    def __init__(self, observations: xr.Dataset, gauges: xr.Dataset, step: np.timedelta64) -> None:
        self._inputs = observations, gauges, step
        self._kept: dict[Period, tuple[xr.Dataset, tuple[Field, Field] | None]] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._inputs

    def frame(self, time: np.datetime64, period: Period) -> Field:
        with self._lock:
            if period not in self._kept:
                frames = frames_in(self._inputs[0], period)
                self._kept = dict(list(self._kept.items())[-1:])
                self._kept[period] = frames, self._change(frames, period)
            frames, change = self._kept[period]
        frame = read_frame(frames, int(np.searchsorted(times_of(frames), time)))
        return frame if change is None else frame * change[0] + change[1]

    def _change(self, frames: xr.Dataset, period: Period) -> tuple[Field, Field] | None:
        """What multiplies each frame, and the rate that is then added to it."""
        _, gauges, step = self._inputs
        compared = compare(frames, gauges, period, step)
        if compared is None or (fitted := fit(compared[1])) is None:
            return None
        if fitted.faults:
            log.info("left out %d faulty gauges at %s", fitted.faults, format_time(period.end))
        total, mm = compared[0].terms["total"], fitted.analysis(compared[0])
        factor = np.divide(mm, total, out=np.ones_like(mm), where=total > 0).clip(
            0, _LARGEST_FACTOR
        )
        return factor, np.nan_to_num(mm - factor * total).clip(0) / np.float32(period.hours)
