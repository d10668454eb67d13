"""`open` and `open_archive`: files of any format in, lazy observations out."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import xarray as xr

from gustfront.core.archive import Archive
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadKeywords, ReadOptions
from gustfront.core.observations import CONVERSIONS, assemble, convert_as_asked
from gustfront.core.quantities import get_quantity
from gustfront.core.times import MAX_GAP
from gustfront.core.weather import WEATHER
from gustfront.io.joining import join, join_events
from gustfront.io.no_echo import watch_no_echo
from gustfront.io.paths import Inputs, find_files
from gustfront.io.readers.offering import Scan, scan_files
from gustfront.io.scanning import report_skipped, timed_frames
from gustfront.io.selecting import observed_frames


def open(
    inputs: Inputs, *, zr: tuple[float, float] | None = None, **options: Unpack[ReadKeywords]
) -> xr.Dataset:
    """Observations from files, folders, globs or Zarr stores, on one grid.

    Formats are found from content, and frames are decoded only when they are used. `options`
    supply what the files leave out: see `ReadOptions`. Radar is joined to wind, and weather to AOD.
    Asking for a `quantity` converts between reflectivity and rain rate, by Z = a R^b with `zr`.
    """
    given = ReadOptions.of(options)
    scan = scan_files(find_files(inputs), given, one_series=True)
    frames = _frames(scan, given, inputs, observed_frames)
    return open_frames(frames if given.missing else watch_no_echo(frames), given.quantity, zr)


def open_frames(
    frames: Sequence[Frame], quantity: str | None, zr: tuple[float, float] | None
) -> xr.Dataset:
    """`open`, of inputs that are already scanned."""
    if len(events := {frame.event for frame in frames} - {None}) > 1:
        raise GustfrontError(
            f"the input holds {len(events)} separate events",
            "give the files of one event, or use open_archive",
        )
    return convert_as_asked(join(frames), quantity, zr)


def open_archive(
    inputs: Inputs, *, max_gap: int = MAX_GAP, **options: Unpack[ReadKeywords]
) -> Archive:
    """Events, which may differ in grid and step. A gap of over `max_gap` steps ends one.

    Takes the options of `open`.
    """
    if max_gap < 1:
        raise GustfrontError(f"max_gap counts steps and must be 1 or more, not {max_gap}")
    given = ReadOptions.of(options)
    scan = scan_files(find_files(inputs), given)
    if scan.events and not (scan.frames or scan.finishers or given.given - scan.used_options):
        # SEVIR has a million frames, which need not be listed to know its events.
        return Archive((name, partial(_assembled, listed)) for name, listed in scan.events)
    return join_events(_frames(scan, given, inputs, observed_frames), max_gap)


def _assembled(listed: Callable[[], list[Frame]]) -> xr.Dataset:
    return assemble(listed())


def scan_inputs(inputs: Inputs, **options: Unpack[ReadKeywords]) -> list[Frame]:
    """Every observed frame of the inputs and its companions, with a time, from headers alone."""
    given = ReadOptions.of(options)
    scan = scan_files(find_files(inputs), given, one_series=True)
    return _frames(scan, given, inputs, observed_frames)


def scan_all(inputs: Inputs | xr.Dataset, **options: Unpack[ReadKeywords]) -> list[Frame]:
    """As `scan_inputs`, with every field of forecasts and of weather models' output too."""
    given = ReadOptions.of(options)
    if isinstance(inputs, xr.Dataset):
        from gustfront.io.readers.netcdf import scan_held

        return _checked(scan_held(inputs, given), given, set())
    return _frames(scan_files(find_files(inputs), given), given, inputs, list)


def scan_arrival(path: Path, options: ReadOptions) -> list[Frame]:
    """The observed frames of one file of a feed, whose options may be meant for its other files.

    Those that are `modelled` must give way if the feed's other files hold measurements.
    """
    scan = scan_files({path: True}, options)
    frames = timed_frames(scan)
    report_skipped(scan, bool(frames), str(path))
    return observed_frames(frames, quietly=True)


def _frames(
    scan: Scan, given: ReadOptions, inputs: Inputs, select: Callable[[list[Frame]], list[Frame]]
) -> list[Frame]:
    found = timed_frames(scan)
    measured = [frame for frame in found if frame.issued is None and not frame.modelled]
    found += [frame for finish in scan.finishers for frame in finish(measured)]
    where = inputs if isinstance(inputs, str | Path) else ", ".join(map(str, inputs))[:200]  # type: ignore[arg-type]
    report_skipped(scan, bool(found), str(where))
    return _checked(select(found), given, scan.used_options)


def _checked(frames: list[Frame], given: ReadOptions, used: set[str]) -> list[Frame]:
    used = used.union(*{frame.used_options for frame in frames}, ["quantity"])
    given.refuse_unused(used | {"period" for frame in frames if frame.period is not None})
    _check_quantity(given.quantity, {frame.quantity.name for frame in frames})
    return frames


def _check_quantity(asked: str | None, held: set[str]) -> None:
    name = get_quantity(asked).name if asked else None
    if name and held.isdisjoint((name, *CONVERSIONS.get(name, ())[:1])):
        what = ", ".join(sorted(held - WEATHER.keys())) or "only weather fields"
        raise GustfrontError(f"the input holds {what}, which does not give {name}")
