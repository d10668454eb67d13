"""`report`: scores as CSV files and as one page that opens offline."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import jinja2
import matplotlib as mpl
import pandas as pd

import gustfront
from gustfront.display.maps import clock
from gustfront.display.report import charts, tables
from gustfront.display.report.error_maps import error_maps, example_heading, example_maps
from gustfront.display.report.pictures import STYLE, model_key
from gustfront.io.atomic import PathLike, atomic_output
from gustfront.io.table_output import csv_text
from gustfront.verification.intervals import MIN_EVENTS
from gustfront.verification.results import Scores

_MAX_GROUPS_SHOWN = 60
_MAIN = ("csi_mean", "csi", "brier", "crps", "mae", "rmse", "volume", "range_share", "coverage")
_BREAKDOWNS = {
    "intensity": "By the level that 1% of the observed {points} reach at the start",
    "coverage": "By the share of the {points} that were there at the start",
    "season": "By season",
    "event": "By event",
}
_DUST = {
    "intensity": "The share of the observed pixels in each class of AOD, for each part of the data",
    "quantiles": "Tail quantiles",
    "residuals": "Residuals by observed AOD",
    "wind_directions": "Residuals by where the mean wind comes from (m/s, at 100 m or else 10 m)",
    "regimes": "Physics activation in strong wind (from 8 m/s) and in strong shear (from 0.03/s)",
}


def report(
    scores: Scores, out: PathLike, sections: Mapping[str, pd.DataFrame] | None = None
) -> Path:
    """Write scores.csv, differences.csv, breakdowns.csv and report.html. Returns the last.

    For AOD there is also a dust_*.csv for each of the dust diagnostics, and with sites there are
    warnings*.csv. `sections` are further tables for the page, by title.
    """
    folder = Path(out).expanduser()
    files = {
        "scores.csv": csv_text(scores.table),
        "differences.csv": csv_text(scores.differences),
        "breakdowns.csv": csv_text(scores.breakdowns),
        **{f"dust_{name}.csv": csv_text(table) for name, table in scores.dust().items()},
        **(scores.warnings.files() if scores.warnings else {}),
        "report.html": _page(scores, sections or {}),
    }
    for name, text in files.items():
        with atomic_output(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="")
    return folder / "report.html"


def _breakdowns(scores: Scores, score: str) -> Iterator[tables.Table]:
    for by, title in _BREAKDOWNS.items():
        heading = f"{scores.labels[score]} {title[0].lower()}{title[1:]}"
        heading = heading.format(points=scores.points)
        if table := tables.breakdown_table(scores, heading, by, score, _MAX_GROUPS_SHOWN):
            yield table


def _page(scores: Scores, sections: Mapping[str, pd.DataFrame]) -> str:
    loader = jinja2.PackageLoader("gustfront.display.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    with mpl.rc_context(STYLE):
        pictures = {
            "leads": list(charts.skill_by_lead(scores)),
            "performance": list(charts.performance_diagram(scores)),
            "reliability": list(charts.reliability_diagrams(scores)),
            "warnings": list(charts.warning_reliability(scores)),
            "ranks": list(charts.rank_histograms(scores)),
            "spectra": list(charts.power_spectra(scores)),
            "errors": list(error_maps(scores)),
        }
        examples = [
            (example_heading(e), e.event, clock(e.time), list(example_maps(scores, e)))
            for e in scores.examples
        ]
    dust = [
        tables.plain_table(_DUST[name], table.rename(columns=lambda c: c.replace("_", " ")))
        for name, table in scores.dust().items()
    ]
    observed, charted = scores.observed_thresholds, charts.charted_thresholds(scores)
    warned = tables.warning_tables(scores.warnings, scores.ranking) if scores.warnings else ()
    broken_down = dict.fromkeys([scores.headline, *["rmse"] * bool(dust)])
    return environment.get_template("page.html.j2").render(
        scores=scores,
        main=tables.score_table(scores, "Main scores", [scores.headline, *_MAIN], observed),
        every=tables.score_table(scores, "Every score", scores.labels, scores.thresholds),
        differences=[table for table in tables.difference_tables(scores) if table.groups],
        sections=[tables.plain_table(*section) for section in sections.items()],
        warnings=list(islice(warned, charts.MOST_RULES)),
        breakdowns=[table for score in broken_down for table in _breakdowns(scores, score)],
        dust=dust,
        pictures=pictures,
        examples=examples,
        key=model_key(scores),
        uncharted=[scores.amount(level) for level in observed if level not in charted],
        has_intervals=scores.table["low"].notna().any(),
        min_events=MIN_EVENTS,
        version=gustfront.__version__,
    )
