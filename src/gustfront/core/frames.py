"""Frames: what every reader gives, before they are put in order as observations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import xarray as xr

from gustfront.core.arrays import Loader
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity, is_accumulation, unit_factor
from gustfront.core.times import DurationLike, TimeLike, parse_duration


class ReadKeywords(TypedDict, total=False):
    """`ReadOptions` as the keywords of the calls that read files."""

    variable: str | None
    quantity: str | None
    unit: str | None
    period: DurationLike | None
    first_time: TimeLike | None
    interval: DurationLike | None
    time_format: str | None
    crs: str | None
    scale: str | float | None
    pixel_size: str | float | None
    columns: str | Mapping[str, str] | None
    timezone: str | None
    date_order: str | None
    radius: str | float | None
    band: int | str | None
    quality: str | None
    palette: str | Path | None
    offset: str | float | None
    crop: str | Sequence[int] | None
    bounds: str | Sequence[float] | None
    missing: str | None
    coverage: str | None


_APPLIES_TO = {
    "variable": "files that can hold several variables, such as NetCDF and ODIM",
    "unit": "files that do not fix their unit",
    "period": "rain totals",
    "first_time": "gridded files",
    "interval": "stations, polar volumes, and frames that state no time",
    "time_format": "files that hold one frame each",
    "crs": "files that have x and y but name no coordinate system",
    "scale": "NPY files, GeoTIFFs and grey pictures",
    "pixel_size": "grids that gustfront makes itself",
    "columns": "station tables",
    "timezone": "station tables, and times that are read from file names",
    "date_order": "station tables",
    "radius": "station tables that are gridded",
    "band": "AOD with a wavelength axis",
    "quality": "GOES and Himawari AOD, and SEVIR",
    "palette": "coloured pictures",
    "offset": "grey pictures, which are read without a palette",
    "crop": "pictures, which are read with a palette or a scale",
    "bounds": "pictures, which are read with a palette or a scale",
    "missing": "radar",
    "coverage": "radar whose files do not show its range",
}


@dataclass(frozen=True)
class ReadOptions:
    """Options that supply what the files do not state."""

    variable: str | None = None
    """Which variable of a file that holds several; for NPY files, all of them in order."""
    quantity: str | None = None
    """Which quantity to read, or which an unlabelled file holds."""
    unit: str | None = None
    """The unit of the stored values. It overrides the file's."""
    period: DurationLike | None = None
    """The period that rain totals cover. It overrides the file's."""
    first_time: TimeLike | None = None
    """The time of the first frame, in the order of file names. It overrides the files'."""
    interval: DurationLike | None = None
    """The time between frames that state none, or that are made from stations."""
    time_format: str | None = None
    """A `strptime` pattern for a file's name without suffixes, as in "radar_%d%m%y_%H%M"."""
    crs: str | None = None
    """The coordinate system of a file that has x and y but names none."""
    scale: str | float | None = None
    """What multiplies stored values into their unit. NPY files take one for each variable."""
    pixel_size: str | float | None = None
    """Of NPY files and pictures, and of the grid that is made for stations or polar volumes."""
    columns: str | Mapping[str, str] | None = None
    """Headers of a station table, by role."""
    timezone: str | None = None
    """Of times in station tables or else in file names. A time's own offset overrides it."""
    date_order: str | None = None
    """"dmy" or "mdy"."""
    radius: str | float | None = None
    """How far a station's reading reaches."""
    band: int | str | None = None
    """Which band of AOD's wavelength axis to read, counting from 1."""
    quality: str | None = None
    """The worst AOD retrievals to keep: "high", "medium" or "low"."""
    palette: str | Path | None = None
    """A table of the colours in pictures, and of the values that they stand for."""
    offset: str | float | None = None
    """What is added to a grey picture's values, after `scale`."""
    crop: str | Sequence[int] | None = None
    """The map's left, top, right and bottom edges in a picture, in pixels from its top left."""
    bounds: str | Sequence[float] | None = None
    """The west, south, east and north edges of that map."""
    missing: str | None = None
    """What a radar's missing pixels mean: "unknown", as by default, or "dry"."""
    coverage: str | None = None
    """Each radar's position and range, as "14.28,46.07,200km", or "all" for the whole picture."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "ReadOptions":
        known = [each.name for each in fields(cls)]
        for name in keywords.keys() - known:
            raise GustfrontError(f"unknown option {name!r}", suggest(name, known))
        return cls(**keywords)

    @property
    def given(self) -> set[str]:
        return {name for name, value in vars(self).items() if value is not None}

    def refuse_unused(self, used: Collection[str]) -> None:
        for name in sorted(self.given.difference(used)):
            applies = f": it is for {_APPLIES_TO[name]}" if name in _APPLIES_TO else ""
            raise GustfrontError(
                f"nothing in this input uses the {name.replace('_', ' ')} option{applies}",
                f"leave out --{name.replace('_', '-')}",
            )

    def period_of(
        self, quantity: Quantity, unit: str | None, stated: np.timedelta64 | None
    ) -> np.timedelta64 | None:
        """What `Frame.period` is for a file's unit and period: None unless it holds totals."""
        if not is_accumulation(quantity, str(self.unit or unit)):
            return None
        return stated if self.period is None else parse_duration(self.period, "period")

    def factor(self, quantity: Quantity, unit: str | None, period: np.timedelta64 | None) -> float:
        """What multiplies a file's values into the quantity's unit."""
        unit = self.unit or unit
        if not unit:
            if self.quantity is None and len(quantity.factors) > 1 and quantity.unit != "1":
                raise GustfrontError(f"does not state the unit of {quantity.name}", "give --unit")
            unit = quantity.unit
        if self.period is not None:
            period = parse_duration(self.period, "period")
        return unit_factor(quantity, str(unit), period)


@dataclass(frozen=True)
class Frame:
    """One field at one time, known from its header and not yet decoded."""

    time: np.datetime64 | None
    grid: Grid
    quantity: Quantity
    load: Loader
    source: str = ""
    marks: frozenset[str] = frozenset()
    event: str | None = None
    """The sequence that it belongs to, where its source names one."""
    readings: xr.Dataset | None = field(default=None, compare=False)
    """The table that it was gridded from, shared with the other frames of its source."""
    issued: np.datetime64 | None = None
    """When the forecast that it is part of started. It is then guidance, not an observation."""
    member: int | None = None
    """Its number, where that forecast is an ensemble."""
    period: np.timedelta64 | None = None
    """Of a total: the time up to `time` that its values are the mean rate of."""
    modelled: bool = False
    """It is from a reanalysis or a simulation, which is read as observations only when alone."""
    used_options: frozenset[str] = field(default=frozenset(), compare=False)
    """The options that apply to it, beyond those that its reader declares and `period`."""

    def using(self, *options: str) -> "Frame":
        return replace(self, used_options=self.used_options.union(options))
