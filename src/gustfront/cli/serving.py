"""The command `serve`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import gustfront
from gustfront.cli.options import (
    SITES,
    Amounts,
    Bbox,
    Device,
    GaugesAndGuidance,
    Lead,
    Model,
    Scheduler,
    Step,
    Threshold,
    Thresholds,
    Totals,
    Webhook,
    Zr,
    argument,
    box,
    flag,
    levels,
    millimetres,
    output,
    relation,
    text,
)
from gustfront.cli.reading import reads_files


def _running(meaning: str, metavar: str) -> Any:
    return text(meaning, metavar, rich_help_panel="Running the service")


@reads_files
def serve(
    out: Annotated[Path, output("The folder for forecasts and warnings.", "DIR")],
    other_inputs: GaugesAndGuidance,
    inputs: Annotated[
        list[str] | None,
        argument("Where observations arrive: folders, patterns, stores or tables.", "INPUT..."),
    ] = None,
    model: Model = None,
    config: Annotated[
        Path | None, text("A TOML file with settings, sources and sites.", "FILE")
    ] = None,
    sites: Annotated[Path | None, SITES] = None,
    threshold: Threshold = None,
    webhook: Webhook = None,
    cap_sender: Annotated[str | None, text("The sender's name in CAP messages.", "NAME")] = None,
    clear_after: Annotated[
        str | None,
        text(
            "How long a site must be clear before its warning ends. The default is 15min.",
            "DURATION",
        ),
    ] = None,
    lead: Lead = None,
    step: Step = None,
    bbox: Bbox = None,
    thresholds: Thresholds = None,
    totals: Totals = None,
    amounts: Amounts = None,
    members: Annotated[
        int | None, text("How many ensemble members to make. The default is 0.", "N")
    ] = None,
    host: Annotated[
        str | None, _running("The address to listen on. The default is 127.0.0.1.", "ADDRESS")
    ] = None,
    port: Annotated[
        int | None, _running("The port to listen on. 0 takes a free one. The default is 8000.", "N")
    ] = None,
    keep: Annotated[
        str | None, _running("How long forecasts are kept. The default is 6h.", "DURATION")
    ] = None,
    max_size: Annotated[
        str | None, _running("How much disk space they may take. The default is 10GB.", "SIZE")
    ] = None,
    stale_after: Annotated[
        str | None,
        _running(
            "The age at which a forecast is too old to use. "
            "The default is 4 steps of the input, and at least 20min.",
            "DURATION",
        ),
    ] = None,
    replay: Annotated[bool, flag("--replay", "Play an archive as if it arrived now.")] = False,
    speed: Annotated[
        float | None,
        text("How many times faster than real time a replay runs. The default is 60.", "N"),
    ] = None,
    start: Annotated[str | None, text("The time at which a replay starts, in UTC.", "TIME")] = None,
    zr: Zr = None,
    device: Device = None,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Forecast and warn as files arrive, with a map and an HTTP API."""
    gustfront.serve(
        inputs or (),
        out,
        model=model,
        config=config,
        sites=sites,
        threshold=threshold,
        webhook=webhook,
        cap_sender=cap_sender,
        host=host,
        port=port,
        lead=lead,
        step=step,
        bbox=box(bbox),
        thresholds=levels(thresholds),
        totals=totals,
        amounts=millimetres(amounts),
        members=members,
        keep=keep,
        max_size=max_size,
        clear_after=clear_after,
        stale_after=stale_after,
        replay=replay,
        speed=speed,
        start=start,
        zr=relation(zr),
        device=device,
        scheduler=scheduler,
        **asdict(other_inputs),
        **reading,
    )
