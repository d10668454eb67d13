"""The commands `serve`, `warn` and `fetch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import Bbox, Device, Thresholds, box, numbers, reads_files, text

Threshold = Annotated[str | None, text("For sites with no rule: 4, or '60 km/h'.", "LEVEL")]
Webhook = Annotated[str | None, text("Post each warning event there, as JSON.", "URL")]


def flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


@reads_files
def serve(
    out: Annotated[Path, text("The folder for forecasts and warnings.", "DIR", "--out", "-o")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT...", help="Folders, quoted globs, stores or station tables."),
    ] = None,
    model: Annotated[
        str | None, text("A model's name, or a run folder.", "MODEL", "--model")
    ] = None,
    config: Annotated[Path | None, text("Settings, sources and sites, in TOML.", "FILE")] = None,
    sites: Annotated[Path | None, text("Sites in TOML, CSV or GeoJSON.", "FILE")] = None,
    threshold: Threshold = None,
    webhook: Webhook = None,
    host: Annotated[str | None, text("Where to listen. By default 127.0.0.1.", "ADDRESS")] = None,
    port: Annotated[int | None, text("By default 8000. 0 takes any free one.", "N")] = None,
    lead: Annotated[str | None, text("How far ahead. By default 60min.", "DURATION")] = None,
    step: Annotated[str | None, text("The time between leads.", "DURATION")] = None,
    bbox: Bbox = None,
    thresholds: Thresholds = None,
    keep: Annotated[str | None, text("How long outputs stay. By default 6h.", "DURATION")] = None,
    stale_after: Annotated[
        str | None, text("When a forecast is too old. By default 20min or 4 steps.", "DURATION")
    ] = None,
    replay: Annotated[bool, flag("--replay", "Play an archive as if it arrived now.")] = False,
    speed: Annotated[float, text("Of a replay. By default 60 times real time.", "N")] = 60.0,
    start: Annotated[str | None, text("Where a replay starts, in UTC.", "TIME")] = None,
    zr: Annotated[str | None, text("a and b of Z = a R^b. By default 200,1.6.", "A,B")] = None,
    device: Device = None,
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
        host=host,
        port=port,
        lead=lead,
        step=step,
        bbox=box(bbox),
        thresholds=numbers(thresholds, "--thresholds", "0.5,2,8", any_count=True),
        keep=keep,
        stale_after=stale_after,
        replay=replay,
        speed=speed,
        start=start,
        zr=numbers(zr, "--zr", "200,1.6"),
        device=device,
        **reading,
    )


@reads_files
def warn(
    forecast: Annotated[Path, typer.Argument(metavar="FORECAST", help="A forecast file.")],
    sites: Annotated[Path, text("Sites in TOML, CSV or GeoJSON.", "FILE")],
    out: Annotated[
        Path | None, text("A folder for CSV, GeoTIFF, GeoJSON and the log.", "DIR", "--out", "-o")
    ] = None,
    observed: Annotated[
        list[str] | None, text("The rain so far, for totals. Repeatable.", "INPUT")
    ] = None,
    threshold: Threshold = None,
    webhook: Webhook = None,
    **reading: Any,
) -> None:
    """Say which sites a forecast puts under warning."""
    table = gustfront.warn(
        forecast,
        sites,
        observed=gustfront.open(observed, **reading) if observed else None,
        threshold=threshold,
        out=out,
        webhook=webhook,
    )
    rows = [("site", "rule", "status", "start (UTC)", "peak", "probability", "note")]
    for row in table.astype(object).where(table.notna(), None).itertuples():
        rows.append(
            (
                "".join(letter if letter.isprintable() else " " for letter in row.site),
                row.rule,
                f"{row.status} (past)" if row.stale else row.status,
                "" if row.start is None else f"{row.start:%Y-%m-%d %H:%M}",
                "" if row.peak is None else f"{row.peak:.3g} {row.unit}",
                "" if row.probability is None else f"{row.probability:.0%}",
                row.note or "",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        typer.echo("  ".join(map(str.ljust, cells, widths)).rstrip())


def fetch(
    feed: Annotated[str, typer.Argument(metavar="FEED", help="mrms, goes-aod or sevir.")],
    out: Annotated[Path, text("The folder to download to.", "DIR", "--out", "-o")],
    latest: Annotated[int | None, text("How many of the newest files. By default 12.", "N")] = None,
    start: Annotated[str | None, text("The start of a period, in UTC.", "TIME")] = None,
    end: Annotated[str | None, text("The end of a period, in UTC.", "TIME")] = None,
    follow: Annotated[bool, flag("--follow", "Go on fetching new files.")] = False,
    keep: Annotated[str | None, text("With --follow, delete older files.", "DURATION")] = None,
    product: Annotated[str | None, text("By default PrecipRate_00.00, or AODC.", "NAME")] = None,
    satellite: Annotated[int | None, text("16 to 19. By default GOES-East.", "N")] = None,
    endpoint: Annotated[str | None, text("Another S3 server with these buckets.", "URL")] = None,
) -> None:
    """Download real weather from public buckets. Rerun it to resume."""
    paths = gustfront.fetch(
        feed,
        out,
        latest=latest,
        start=start,
        end=end,
        follow=follow,
        keep=keep,
        product=product,
        satellite=satellite,
        endpoint=endpoint,
    )
    typer.echo("\n".join(map(str, paths)))
