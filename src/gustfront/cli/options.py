"""Arguments and options that several commands share.

Commands import what they need when they run, which keeps `--help` instant.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from gustfront.core.errors import GustfrontError


def text(meaning: str, metavar: str, *names: str, **settings: Any) -> Any:
    """An option with a value. `meaning` states the default, since the help does not add it."""
    return typer.Option(*names, help=meaning, metavar=metavar, **settings)


def flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


def argument(meaning: str, metavar: str) -> Any:
    return typer.Argument(help=meaning, metavar=metavar)


def output(meaning: str, metavar: str) -> Any:
    return text(meaning, metavar, "--out", "-o")


Inputs = Annotated[
    list[str],
    argument("The observations: files, folders, patterns like '*.h5' or Zarr stores.", "INPUT..."),
]
Bbox = Annotated[
    str | None,
    text(
        "The west, south, east and north edges of the area, in degrees. "
        "For a grid with no georeference, give x and y.",
        "W,S,E,N",
    ),
]
Scheduler = Annotated[str | None, text("Run on the Dask scheduler at this address.", "ADDRESS")]
Zr = Annotated[
    str | None, text("a and b of the relation Z = a R^b. The default is 200,1.6.", "A,B")
]
Thresholds = Annotated[
    str | None,
    text("The thresholds of the events, such as 1,5,10. Rain is in mm/h, and wind in m/s.", "LIST"),
]
Members = Annotated[int, text("How many ensemble members to make. The default is 0.", "N", min=0)]
Seed = Annotated[int, text("The same seed gives the same members. The default is 0.", "N", min=0)]
Totals = Annotated[
    str | None,
    text("Also forecast rain totals for periods of this length, such as 1h.", "DURATION"),
]
Amounts = Annotated[
    str | None, text("The rain totals in mm to give probabilities for, such as 10,25.", "LIST")
]
Device = Annotated[
    str | None,
    text("Where a network computes: cpu, cuda or mps. The default is a GPU, if any.", "NAME"),
]
SITES = text("The sites: a table, or a TOML, GeoJSON, shapefile or GeoPackage file.", "FILE")
Threshold = Annotated[
    str | None,
    text(
        "The threshold for sites that have no rule of their own, such as 4 or '60 km/h'.", "LEVEL"
    ),
]
Webhook = Annotated[
    str | None, text("Send each change of a warning to this address, as JSON.", "URL")
]
Model = Annotated[
    str | None,
    text(
        "The name of a model, or the folder of a trained run. "
        "The default is drift for rain, breeze for wind and haze for AOD.",
        "MODEL",
        "--model",
    ),
]
Models = Annotated[
    list[str] | None,
    text(
        "The name of a model, or the folder of a trained run. Repeat it for more.",
        "MODEL",
        "--model",
    ),
]
At = Annotated[
    str | None,
    text("The time to forecast from, in UTC. The default is the latest observation.", "TIME"),
]
Lead = Annotated[
    str | None, text("How far ahead to forecast, such as 2h. The default is 60min.", "DURATION")
]
Step = Annotated[
    str | None,
    text("The time between leads. The default is the model's or the input's step.", "DURATION"),
]


def _other_input(meaning: str, metavar: str) -> Any:
    return text(meaning, metavar, rich_help_panel="Rain gauges and weather models")


GAUGES = _other_input(
    "Correct the radar with these rain gauges, from tables or NetCDF. Repeat it for more. "
    "--timezone, --date-order and --columns then apply to the gauges.",
    "INPUT",
)
GaugeUnit = Annotated[
    str | None, _other_input("The unit of the gauges, such as mm or '0.1 mm'.", "UNIT")
]
GaugePeriod = Annotated[
    str | None, _other_input("The time that each gauge reading covers, such as 1h.", "DURATION")
]
Guidance = Annotated[
    list[str] | None,
    _other_input(
        "Blend with these runs of a weather model or of another nowcast. Repeat it for more.",
        "INPUT",
    ),
]
GuidanceDelay = Annotated[
    str | None, _other_input("How long after its start a run reaches you.", "DURATION")
]


@dataclass(frozen=True)
class GaugesAndGuidance:
    """A command under `reads_files` gets these five options from one parameter of this type."""

    gauges: Annotated[list[str] | None, GAUGES] = None
    gauge_unit: GaugeUnit = None
    gauge_period: GaugePeriod = None
    guidance: Guidance = None
    guidance_delay: GuidanceDelay = None

    def opened(self, reading: dict[str, Any]) -> dict[str, Any]:
        """The keywords of `forecast`. Call it before `reading` is used for the radar."""
        return {
            "gauges": self._readings(reading),
            "guidance": self.guidance or None,
            "guidance_delay": self.guidance_delay,
        }

    def _readings(self, reading: dict[str, Any]) -> Any:
        if not self.gauges:
            if self.gauge_unit or self.gauge_period:
                raise GustfrontError("there are no gauges to read", "give --gauges too")
            return None
        from gustfront.models.gauges.opening import naming_gauge_options, open_gauges

        with naming_gauge_options():
            options = take_table_options(reading)
            return open_gauges(
                self.gauges, unit=self.gauge_unit, period=self.gauge_period, **options
            )


def take_table_options(reading: dict[str, Any]) -> dict[str, Any]:
    """Removes the options for tables from `reading`, since they are meant for the gauges."""
    return {name: reading.pop(name, None) for name in ("timezone", "date_order", "columns")}


def numbers(given: str | None, option: str, example: str, *, any_count: bool = False) -> Any:
    """A tuple of as many numbers as the example has; None for None."""
    if given is None:
        return None
    try:
        values = tuple(map(float, re.split(r"[,;\s]+", given.strip("()[] "))))
    except ValueError:
        values = ()
    if not values or not (any_count or len(values) == example.count(",") + 1):
        raise GustfrontError(f"cannot read {option} {given!r}", f"write it like {example}")
    return values


def levels(given: str | None) -> tuple[float, ...] | None:
    return numbers(given, "--thresholds", "0.5,2,8", any_count=True)


def millimetres(given: str | None) -> tuple[float, ...] | None:
    return numbers(given, "--amounts", "10,25", any_count=True)


def relation(given: str | None) -> tuple[float, float] | None:
    return numbers(given, "--zr", "200,1.6")


def box(given: str | None) -> tuple[float, ...] | None:
    return numbers(given, "--bbox", "3.2,50.7,7.3,53.6")
