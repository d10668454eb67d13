"""`open_guidance`: files or datasets of forecasts in, runs out."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.guidance import GuidanceRun
from gustfront.core.times import MINUTE, DurationLike, parse_duration
from gustfront.io.atomic import PathLike
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.forecasts.reading import StoredForecast, read_header
from gustfront.io.guidance.series import fields_of
from gustfront.io.opening import scan_all
from gustfront.io.paths import find_files, looks_like_data
from gustfront.io.readers import first_bytes
from gustfront.io.readers.netcdf import is_nowcast
from gustfront.io.readers.netcdf_headers import open_header
from gustfront.io.readers.registry import NETCDF, ZARR

_Source = PathLike | xr.Dataset | xr.DataArray | GuidanceRun
GuidanceLike = _Source | Iterable[_Source]

_NOWCAST = "nowcast"
"""The mark of frames from one of our forecast files, or from one of pysteps'."""
_NOWCAST_STEP, _NOWCAST_REACH = 10 * MINUTE, 180 * MINUTE
_GLOBAL_METRES = 8000.0
_DELAYS = {"nowcast": 5 * MINUTE, "regional": 60 * MINUTE, "global": 240 * MINUTE}


def open_guidance(
    inputs: GuidanceLike, *, delay: DurationLike | None = None, **options: Any
) -> tuple[GuidanceRun, ...]:
    """The runs of weather models or nowcasts in files, folders or datasets, oldest first.

    Only headers are read. `options` supply what the files leave out, as those of `open` do.

    Args:
        delay: How long after its start a run arrives. By default 5 minutes for a nowcast, 1 hour
            for a model with pixels under 8 km and 4 hours for a coarser one, or less if its
            files were written sooner.
    """
    single = isinstance(inputs, str | os.PathLike | xr.Dataset | xr.DataArray | GuidanceRun)
    given: list[Any] = [inputs] if single else list(inputs)  # type: ignore[arg-type]
    runs = [each for each in given if isinstance(each, GuidanceRun)]
    if runs and (delay is not None or options):
        raise GustfrontError(
            "the guidance is already open, so its options cannot change",
            "give them to open_guidance",
        )
    sources = [each for each in given if not isinstance(each, GuidanceRun)]
    if not sources:
        return tuple(runs)
    if not any(isinstance(s, xr.Dataset | xr.DataArray) or find_files(s) for s in sources):
        log.warning("the guidance is not used: %s is empty", ", ".join(map(str, sources)))
        return tuple(runs)
    frames = scan_guidance(sources, **options)
    if not frames:
        names = ", ".join(str(s) if isinstance(s, str | Path) else "the dataset" for s in sources)
        raise GustfrontError(
            f"{names[:200]}: holds no guidance, since no field states when its forecast started",
            "give files or datasets with valid times and a forecast_reference_time",
        )
    return tuple(sorted([*runs, *runs_of(frames, delay)], key=lambda run: run.issued))


def scan_guidance(sources: Sequence[Any], **options: Any) -> list[Frame]:
    """The frames that belong to a forecast. Observations among the sources are left out."""
    frames: list[Frame] = []
    paths = []
    for source in sources:
        if isinstance(source, xr.DataArray):
            source = source.to_dataset(name=source.name or "values")
        if not isinstance(source, xr.Dataset):
            paths.append(source)
        elif is_nowcast(source):
            frames += _frames_of_nowcast(read_header(source))
        else:
            frames += scan_all(source, **options)
    files = find_files(paths)
    nowcasts = [path for path in files if _holds_nowcast(path)]
    frames += [frame for path in nowcasts for frame in _frames_of_nowcast(read_header(path))]
    if paths and not nowcasts:
        frames += scan_all(paths, **options)
    elif others := [path for path in files if path not in nowcasts and looks_like_data(path)]:
        frames += scan_all(others, **options)
    forecasts = [frame for frame in frames if frame.issued is not None and frame.time is not None]
    if forecasts and (skipped := len(frames) - len(forecasts)):
        log.info("skipped %d fields among the guidance that are not forecasts", skipped)
    return forecasts


def runs_of(frames: Iterable[Frame], delay: DurationLike | None = None) -> list[GuidanceRun]:
    """Frames with one time of issue and one grid make a run, however many files they are in."""
    grouped: dict[tuple[np.datetime64, Grid], list[Frame]] = defaultdict(list)
    for frame in frames:
        assert frame.issued is not None
        grouped[frame.issued.astype("datetime64[s]"), frame.grid].append(frame)
    runs = []
    for (issued, grid), own in grouped.items():
        sources = tuple(dict.fromkeys(frame.source for frame in own if frame.source))
        if delay is not None:
            arrived = issued + _parse_delay(delay)
        else:
            usual = issued + _usual_delay(own, issued, grid)
            written = _last_written(sources)
            arrived = written if written is not None and issued <= written < usual else usual
        runs.append(GuidanceRun(fields_of(own, issued, grid), grid, issued, arrived, sources))
    return runs


def _parse_delay(delay: DurationLike) -> np.timedelta64:
    at_once = not delay or str(delay).strip().lower() in ("0", "0s", "0min", "0h")
    return 0 * MINUTE if at_once else parse_duration(delay, "the delay of the guidance")


def _usual_delay(frames: Sequence[Frame], issued: np.datetime64, grid: Grid) -> np.timedelta64:
    leads = np.unique([0 * MINUTE, *(frame.time - issued for frame in frames)])
    dense = len(leads) > 1 and np.diff(leads).min() <= _NOWCAST_STEP
    if _NOWCAST in frames[0].marks or (dense and leads[-1] <= _NOWCAST_REACH):
        return _DELAYS["nowcast"]
    return _DELAYS["global" if (grid.resolution or 0) >= _GLOBAL_METRES else "regional"]


def _last_written(sources: Sequence[str]) -> np.datetime64 | None:
    try:
        return max(np.datetime64(int(Path(name).stat().st_mtime), "s") for name in sources)
    except (OSError, ValueError):  # not files
        return None


def _holds_nowcast(path: Path) -> bool:
    if not first_bytes(path).startswith((*NETCDF, ZARR)):
        return False
    try:
        with name_file_in_errors(path), open_header(path) as data:
            return is_nowcast(data)
    except GustfrontError:  # it is HDF5 of another kind, or its reader reports the damage
        return False


def _frames_of_nowcast(stored: StoredForecast) -> list[Frame]:
    source = str(stored.origin) if isinstance(stored.origin, Path) else ""
    return [
        Frame(
            stored.reference_time + lead,
            stored.grid,
            stored.quantity,
            partial(_read_lead, stored, lead),
            source,
            frozenset({_NOWCAST}),
            issued=stored.reference_time,
        )
        for lead in stored.lead_times
    ]


def _read_lead(stored: StoredForecast, lead: np.timedelta64) -> Field:
    return next(stored.leads(np.array([lead]), ())).field
