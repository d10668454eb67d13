"""Arguments and options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gustfront.core.errors import GustfrontError


def text(meaning: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, show_default=False)


Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or Zarr stores.")
]
Bbox = Annotated[
    str | None, text("The area, in degrees (in x and y with no georeference).", "W,S,E,N")
]
Scheduler = Annotated[str | None, text("A Dask scheduler to run on.", "ADDRESS")]
Zr = Annotated[str, text("a and b of Z = a R^b. By default 200,1.6.", "A,B")]
Thresholds = Annotated[str | None, text("Event thresholds, such as 1,5,10.", "LIST")]
Members = Annotated[int, typer.Option(min=0, help="Ensemble size, for models that give one.")]
Seed = Annotated[int, typer.Option(min=0, help="Makes the members repeatable.")]
Device = Annotated[str | None, text("cpu, cuda or mps. By default, the best present.", "NAME")]

_READING = {
    "variable": ("NAME", "Which variable of a file that holds several; for NPY, all in order."),
    "quantity": ("NAME", "rain_rate, reflectivity, vil, wind_speed, wind_gust or aod."),
    "unit": ("UNIT", "The unit of the stored values, such as mm/h, dBZ or knots."),
    "period": ("DURATION", "The period that stored rain totals cover."),
    "first_time": ("TIME", "The time of the first frame, for files that state none."),
    "interval": ("DURATION", "The time between frames, for stations and files that state none."),
    "time_format": ("PATTERN", "Read times from file names, such as radar_%d%m%y_%H%M."),
    "crs": ("CRS", "The coordinate system of files that name none, such as EPSG:3067."),
    "scale": ("LIST", "What multiplies each variable of NPY files, such as 70,35."),
    "pixel_size": ("SIZE", "Of NPY files, or of the grid made for stations, such as 2km."),
    "columns": ("ROLE=HEADER,...", "Name station, time, date, speed, gust, u, v, lat or lon."),
    "timezone": ("ZONE", "Of a station table's times, such as UTC or Europe/Zurich."),
    "date_order": ("ORDER", "dmy or mdy, where a station table leaves it open."),
    "radius": ("SIZE", "How far a station's reading reaches. By default 15km."),
    "band": ("N", "Which band of AOD's wavelength axis is 0.55 um, counting from 1."),
    "quality": ("LEVEL", "The worst GOES AOD to keep: high, medium or low (the default)."),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options. It gets those that were set as `**reading`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(**{k: v for k, v in arguments.items() if v is not None or k not in _READING})

    parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "reading"
    ]
    for name, (metavar, meaning) in _READING.items():
        option = text(meaning, metavar, f"--{name.replace('_', '-')}")
        kind: Any = Annotated[str | None, option]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def numbers(given: str | None, option: str, example: str, *, any_count: bool = False) -> Any:
    """A tuple of as many numbers as the example has; None for None."""
    if given is None:
        return None
    try:
        values = tuple(map(float, re.split(r"[,;\s]+", given.strip("()[] "))))
    except ValueError:
        values = ()
    if not values or not (any_count or len(values) == example.count(",") + 1):
        raise GustfrontError(f"cannot read {option} {given!r}; write it like {example}")
    return values


def box(given: str | None) -> tuple[float, ...] | None:
    return numbers(given, "--bbox", "3.2,50.7,7.3,53.6")
