"""The readers' options, which every command that opens files takes."""

import functools
from collections.abc import Callable
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import gustfront
from gustfront.cli.options import relation, text

_SECTIONS = {
    "Reading any files (needed only where the files do not say)": {
        "variable": (
            "NAME",
            "The variable to read from a file that holds several. "
            "For NPY files, list all variables in their order.",
        ),
        "quantity": (
            "NAME",
            "The quantity to read: rain_rate, reflectivity, vil, wind_speed, wind_gust or aod.",
        ),
        "unit": ("UNIT", "The unit of the stored values, such as mm/h, dBZ or knots."),
        "period": ("DURATION", "The time that each stored rain total covers, such as 5min."),
        "timezone": (
            "ZONE",
            "The time zone of station tables or of file names, such as UTC or Europe/Zurich.",
        ),
        "time_format": ("PATTERN", "Read the times from file names, such as radar_%d%m%y_%H%M."),
        "first_time": ("TIME", "The time of the first frame, for files that give no time."),
        "interval": (
            "DURATION",
            "The time between frames, for stations, polar volumes and files that give no time.",
        ),
        "crs": ("CRS", "The coordinate system of files that name none, such as EPSG:3067."),
        "pixel_size": (
            "SIZE",
            "The pixel size, such as 2km, for stations, polar volumes, pictures and NPY files.",
        ),
        "scale": (
            "LIST",
            "Multiply the stored values by this number. For NPY files, give one for each variable.",
        ),
        "coverage": (
            "LON,LAT,RANGE",
            "Where the radar is and how far it sees, such as 14.28,46.07,200km. "
            "For pictures in which it sees the whole map, give all.",
        ),
        "missing": (
            "dry",
            "Read missing radar pixels as dry, for files that store no echo as missing.",
        ),
    },
    "Reading station tables": {
        "columns": (
            "ROLE=HEADER,...",
            "Say what the columns hold if their headers are unusual, such as speed=FF,time=T.",
        ),
        "date_order": ("ORDER", "The order of day, month and year in dates: dmy, mdy or ymd."),
        "radius": ("SIZE", "How far a reading reaches on the map. The default is 15km."),
    },
    "Reading satellite AOD": {
        "band": ("N", "The band that holds 0.55 um, counting from 1, in a file with several."),
        "quality": (
            "LEVEL",
            "The lowest quality to keep from GOES or Himawari: high, medium or low. "
            "The default is low.",
        ),
    },
    "Reading radar pictures": {
        "palette": ("FILE", "Read coloured pictures with this table of colours and values."),
        "offset": ("NUMBER", "Read grey pictures. The value is grey x --scale + this number."),
        "crop": ("L,T,R,B", "The left, top, right and bottom edges of the map, in pixels."),
        "bounds": ("W,S,E,N", "The west, south, east and north edges of the map."),
    },
}
_READING = {
    name: Parameter(
        name,
        Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[
            str | None, text(meaning, metavar, f"--{name.replace('_', '-')}", rich_help_panel=title)
        ],
    )
    for title, options in _SECTIONS.items()
    for name, (metavar, meaning) in options.items()
}


def open_to_forecast(inputs: list[str], zr: str | None, reading: dict[str, Any]) -> Any:
    """Naming a quantity converts the files as they are opened, so Z-R must be known by then."""
    return gustfront.open(inputs, zr=relation(zr) if "quantity" in reading else None, **reading)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the readers' options. It gets those that were set as `**reading`.

    A parameter whose type is a dataclass stands for the options that are its fields.
    """
    own = [each for each in signature(command).parameters.values() if each.name != "reading"]
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(
                **{key: arguments.pop(key) for key in signature(group).parameters}
            )
        command(**{k: v for k, v in arguments.items() if v is not None or k not in _READING})

    parameters = [
        *(each for each in own if each.name not in groups),
        *(each for group in groups.values() for each in signature(group).parameters.values()),
        *_READING.values(),
    ]
    by_keyword = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
