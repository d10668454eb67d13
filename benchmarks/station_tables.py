"""Reading and checking station tables, against `pandas.read_csv` of the same files."""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gustfront
from benchmarks.common import DATA, print_table
from gustfront.core.frames import ReadOptions
from gustfront.io.stations.growing import GrowingTable


def cpu_seconds(*works) -> list[float]:
    """The least of five turns each."""

    def timed(work) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return np.min([[timed(work) for work in works] for _ in range(5)], axis=0).tolist()


def network(stations: int, times: int) -> pd.DataFrame:
    """Simulated readings at ten minutes."""
    rng = np.random.default_rng(0)
    places = pd.DataFrame({"station": [f"S{i}" for i in range(stations)]})
    places[["lat", "lon"]] = rng.uniform((48, 5), (54, 14), (stations, 2)).round(4)
    clock = pd.date_range("2024-06-01", periods=times, freq="10min").strftime("%Y-%m-%dT%H:%MZ")
    table = pd.DataFrame({"time": clock}).merge(places, how="cross")
    table["speed (m/s)"] = rng.gamma(4, 1.2, len(table)).round(1)
    table["gust (m/s)"] = (1.5 * table["speed (m/s)"]).round(1)
    return table.assign(direction=rng.integers(0, 360, len(table)))


def main(folder: Path) -> None:
    network(1000, 144).to_csv(folder / "day.csv", index=False)
    network(1000, 1440).to_csv(folder / "ten-days.csv", index=False)
    (folder / "each").mkdir()
    for name, own in network(100, 1440).groupby("station"):
        own.to_csv(folder / f"each/{name}.csv", index=False)
    cases = {
        "Flanders": (DATA / "wind/flanders", ";", {"unit": "km/h"}),
        "Switzerland": (DATA / "wind/swiss", ",", {"timezone": "Europe/Zurich"}),
        "One mast for years": (DATA / "wind/long/TOKW1.csv.gz", ",", {}),
        "Boston, 3,864 rows": (DATA / "rain/boston/asos.csv", ",", {}),
        "1,000 stations, a day": (folder / "day.csv", ",", {}),
        "1,000 stations, ten days": (folder / "ten-days.csv", ",", {}),
        "100 files, ten days": (folder / "each", ",", {}),
    }
    rows = []
    for name, (path, separator, options) in cases.items():
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        ours, theirs = cpu_seconds(
            lambda path=path, options=options: gustfront.open_stations(path, **options),
            lambda files=files, sep=separator: [pd.read_csv(file, sep=sep) for file in files],
        )
        rows.append({"Table": name, "CPU s": f"{ours:.3f}", "x read_csv": f"{ours / theirs:.1f}"})
    print_table(rows)

    path = folder / "ten-days.csv"
    table = GrowingTable(path, ReadOptions(), keep=np.timedelta64(1, "D"))
    table.read()
    added = network(1000, 1).assign(time="2024-06-11T00:00Z").to_csv(index=False, header=False)

    def grow() -> None:
        with path.open("a") as file:
            file.write(added)
        table.read()

    more, whole = cpu_seconds(grow, lambda: pd.read_csv(path))
    print(f"A further reading from each of 1,000 stations: {more / whole:.2f} x read_csv")


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
