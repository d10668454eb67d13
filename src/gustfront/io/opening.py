"""`open` and `open_archive`: files of any format in, lazy observations out."""

from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import xarray as xr

from gustfront.core.archive import Archive
from gustfront.core.errors import GustfrontError, NotObservations, log, suggest
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.observations import convert, space_evenly
from gustfront.core.progress import track
from gustfront.core.quantities import MARSHALL_PALMER
from gustfront.core.times import MAX_GAP
from gustfront.io.joining import join, join_events
from gustfront.io.paths import Inputs, find_files, looks_like_data, time_in_name
from gustfront.io.readers import scan

_FORMATS = "CF NetCDF, Zarr, KNMI HDF5, ODIM, MRMS GRIB2 or GeoTIFF"


def open(
    inputs: Inputs, *, zr: tuple[float, float] = MARSHALL_PALMER, **options: Any
) -> xr.Dataset:
    """Observations from files, folders, globs or Zarr stores, on one grid.

    Formats are found from content, and frames are decoded only when they are used. `options`
    supply what the files leave out: `variable`, `quantity`, `unit`, `period`, `first_time`,
    `interval`, `time_format` and `crs`. Asking for a `quantity` converts between reflectivity
    and rain rate, by Z = a R^b with `zr`.
    """
    return open_with_frames(inputs, zr=zr, **options)[0]


def open_with_frames(
    inputs: Inputs, *, zr: tuple[float, float] = MARSHALL_PALMER, **options: Any
) -> tuple[xr.Dataset, list[Frame]]:
    """`open`, and the frames behind it, which say what file each time came from."""
    frames = scan_inputs(inputs, **options)
    observations, quantity = join(frames), options.get("quantity")
    return (convert(observations, quantity, zr) if quantity else observations), frames


def open_archive(inputs: Inputs, *, max_gap: int = MAX_GAP, **options: Any) -> Archive:
    """Events, which may differ in grid and step. A gap of over `max_gap` steps ends one.

    Takes the options of `open`.
    """
    if max_gap < 1:
        raise GustfrontError(f"max_gap counts steps and must be 1 or more, not {max_gap}")
    return join_events(scan_inputs(inputs, **options), max_gap)


def scan_inputs(inputs: Inputs, **given: Any) -> list[Frame]:
    """Every frame of the inputs, with a time, from headers alone."""
    known = [field.name for field in fields(ReadOptions)]
    for name in given.keys() - known:
        raise GustfrontError(f"unknown option {name!r}; {suggest(name, known)}")
    options = ReadOptions(**given)
    files = find_files(inputs)
    frames: list[Frame] = []
    passed_over = []
    for path in track(files, "Scanning", len(files)):
        try:
            frames += _scan_file(path, options)
        except NotObservations:
            # A shell glob names its strays outright too, so only a lone file must be data.
            if files[path] and len(files) == 1:
                raise
            passed_over.append(path.name)
    names = ", ".join(passed_over[:3]) + (", ..." if len(passed_over) > 3 else "")
    if not frames:
        where = inputs if isinstance(inputs, str | Path) else ", ".join(map(str, inputs))[:200]  # type: ignore[arg-type]
        only = f" (only {names})" if names else ""
        raise GustfrontError(f"{where}: no observations{only}; gustfront reads {_FORMATS}")
    if passed_over:
        log.info("passed over, as not observations: %s", names)
    return _with_times(frames, options)


def _scan_file(path: Path, options: ReadOptions) -> list[Frame]:
    frames = scan(path, options)
    if frames is not None:
        return frames
    if not looks_like_data(path):
        raise NotObservations(f"{path}: is not {_FORMATS}")
    if path.suffix.lower() == ".gz" and path.stat().st_size > 20:
        raise GustfrontError(f"{path}: only GRIB2 is read gzipped; unpack it first")
    raise GustfrontError(
        f"{path}: is truncated, damaged or not {_FORMATS} ({path.stat().st_size} bytes); "
        "fetch it again or remove it"
    )


def _with_times(frames: list[Frame], options: ReadOptions) -> list[Frame]:
    if options.first_time is not None:
        return space_evenly(frames, options.first_time, options.interval)
    per_source = Counter((frame.source, frame.quantity.name) for frame in frames)
    frames = [
        replace(frame, time=time_in_name(Path(frame.source), options.time_format))
        if (frame.time is None or options.time_format)
        and per_source[frame.source, frame.quantity.name] == 1
        else frame
        for frame in frames
    ]
    untimed = [frame for frame in frames if frame.time is None]
    if len(untimed) == len(frames) and options.interval is not None:
        return space_evenly(frames, None, options.interval)
    if untimed:
        raise GustfrontError(
            f"{untimed[0].source}: states no time; give --first-time and --interval, "
            "or --time-format to read it from the file's name"
        )
    return frames
