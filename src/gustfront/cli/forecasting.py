"""The commands `forecast` and `plot`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import (
    Amounts,
    At,
    Bbox,
    Device,
    GaugesAndGuidance,
    Inputs,
    Lead,
    Members,
    Model,
    Scheduler,
    Seed,
    Step,
    Thresholds,
    Totals,
    Zr,
    box,
    flag,
    levels,
    millimetres,
    numbers,
    output,
    relation,
    text,
)
from gustfront.cli.reading import open_to_forecast, reads_files

_POSITION = re.compile(r"[-+\d.]+\s*[,; ][-+\d.,; ]+")


@reads_files
def forecast(
    inputs: Inputs,
    out: Annotated[Path, output("The forecast to write, as .nc or .zarr.", "FILE")],
    other_inputs: GaugesAndGuidance,
    model: Model = None,
    at: At = None,
    lead: Lead = None,
    step: Step = None,
    plot: Annotated[Path | None, text("Also draw the forecast, as .gif or .png.", "FILE")] = None,
    bbox: Bbox = None,
    thresholds: Thresholds = None,
    members: Members = 0,
    seed: Seed = 0,
    explain: Annotated[
        bool, flag("--explain", "Also write the terms that the forecast is made of.")
    ] = False,
    totals: Totals = None,
    amounts: Amounts = None,
    zr: Zr = None,
    device: Device = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Forecast the next hours from the latest observations."""
    area = box(bbox)
    others = other_inputs.opened(reading)
    observations = open_to_forecast(inputs, zr, reading)
    if plot is not None:
        from gustfront.core.observations import sources_of
        from gustfront.display.maps import check_picture_output

        check_picture_output(plot, sources_of(observations))
    nowcast = gustfront.forecast(
        observations,
        model,
        at=at,
        lead=lead,
        step=step,
        quantity=reading.get("quantity"),
        bbox=area,
        thresholds=levels(thresholds),
        members=members,
        seed=seed,
        explain=explain,
        totals=totals,
        amounts=millimetres(amounts),
        zr=relation(zr),
        device=device,
        scheduler=scheduler,
        out=out,
        **others,
    )
    typer.echo(out)
    if plot is not None:
        gustfront.plot(nowcast, plot, observed=observations)
        typer.echo(plot)


@reads_files
def plot(
    inputs: Inputs,
    out: Annotated[Path, output("The picture: panels as .png, or an animation as .gif.", "FILE")],
    observed: Annotated[
        list[str] | None, text("The observations to show beside a forecast.", "INPUT")
    ] = None,
    threshold: Annotated[
        float | None, text("The threshold whose probability is drawn.", "LEVEL")
    ] = None,
    site: Annotated[
        str | None, text("Draw a time series at this place, or at a named station.", "LON,LAT")
    ] = None,
    speed_unit: Annotated[str | None, text("Show wind in km/h, knots or mph.", "UNIT")] = None,
    **reading: Any,
) -> None:
    """Draw a forecast or observations.

    For a forecast, --variable chooses the map: probability, members, accumulation and so on.
    """
    from gustfront.core.observations import quantity_of
    from gustfront.io.forecasts.files import holds_forecast

    is_forecast = len(inputs) == 1 and holds_forecast(Path(inputs[0]))
    variable = reading.pop("variable", None) if is_forecast else None
    if is_forecast and reading and not observed:
        raise gustfront.GustfrontError(
            f"{inputs[0]} is a forecast, which needs no option for reading",
            f"leave out --{next(iter(reading)).replace('_', '-')}",
        )
    data = gustfront.open_forecast(inputs[0]) if is_forecast else gustfront.open(inputs, **reading)
    if is_forecast and (quantity := quantity_of(data)).hazard == "wind":
        reading = {"quantity": quantity.name} | reading  # a table holds both speeds and gusts
    gustfront.plot(
        data,
        out,
        observed=gustfront.open(observed, **reading) if observed else None,
        variable=variable,
        threshold=threshold,
        speed_unit=speed_unit,
        site=numbers(site, "--site", "5.12,52.09") if site and _POSITION.fullmatch(site) else site,
    )
    typer.echo(out)
