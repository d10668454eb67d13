"""The commands. Each imports what it needs when it runs, which keeps `--help` instant."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import gustfront
from gustfront.cli.options import (
    Bbox,
    Device,
    Inputs,
    Members,
    Scheduler,
    Seed,
    Thresholds,
    Zr,
    box,
    numbers,
    reads_files,
    text,
)


@reads_files
def info(inputs: Inputs, **reading: Any) -> None:
    """Say what observation files, or a forecast, hold."""
    typer.echo(gustfront.info(inputs, **reading))


@reads_files
def ingest(
    inputs: Inputs,
    out: Annotated[Path, text("The store to make or add to.", "STORE.zarr", "--out", "-o")],
    bbox: Bbox = None,
    resolution: Annotated[
        str | None, text("New pixel size: 2km, 0.05deg; or 48x64.", "SIZE")
    ] = None,
    step: Annotated[str | None, text("Keep one frame in each such step.", "DURATION")] = None,
    weather: Annotated[
        str | None,
        text("Beside AOD: latest (the default) or nearest.", "MATCH"),
    ] = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Gather observations in a Zarr store. Rerun it to add new frames."""
    gustfront.ingest(
        inputs,
        out,
        bbox=box(bbox),
        resolution=resolution,
        step=step,
        weather=weather,
        scheduler=scheduler,
        **reading,
    )
    typer.echo(out)


@reads_files
def forecast(
    inputs: Inputs,
    out: Annotated[Path, text("The forecast: .nc or .zarr.", "FILE", "--out", "-o")],
    model: Annotated[
        str | None, text("A model's name, or a run folder.", "MODEL", "--model")
    ] = None,
    at: Annotated[str | None, text("Start, in UTC. By default the last frame.", "TIME")] = None,
    lead: Annotated[str | None, text("How far ahead. By default 60min.", "DURATION")] = None,
    step: Annotated[str | None, text("The time between leads.", "DURATION")] = None,
    plot: Annotated[Path | None, text("Also draw it: .gif or .png.", "FILE")] = None,
    bbox: Bbox = None,
    thresholds: Thresholds = None,
    members: Members = 0,
    seed: Seed = 0,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the parts that the forecast is made of.")
    ] = False,
    zr: Zr = "200,1.6",
    device: Device = None,
    **reading: Any,
) -> None:
    """Forecast from the latest observations, or from an earlier time."""
    area = box(bbox)
    relation = numbers(zr, "--zr", "200,1.6")
    observations = gustfront.open(inputs, zr=relation, **reading)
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
        thresholds=numbers(thresholds, "--thresholds", "0.5,2,8", any_count=True),
        members=members,
        seed=seed,
        explain=explain,
        zr=relation,
        device=device,
        out=out,
    )
    typer.echo(out)
    if plot is not None:
        gustfront.plot(nowcast, plot, observed=observations)
        typer.echo(plot)


@reads_files
def plot(
    inputs: Inputs,
    out: Annotated[Path, text("Panels (.png) or an animation (.gif).", "FILE", "--out", "-o")],
    observed: Annotated[
        list[str] | None, text("Observations to show beside a forecast.", "INPUT")
    ] = None,
    **reading: Any,
) -> None:
    """Draw a forecast or observations."""
    from gustfront.io.forecast_files import holds_forecast

    is_forecast = len(inputs) == 1 and holds_forecast(Path(inputs[0]))
    data = gustfront.open_forecast(inputs[0]) if is_forecast else gustfront.open(inputs, **reading)
    gustfront.plot(data, out, observed=gustfront.open(observed, **reading) if observed else None)
    typer.echo(out)


def simulate(
    hazard: Annotated[
        Literal["rain", "wind", "dust"],
        typer.Argument(metavar="HAZARD", help="rain, wind or dust."),
    ],
    out: Annotated[Path, text("The folder to write to.", "DIR", "--out", "-o")],
    events: Annotated[int, typer.Option(min=1, max=10_000, help="How many storms.")] = 4,
    frames: Annotated[int | None, typer.Option(help="Frames in each.")] = None,
    size: Annotated[int | None, typer.Option(help="Width of the grid, in pixels.")] = None,
    seed: Annotated[int, typer.Option(help="The first storm's seed.")] = 0,
) -> None:
    """Write simulated weather, one NetCDF file for each event."""
    import numpy as np

    from gustfront.io.writers import write_observations

    paths = {number: out / f"{hazard}-{number}.nc" for number in range(seed, seed + events)}
    for path in filter(Path.exists, paths.values()):
        raise gustfront.GustfrontError(f"{path} exists; name another folder or --seed")
    for number, path in paths.items():
        given = {k: v for k, v in (("frames", frames), ("size", size)) if v is not None}
        storm = getattr(gustfront, f"simulate_{hazard}")(**given, seed=number)
        # Days apart, so that the folder also opens as one sequence.
        days = 2 + int(np.ptp(storm["time"].values) // np.timedelta64(1, "D"))
        later = storm["time"] + np.timedelta64(days * (number % (80_000 // days)), "D")
        write_observations(storm.assign_coords(time=later), path)
        typer.echo(path)
