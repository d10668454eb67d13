"""The commands `info`, `ingest` and `simulate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import gustfront
from gustfront.cli.options import Bbox, Inputs, Scheduler, argument, box, output, text
from gustfront.cli.reading import reads_files


@reads_files
def info(inputs: Inputs, **reading: Any) -> None:
    """Show the quantity, times and area of observations or a forecast."""
    typer.echo(gustfront.info(inputs, **reading))


@reads_files
def ingest(
    inputs: Inputs,
    out: Annotated[Path, output("The store to make, or to add to.", "STORE.zarr")],
    bbox: Bbox = None,
    resolution: Annotated[
        str | None,
        text("Regrid to a pixel size such as 2km or 0.05deg, or to a shape like 48x64.", "SIZE"),
    ] = None,
    step: Annotated[
        str | None, text("Keep one frame in each period of this length.", "DURATION")
    ] = None,
    weather: Annotated[
        str | None,
        text(
            "Which weather fields to store with each AOD scan: the latest before it, "
            "or the nearest in time. The default is latest.",
            "latest|nearest",
        ),
    ] = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Copy observations into a Zarr store, which is faster to read.

    Run the same command again to add new frames.
    """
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


def simulate(
    hazard: Annotated[
        Literal["rain", "wind", "dust"],
        argument("What to simulate: rain, wind or dust.", "HAZARD"),
    ],
    out: Annotated[Path, output("The folder to write to.", "DIR")],
    events: Annotated[
        int, text("How many events to make. The default is 4.", "N", min=1, max=10_000)
    ] = 4,
    frames: Annotated[int | None, text("How many frames each event has.", "N")] = None,
    size: Annotated[int | None, text("The width of the grid, in pixels.", "N")] = None,
    seed: Annotated[int, text("The seed of the first event. The default is 0.", "N")] = 0,
) -> None:
    """Write simulated weather, as one NetCDF file for each event."""
    import numpy as np

    from gustfront.io.writers import write_observations

    paths = {number: out / f"{hazard}-{number}.nc" for number in range(seed, seed + events)}
    for path in filter(Path.exists, paths.values()):
        raise gustfront.GustfrontError(f"{path} exists", "give another folder, or another --seed")
    for number, path in paths.items():
        given = {k: v for k, v in (("frames", frames), ("size", size)) if v is not None}
        storm = getattr(gustfront, f"simulate_{hazard}")(**given, seed=number)
        # Days apart, so that the folder also opens as one sequence.
        days = 2 + int(np.ptp(storm["time"].values) // np.timedelta64(1, "D"))
        later = storm["time"] + np.timedelta64(days * (number % (80_000 // days)), "D")
        write_observations(storm.assign_coords(time=later), path)
        typer.echo(path)
