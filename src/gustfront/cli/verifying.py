"""The commands `verify` and `score`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import (
    Device,
    GaugesAndGuidance,
    Inputs,
    Lead,
    Members,
    Models,
    Scheduler,
    Seed,
    Step,
    Threshold,
    Thresholds,
    Zr,
    argument,
    flag,
    levels,
    numbers,
    output,
    relation,
    text,
)
from gustfront.cli.reading import reads_files

Out = Annotated[Path, output("The folder for report.html and the CSV files.", "DIR")]
Scales = Annotated[
    str | None,
    text("The sides of the neighbourhoods for FSS, in pixels. The default is 5,15.", "LIST"),
]
Average = Annotated[
    str,
    text(
        "With pooled, each score is computed once from all cases. With event, lead or sample, it "
        "is the mean of the scores of each event, lead or case. The default is pooled.",
        "HOW",
        "--average",
    ),
]
Skip = Annotated[
    str | None,
    text("Save time by leaving out any of pooled,fss,ssim,overlap,spectra,maps.", "LIST", "--skip"),
]


def _scoring(thresholds: str | None, scales: str | None, skip: str | None) -> dict[str, Any]:
    return {
        "thresholds": levels(thresholds),
        "scales": numbers(scales, "--scales", "5,15", any_count=True),
        "skip": (skip or "").replace(",", " ").split(),
    }


def _finish(scores: Any, out: Path) -> None:
    typer.echo(f"{scores}\n")
    typer.echo(gustfront.report(scores, out))


def _check(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise gustfront.GustfrontError(f"{out} is a file", "give a folder as --out")


@reads_files
def verify(
    inputs: Inputs,
    out: Out,
    other_inputs: GaugesAndGuidance,
    model: Models = None,
    lead: Lead = None,
    step: Step = None,
    start: Annotated[
        str | None, text("The earliest time to forecast from, in UTC.", "TIME")
    ] = None,
    end: Annotated[str | None, text("The latest time to forecast from, in UTC.", "TIME")] = None,
    every: Annotated[
        str | None,
        text("The time between forecasts. The default is one from every frame.", "DURATION"),
    ] = None,
    thresholds: Thresholds = None,
    scales: Scales = None,
    average: Average = "pooled",
    skip: Skip = None,
    stations: Annotated[
        bool, flag("--stations", "Score against the readings of the stations, and not the grid.")
    ] = False,
    withhold: Annotated[
        str | None,
        text(
            "Hide these stations or gauges from the forecasts, and score against them. "
            "Give their names, or a share such as 20%.",
            "LIST",
        ),
    ] = None,
    members: Members = 0,
    seed: Seed = 0,
    totals: Annotated[
        str | None,
        text("Score the rain in periods of this length, such as 1h, and not its rate.", "DURATION"),
    ] = None,
    area: Annotated[
        str | None, text("Average the totals over squares of this width, such as 10km.", "SIZE")
    ] = None,
    sites: Annotated[Path | None, text("Also score the warnings for these sites.", "FILE")] = None,
    threshold: Threshold = None,
    zr: Zr = None,
    device: Device = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Forecast past weather, and score the forecasts.

    Persistence is always scored too, for comparison.
    """
    _check(out)
    others = other_inputs.opened(reading)
    scores = gustfront.verify(
        gustfront.open_archive(inputs, **reading),
        model or (),
        lead=lead,
        step=step,
        start=start,
        end=end,
        every=every,
        quantity=reading.get("quantity"),
        stations=stations,
        withhold=withhold,
        members=members,
        seed=seed,
        totals=totals,
        area=area,
        sites=sites,
        threshold=threshold,
        zr=relation(zr),
        device=device,
        average=average,
        scheduler=scheduler,
        **_scoring(thresholds, scales, skip),
        **others,
    )
    _finish(scores, out)


@reads_files
def score(
    forecasts: Annotated[
        list[str],
        argument("Files or folders. Write NAME=PATH to give the model a name.", "FORECAST..."),
    ],
    observed: Annotated[
        list[str], text("The observations to score against. Repeat it for more.", "INPUT")
    ],
    out: Out,
    thresholds: Thresholds = None,
    scales: Scales = None,
    average: Average = "pooled",
    skip: Skip = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Score forecast files from any source against observations."""
    _check(out)
    named: dict[str | None, list[str]] = {}
    for given in forecasts:
        name, equals, path = given.partition("=")
        labelled = equals and name and not Path(given).exists()
        named.setdefault(name if labelled else None, []).append(path if labelled else given)
    scores = gustfront.score(
        named,
        observed,
        average=average,
        scheduler=scheduler,
        **_scoring(thresholds, scales, skip),
        **reading,
    )
    _finish(scores, out)
