"""Real observations that arrive one time after another, for as long as a benchmark likes."""

import gzip
import shutil
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np

import gustfront
from benchmarks.common import DATA
from gustfront.io.writers import write_observations

STEP = timedelta(minutes=5)
Arrival = Callable[[], object]


class Files:
    """One file for each time. After the last file, the day runs backward and forward again."""

    options, history = (), 4
    originals: list[Path]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self, number: int) -> Arrival:
        hidden, last = self.folder / ".arriving", len(self.originals) - 1
        original, time = self.originals[last - abs(number % (2 * last) - last)], self.time(number)
        self.write(original, hidden, time)
        return partial(hidden.rename, self.folder / f"{time:%Y%m%d%H%M}{self.suffix}")

    def time(self, number: int) -> datetime:
        return self.start + number * STEP


class Knmi(Files):
    """KNMI's own files, of 765 x 700 pixels."""

    quantity, suffix, start, place = "rain_rate", ".h5", datetime(2010, 8, 26), (52.2, 5.2)
    originals = sorted((DATA / "rain/knmi-2010").glob("*.h5"))
    sites = """[
        {name = "Schiphol", lat = 52.31, lon = 4.76, threshold = 4},
        {name = "Rotterdam", lat = 51.92, lon = 4.48, radius = "10km", threshold = [2, 8]},
        {name = "Veluwe", lat = 52.2, lon = 5.8, radius = "15km", total = 2},
    ]"""

    def write(self, original: Path, path: Path, end: datetime) -> None:
        shutil.copyfile(original, path)
        with h5py.File(path, "r+") as file:
            for name, when in (("start", end - STEP), ("end", end)):
                text = f"{when:%d-%b-%Y;%H:%M:%S}.000".upper()
                file["overview"].attrs[f"product_datetime_{name}"] = np.bytes_(text)


class SmallKnmi(Knmi):
    """The middle 200 x 200 pixels of those files, as NetCDF."""

    suffix = ".nc"

    def write(self, original: Path, path: Path, end: datetime) -> None:
        frame = gustfront.open(original).isel(y=slice(320, 520), x=slice(260, 460))
        write_observations(frame.assign_coords(time=[np.datetime64(end, "ns")]), path)


class Goes(Files):
    """GOES-16 scans of the Camp Fire's smoke, of 192 x 256 pixels."""

    quantity, suffix, start, place = "aod", ".nc", datetime(2018, 11, 15, 17), (38.6, -121.5)
    originals = sorted((DATA / "aod/goes16-camp-fire").glob("*.nc"))
    sites = """[
        {name = "Sacramento", lat = 38.58, lon = -121.49, threshold = 1},
        {name = "Oakland", lat = 37.8, lon = -122.27, radius = "15km", threshold = [0.8, 1.5]},
        {name = "Stockton", lat = 37.96, lon = -121.29, threshold = 1},
    ]"""

    def write(self, original: Path, path: Path, start: datetime) -> None:
        shutil.copyfile(original, path)
        with netCDF4.Dataset(path, "a") as file:
            file.time_coverage_start = f"{start:%Y-%m-%dT%H:%M:%S}.0Z"


class Flanders:
    """A table of 28 stations. It starts with eight days of readings, and grows by 5 minutes."""

    quantity, place, options, history = "wind_speed", (51.02, 3.71), ("--unit", "km/h"), 1
    sites = """[
        {name = "Melle", lat = 50.980438, lon = 3.815763, threshold = 1.5},
        {name = "Ghent", lat = 51.05, lon = 3.72, radius = "10km", threshold = [2, 4]},
        {name = "Antwerp", lat = 51.22, lon = 4.4, threshold = 2},
    ]"""

    def __init__(self, folder: Path) -> None:
        shutil.copy(DATA / "wind/flanders/stations.csv", folder)
        text = gzip.decompress((DATA / "wind/flanders/readings.csv.gz").read_bytes()).decode()
        header, *rows = text.splitlines(keepends=True)
        self._table, self._rows = folder / "readings.csv", defaultdict(list)
        for row in rows:
            self._rows[row[:19]].append(row)
        earlier = (time for time in sorted(self._rows) if time < self._key(0))
        self._table.write_text(header + "".join("".join(self._rows[time]) for time in earlier))

    def _key(self, number: int) -> str:
        return f"{self.time(number):%Y-%m-%d;%H:%M:%S}"

    def prepare(self, number: int) -> Arrival:
        def append() -> None:
            with self._table.open("a") as file:
                file.write("".join(self._rows[self._key(number)]))

        return append

    def time(self, number: int) -> datetime:
        # The whole network was frozen until that morning.
        return datetime(2022, 9, 9, 12) + number * STEP


def feed_for(model: str, small: bool) -> type[Files | Flanders]:
    return {"breeze": Flanders, "haze": Goes}.get(model, SmallKnmi if small else Knmi)
