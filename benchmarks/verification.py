"""Scores beside pysteps, where a hindcast's time goes, and the cost of ten times the archive."""

import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gustfront
from benchmarks.common import DATA, THRESHOLDS, cases, command, print_table, race
from benchmarks.everything.grid_files import knmi_files
from gustfront.core import arrays, workers
from gustfront.core.quantities import QUANTITIES
from gustfront.io import readers
from gustfront.verification.evaluation import FAMILIES
from gustfront.verification.hindcast.models import Forecaster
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


def outside_share(source: Path, model: str, skip: Sequence[str]) -> dict[str, str]:
    """On one thread, so that the time inside reading and forecasting can be told from the rest."""
    spent, depth = 0.0, 0

    def timed(work: Callable) -> Callable:
        def run(*arguments: object) -> object:
            nonlocal spent, depth
            start, depth = time.perf_counter(), depth + 1
            try:
                return work(*arguments)
            finally:
                depth -= 1
                spent += 0 if depth else time.perf_counter() - start

        return run

    gustfront.load_model(model)  # importing torch is no part of a hindcast
    run_model = Forecaster.__call__
    with (
        patch.object(workers, "THREADS", 1),
        patch.object(arrays, "THREADS", 1),
        patch.object(readers, "_load", timed(readers._load)),
        patch.object(Forecaster, "__call__", timed(lambda *a: iter(list(run_model(*a))))),
    ):
        start = time.perf_counter()
        archive = timed(gustfront.open_archive)(source)
        scores = gustfront.verify(archive, model, every="30min", skip=skip)
        total = time.perf_counter() - start
    return {
        "Hindcast": f"{source.stem}, {Path(model).name}, {scores.cases} cases",
        "Scores": "contingency and continuous" if skip else "all",
        "Seconds": f"{total:.1f}",
        "Outside reading and forecasting": f"{1 - spent / total:.0%}",
    }


def tenfold() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100, 1000):
            folder = knmi_files(Path(scratch, str(count)), count)
            seconds, gigabytes = command(
                "verify", folder, "--lead", "30min", "-o", Path(scratch, "out")
            )
            rows.append(
                {
                    "KNMI files": str(count),
                    "Seconds": f"{seconds:.1f}",
                    "Peak GB": f"{gigabytes:.2f}",
                }
            )
    print_table(rows)


def main(runs: list[str]) -> None:
    """Saved runs, given as arguments, get a hindcast too."""
    against_pysteps()
    jobs = [(DATA / "rain/knmi-2010", "extrapolation")]
    jobs += [(DATA / "rain/us-storms/storm-7.nc", model) for model in ("extrapolation", *runs)]
    print_table([outside_share(*job, skip) for job in jobs for skip in ((), FAMILIES)])
    tenfold()


if __name__ == "__main__":
    main(sys.argv[1:])
