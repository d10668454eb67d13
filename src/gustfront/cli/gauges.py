"""The command `adjust`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import (
    GAUGES,
    GaugePeriod,
    GaugeUnit,
    Inputs,
    Zr,
    output,
    relation,
    take_table_options,
)
from gustfront.cli.reading import reads_files


@reads_files
def adjust(
    inputs: Inputs,
    gauges: Annotated[list[str], GAUGES],
    out: Annotated[Path, output("The file for the corrected frames.", "FILE.nc")],
    gauge_unit: GaugeUnit = None,
    gauge_period: GaugePeriod = None,
    zr: Zr = None,
    **reading: Any,
) -> None:
    """Correct past radar rain with rain gauges.

    In this command, --period is the time over which radar and gauges are compared. The default
    is 1h.
    """
    tables, period = take_table_options(reading), reading.pop("period", None)
    gustfront.adjust(
        gustfront.open(inputs, zr=relation(zr), **({"quantity": "rain_rate"} | reading)),
        gauges,
        period=period,
        gauge_unit=gauge_unit,
        gauge_period=gauge_period,
        out=out,
        **tables,
    )
    typer.echo(out)
