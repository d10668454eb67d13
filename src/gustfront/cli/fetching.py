"""The command `fetch`."""

from pathlib import Path
from typing import Annotated

import typer

import gustfront
from gustfront.cli.options import argument, flag, output, text


def fetch(
    feed: Annotated[str, argument("What to download: mrms, goes-aod, hrrr, gfs or sevir.", "FEED")],
    out: Annotated[Path, output("The folder to download to.", "DIR")],
    latest: Annotated[
        int | None,
        text("How many of the newest to take. The default is 12 files, or 2 model runs.", "N"),
    ] = None,
    start: Annotated[str | None, text("The start of the period to take, in UTC.", "TIME")] = None,
    end: Annotated[str | None, text("The end of the period to take, in UTC.", "TIME")] = None,
    follow: Annotated[
        bool, flag("--follow", "Keep running, and download new files as they appear.")
    ] = False,
    keep: Annotated[
        str | None, text("With --follow, delete files that are older than this.", "DURATION")
    ] = None,
    product: Annotated[
        str | None,
        text(
            "The product, such as PrecipRate_00.00 of MRMS or AODF of GOES. "
            "For a weather model, choose from rain,wind,dust.",
            "NAME",
        ),
    ] = None,
    satellite: Annotated[
        int | None, text("The GOES satellite, from 16 to 19. The default is GOES-East.", "N")
    ] = None,
    lead: Annotated[
        str | None,
        text(
            "How much of each model run to take. The default is 9h of HRRR, or 18h of GFS.",
            "DURATION",
        ),
    ] = None,
    endpoint: Annotated[
        str | None, text("Download from this S3 server in place of AWS.", "URL")
    ] = None,
) -> None:
    """Download public radar, satellite or weather model data.

    If a download is interrupted, run the same command again to continue it.
    """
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
        lead=lead,
        endpoint=endpoint,
    )
    typer.echo("\n".join(map(str, paths)))
