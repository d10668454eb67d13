"""The command `to-pysteps`."""

from pathlib import Path
from typing import Annotated

import typer

import gustfront
from gustfront.cli.options import argument, output


def to_pysteps(
    forecast: Annotated[Path, argument("A file with a forecast of rain.", "FORECAST")],
    out: Annotated[Path, output("The file to write.", "FILE.nc")],
) -> None:
    """Write a forecast in the NetCDF layout of pysteps."""
    gustfront.to_pysteps(forecast, out)
    typer.echo(out)
