"""Scores beside pysteps, what `--skip` saves, and the cost of ten times the archive."""

import contextlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gustfront
from benchmarks.common import THRESHOLDS, cases, command, print_table, race
from benchmarks.everything.grid_files import KNMI, knmi_files
from gustfront.core.quantities import QUANTITIES
from gustfront.verification.evaluation import FAMILIES
from gustfront.verification.metrics.contingency import count_events
from gustfront.verification.metrics.fields import ObservedField, Settings, event_sums
from gustfront.verification.metrics.formulas import scores_from

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps.verification import detcatscores, spatialscores

SCALES = (5, 15)


def against_pysteps() -> None:
    """Nothing is shared between fields here, although a hindcast shares the observed side."""
    test = cases(storms=(2, 6), knmi=False)
    pairs = [
        pair
        for case in test
        for pair in zip(case.forecast("extrapolation"), case.truth, strict=True)
    ]
    settings = Settings(QUANTITIES["rain_rate"], THRESHOLDS, SCALES, frozenset({"fss"}))

    def our_tables() -> float:
        counts = sum(count_events(forecast, observed, THRESHOLDS) for forecast, observed in pairs)
        sums = {"counts": counts, "pixels": np.full(2, sum(o.size for _, o in pairs))}
        return {name: score(sums) for name, score in scores_from(sums).items()}["csi"][-1]

    def their_tables() -> float:
        for threshold in THRESHOLDS:
            table = detcatscores.det_cat_fct_init(np.nextafter(np.float32(threshold), 0))
            for forecast, observed in pairs:
                detcatscores.det_cat_fct_accum(table, forecast, observed)
            result = detcatscores.det_cat_fct_compute(table)
        return result["CSI"]

    def our_fss() -> float:
        total = 0
        for forecast, observed in pairs:
            truth = ObservedField(observed, settings)
            total += event_sums(truth.prepare_forecast(forecast[truth.region]), truth)[
                f"fss_{SCALES[-1]}"
            ]
        return 1 - total[-1, 0] / total[-1, 1]

    def their_fss() -> float:
        for scale in SCALES:
            for threshold in THRESHOLDS:
                sums = spatialscores.fss_init(threshold, scale)
                for forecast, observed in pairs:
                    spatialscores.fss_accum(sums, forecast, observed)
        return spatialscores.fss_compute(sums)

    rows = []
    for name, ours, theirs in (
        ("Contingency", our_tables, their_tables),
        ("FSS", our_fss, their_fss),
    ):
        seconds = race({"ours": ours, "pysteps": theirs}, rounds=3)
        rows.append(
            {
                "Scores": name,
                **{
                    f"{who}, ms a field": f"{1e3 * s / len(pairs):.2f}"
                    for who, s in seconds.items()
                },
                "Ratio": f"{seconds['pysteps'] / seconds['ours']:.1f}",
                "Difference": f"{abs(ours() - theirs()):.0e}",
            }
        )
    print_table(rows)


def skipping() -> None:
    """What `--skip` saves, with a case at every frame."""
    radar = gustfront.open(KNMI).isel(time=slice(40, 64))
    hindcast = partial(gustfront.verify, radar, "extrapolation")
    seconds = race({"All scores": hindcast, "`--skip`": partial(hindcast, skip=FAMILIES)}, rounds=3)
    print_table([{name: f"{each:.2f} s" for name, each in seconds.items()}])


def tenfold() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1000):
            folder = knmi_files(Path(scratch, str(count)), count)
            seconds, gigabytes = command(
                "verify",
                folder,
                "--model=extrapolation",
                "--lead=15min",
                "-o",
                Path(scratch, "out"),
            )
            rows.append(
                {
                    "KNMI files": str(count),
                    "Seconds": f"{seconds:.1f}",
                    "Peak GB": f"{gigabytes:.2f}",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    for part in (against_pysteps, skipping, tenfold):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
