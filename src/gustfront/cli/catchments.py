"""The command `catchments`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import (
    SITES,
    At,
    Device,
    GaugesAndGuidance,
    Inputs,
    Lead,
    Model,
    Seed,
    Zr,
    output,
    relation,
    text,
)
from gustfront.cli.reading import open_to_forecast, reads_files


@reads_files
def catchments(
    inputs: Inputs,
    sites: Annotated[Path, SITES],
    out: Annotated[Path, output("The table to write.", "FILE.csv")],
    other_inputs: GaugesAndGuidance,
    model: Model = None,
    at: At = None,
    lead: Lead = None,
    step: Annotated[
        str | None,
        text("The time that each row covers. The default is the radar's step.", "DURATION"),
    ] = None,
    past: Annotated[
        str, text("How far back to give the observed rain. The default is 24h.", "DURATION")
    ] = "24h",
    members: Annotated[
        int | None, text("How many ensemble members to make. The default is 24.", "N")
    ] = None,
    seed: Seed = 0,
    zr: Zr = None,
    device: Device = None,
    **reading: Any,
) -> None:
    """Write the rain of each catchment in mm, for a runoff model.

    The table starts with the observed rain, and goes on with the forecast and its members.
    """
    others = other_inputs.opened(reading)
    gustfront.catchments(
        open_to_forecast(inputs, zr, reading),
        sites,
        model,
        at=at,
        lead=lead,
        step=step,
        past=past,
        members=members,
        seed=seed,
        zr=relation(zr),
        device=device,
        out=out,
        **others,
    )
    typer.echo(out)
