"""The command `warn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import SITES, Threshold, Webhook, argument, flag, output, text
from gustfront.cli.reading import reads_files


@reads_files
def warn(
    forecast: Annotated[Path, argument("A file that `gustfront forecast` wrote.", "FORECAST")],
    sites: Annotated[Path, SITES],
    out: Annotated[
        Path | None,
        output("Also write the warnings to this folder, as CSV, GeoTIFF and GeoJSON.", "DIR"),
    ] = None,
    observed: Annotated[
        list[str] | None,
        text("The rain that has fallen, for rules on totals. Repeat it for more.", "INPUT"),
    ] = None,
    threshold: Threshold = None,
    webhook: Webhook = None,
    stale_after: Annotated[
        str | None,
        text(
            "No site is clear if the forecast is older than this. The default is 4 steps.",
            "DURATION",
        ),
    ] = None,
    replay: Annotated[
        bool, flag("--replay", "For a past forecast, give the warnings as they were at its time.")
    ] = False,
    **reading: Any,
) -> None:
    """Check a forecast against your sites, and list their warnings."""
    if reading and not observed:
        name = next(iter(reading)).replace("_", "-")
        raise gustfront.GustfrontError(
            "there are no observations to read", f"give --observed, or leave out --{name}"
        )
    table = gustfront.warn(
        forecast,
        sites,
        observed=gustfront.open(observed, **reading) if observed else None,
        threshold=threshold,
        out=out,
        webhook=webhook,
        stale_after=stale_after,
        replay=replay,
    )
    import pandas as pd

    from gustfront.io.table_output import aligned_text

    rows = [
        {
            "site": row.site,
            "rule": row.rule,
            "status": f"{row.status} (past)" if row.replay else row.status,
            "start (UTC)": "" if row.start is None else f"{row.start:%Y-%m-%d %H:%M}",
            "peak": "" if row.peak is None else f"{round(row.peak, 2):.3g} {row.unit}".strip(),
            "probability": "" if row.probability is None else f"{row.probability:.0%}",
            "basis": row.basis,
            "note": row.note or "",
        }
        for row in table.astype(object).where(table.notna(), None).itertuples()
    ]
    typer.echo(aligned_text(pd.DataFrame(rows)))
