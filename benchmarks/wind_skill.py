"""What STGAF-Net adds to `breeze`: `flanders FOLDER` or `simulated FOLDER`, then any recipe keys
as key=value. Runs in the folder are reused. `boston` checks the chain on real radar and wind."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.verification.wording import with_interval


def trained(folder: Path, data, **options):
    if not (folder / "run.json").exists():
        gustfront.train("stgaf", data, out=folder, **options)
    run = gustfront.load_model(folder)
    print("best epoch:", run.manifest.best_epoch)
    return run


def show(scores, columns) -> None:
    print(scores.scope())
    _, *others, last = scores.models
    pairs = [*((name, None) for name in scores.models), *((last, other) for other in others)]
    print_table(
        [
            {"model": f"{name} minus {other}" if other else name}
            | {k: with_interval(*scores.get(name, *v, minus=other)) for k, v in columns.items()}
            for name, other in pairs
        ]
    )


def flanders(folder: str, *overrides: str) -> None:
    """Five days train, two validate, and the second week is scored."""
    archive = gustfront.open_archive(DATA / "wind/flanders", unit="km/h")
    split = {"train": ["2022-09-01/2022-09-05"], "validate": ["2022-09-06/2022-09-07"]}
    run = trained(Path(folder, "stgaf-flanders"), archive, split=split, overrides=overrides)
    scores = gustfront.verify(
        archive,
        ["breeze", run],
        lead="2h",
        step="30min",
        start="2022-09-08",
        every="2h",
        stations=True,
    )
    show(scores, {"RMSE": ("rmse",), "CRPS": ("crps",), "in 10-90%": ("range_share",)})


def simulated(folder: str, *overrides: str) -> None:
    """Seeds 0-15 train and 40-41 validate. Seeds 1000-1007 are scored."""
    train, validate, test = (
        [gustfront.simulate_wind(seed=seed, size=64) for seed in seeds]
        for seeds in (range(16), range(40, 42), range(1000, 1008))
    )
    runs = [
        trained(Path(folder, name), train, validate=validate, overrides=[*overrides, *own])
        for name, own in (("stgaf-no-radar", ["network.radar=false"]), ("stgaf-radar", []))
    ]
    skip = ["pooled", "fss", "ssim", "overlap", "spectra", "maps"]
    scores = gustfront.verify(test, ["breeze", *runs], lead="2h", every="1h", skip=skip)
    show(
        scores, {"RMSE": ("rmse",), "CSI at 10.8": ("csi", 10.8), "Brier at 10.8": ("brier", 10.8)}
    )


def boston() -> None:
    """Three hours are too few to learn from, so the short training only shows that it runs."""
    folder = DATA / "rain/boston"
    reading = {"quantity": "wind_speed", "timezone": "UTC"}
    both = gustfront.open([folder / "asos.csv", folder / "radar.nc"], **reading)
    times = both["time"].values
    print(dict(both.sizes), list(both.data_vars), times[[0, -1]])
    for guidance in (None, folder / "hrrr"):
        scores = gustfront.verify(both, stations=True, step="30min", every="2h", guidance=guidance)
        print("with HRRR:" if guidance else "alone:", scores.scope())
        print({name: round(scores.get(name, "rmse")[0], 3) for name in scores.models})
    echo = [
        index for index in range(len(times))[::6] if both["reflectivity"][index].notnull().any()
    ]
    both = both.isel(time=slice(echo[0], echo[-1] + 1))
    brief = {"history": 3, "leads": 3, "epochs": 1, "steps_per_epoch": 4, "validation_windows": 1}
    with tempfile.TemporaryDirectory() as scratch:
        run = gustfront.train("stgaf", both, out=scratch, overrides=brief | {"buffer": 0})
        nowcast = gustfront.forecast(both, run)
    print(run.needs.inputs, np.isfinite(nowcast["station_value"]).sum().item(), "station values")


if __name__ == "__main__":
    {"flanders": flanders, "simulated": simulated, "boston": boston}[sys.argv[1]](*sys.argv[2:])
