"""Skill of the `stgaf` recipe: `flanders FOLDER` or `simulated FOLDER`. Runs there are reused."""

import sys
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gustfront
from benchmarks.common import DATA, print_table, silenced
from gustfront.verification.results import with_interval

HISTORY, LEADS = 10, 24


def trained(folder: Path, data, **options):
    if not (folder / "run.json").exists():
        start = time.process_time()
        gustfront.train("stgaf", data, out=folder, **options)
        print(f"{folder.name}: {(time.process_time() - start) / 60:.1f} minutes of one core")
    return gustfront.load_model(folder)


def autoregression(stations, cuts) -> float:
    """How far below persistence's RMSE one least-squares fit on each station's own past is."""
    speeds = stations["wind_speed"].to_pandas().asfreq("5min")

    def windows(table):
        rows = sliding_window_view(table.to_numpy(), HISTORY + LEADS, axis=0)
        rows = rows[~np.isnan(rows).any(axis=2)]
        return np.c_[np.ones(len(rows)), rows[:, :HISTORY]], rows[:, HISTORY:]

    fit = np.linalg.lstsq(*windows(speeds[: cuts[0]]))[0]
    past, future = windows(speeds[cuts[1] :])
    return 1 - np.sqrt(np.mean((past @ fit - future) ** 2) / np.mean((past[:, -1:] - future) ** 2))


def flanders(folder: Path) -> None:
    """The first 70% of the period trains, the next 10% validates, and the rest is scored."""
    source = DATA / "wind/flanders"
    stations = gustfront.open_stations(source, unit="km/h")
    archive = gustfront.open_archive(source, unit="km/h")
    first, last = stations["time"].values[[0, -1]].astype("datetime64[m]")
    cuts = [first + (last - first) * share // 10 for share in (7, 8)]
    split = {"train": [f"{first}/{cuts[0]}"], "validate": [f"{cuts[0]}/{cuts[1]}"]}
    run = trained(folder / "flanders", archive, split=split, max_time="20min")
    models = [run, silenced(folder / "flanders")]
    scores = gustfront.verify(archive, models, lead="2h", start=cuts[1], stations=True)
    print(scores.scope())
    base = scores.get("persistence", "rmse")[0]
    rows = [
        {
            "model": name,
            "station RMSE, m/s": with_interval(*scores.get(name, "rmse")),
            "below persistence": f"{1 - scores.get(name, 'rmse')[0] / base:.1%}",
        }
        for name in scores.models
    ]
    linear = f"{autoregression(stations, cuts):.1%}"
    print_table([*rows, {"model": "linear autoregression", "below persistence": linear}])
    print(
        "RMSE less persistence's:",
        with_interval(*scores.get(run.name, "rmse", minus="persistence")),
    )


def simulated(folder: Path) -> None:
    """Seeds 0-39 train and 40-43 validate. Seeds 1000-1011 are scored."""
    train, validate, test = (
        [gustfront.simulate_wind(seed=seed) for seed in seeds]
        for seeds in (range(40), range(40, 44), range(1000, 1012))
    )
    runs = [
        trained(folder / name, train, validate=validate, overrides={"network.radar": radar})
        for name, radar in (("radar", True), ("no-radar", False))
    ]
    scores = gustfront.verify(test, runs, lead="2h", every="30min", skip=["fss", "ssim", "spectra"])
    print(scores.scope())
    columns = {"CSI-M": ("csi_mean",), "CSI at 10.8 m/s": ("csi", 10.8), "RMSE": ("rmse",)}
    pairs = [(name, None) for name in scores.models]
    print_table(
        [
            {"model": f"{name} less {other}" if other else name}
            | {k: with_interval(*scores.get(name, *v, minus=other)) for k, v in columns.items()}
            for name, other in [*pairs, ("radar", "persistence"), ("radar", "no-radar")]
        ]
    )


if __name__ == "__main__":
    {"flanders": flanders, "simulated": simulated}[sys.argv[1]](Path(sys.argv[2]))
