"""Rain gauges as users give them, checked against the radar that they are to correct."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.frames import ReadKeywords
from gustfront.core.grid import Grid
from gustfront.core.observations import quantity_of, sources_of
from gustfront.core.readings import DIMS
from gustfront.io.paths import Inputs, find_files
from gustfront.io.stations.geometry import check_on_grid
from gustfront.io.stations.opening import open_stations
from gustfront.io.stations.rainfall import with_periods

GaugesLike = Inputs | xr.Dataset


def open_gauges(gauges: GaugesLike, **options: Unpack[ReadKeywords]) -> xr.Dataset:
    """From files, with the options of `open_stations`, or from a dataset that it gave."""
    if not isinstance(gauges, xr.Dataset):
        opened = open_stations(gauges, **(options | {"quantity": "rain_rate"}))
        opened.encoding["sources"] = [str(path) for path in find_files(gauges)]
        return opened
    for name in (name for name, value in options.items() if value is not None):
        raise GustfrontError(
            f"the gauges are already a dataset, so {name} has no effect", "leave it out"
        )
    has_places = {"lon", "lat"} <= set(gauges.variables)
    if "rain_rate" not in gauges or set(gauges["rain_rate"].dims) != set(DIMS) or not has_places:
        raise GustfrontError(
            "gauges need rain_rate by time and station, with lon and lat",
            "give their files, or read them with `gustfront.open_stations(quantity='rain_rate')`",
        )
    opened = with_periods(gauges.transpose(*DIMS, ...).sortby("time"))
    opened.encoding["sources"] = sources_of(gauges)
    return opened


@contextmanager
def naming_gauge_options() -> Iterator[None]:
    """Beside a radar, which has a unit and a period too, hints must name the gauges' options."""
    try:
        yield
    except GustfrontError as error:
        cause, hint = error.args
        raise type(error)(
            cause, hint and re.sub(r"--(unit|period)\b", r"--gauge-\1", hint)
        ) from None


def gauges_for(observations: xr.Dataset, gauges: GaugesLike | None) -> xr.Dataset | None:
    """`observations` hold the quantity that is to be forecast or analysed."""
    if gauges is None:
        return None
    if not (quantity := quantity_of(observations)).accumulates:
        raise GustfrontError(f"gauges correct rain rate, not {quantity.name}", "leave out --gauges")
    try:
        opened = open_gauges(gauges)
    except GustfrontError as error:
        if isinstance(gauges, xr.Dataset) or "--" not in error.for_command_line():
            raise
        hint = f"read the gauges first with `gustfront.open_stations`, and there {error.args[1]}"
        raise GustfrontError(error.cause, hint) from None
    check_on_grid(opened, Grid.of(observations))
    return opened
