"""The examples in the docs, and small simulated inputs under the names that they use."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import xarray as xr

import gustfront
from tests import stations
from tests.weather import showers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r'^ *```(\w*)(?: title="(.+?)")?\n(.*?)^ *```$', re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each with its language, and the file that it stands for if it has a title."""
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def commands(script):
    """The words of each simple command."""
    for line in script.replace("\\\n", " ").splitlines():
        words = []
        for word in [*shlex.split(line, comments=True), ";"]:
            if word in (";", "&", "&&", "|", ">"):
                yield from [words] if words else []
                words = []
            else:
                words.append(word)


def _frames(name, unit, values, start, minutes, west, north, degrees):
    count, rows, columns = values.shape
    times = np.datetime64(start, "ns") + np.timedelta64(minutes, "m") * np.arange(count)
    lat = "lat", north - degrees[0] * np.arange(rows), {"units": "degrees_north"}
    lon = "lon", west + degrees[1] * np.arange(columns), {"units": "degrees_east"}
    field = ("time", "lat", "lon"), values.astype(np.float32), {"units": unit}
    return xr.Dataset({name: field}, {"time": times, "lat": lat, "lon": lon})


def _rain(start, seed, count=40):
    values = showers((40, 40), np.arange(count) - count / 2, (0.4, 0.1), seed=seed)
    return _frames("rain_rate", "mm/h", values, start, 5, 4.4, 52.6, (0.018, 0.03))


def _aod(start, count):
    values = 0.2 + showers((24, 24), np.arange(count) - count / 2, (0.3, 0.1)) / 10
    return _frames("aod", "1", values.clip(0, 4), start, 5, -122.5, 39.5, (0.03, 0.04))


def make_inputs(folder):
    files = {
        "radar/rain.nc": _rain("2010-08-26T03:30", 0, 20),
        "held-out/rain.nc": _rain("2022-06-01T12:00", 1),
        "archive/2023/a.nc": _rain("2023-06-01T12:00", 2),
        "archive/2023/b.nc": _rain("2023-07-01T12:00", 3),
        "archive/2024/a.nc": _rain("2024-06-01T12:00", 4),
        "aod/aod.nc": _aod("2018-11-15T17:00", 60),
    }
    for name, frames in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frames.to_netcdf(folder / name)
    shutil.copytree(folder / "archive/2023", folder / "cases")
    for name, day, count in (("stations", 13, 144), ("later", 20, 30)):
        (folder / name).mkdir()
        table = stations.readings(count, f"2024-06-{day}", seed=day)
        stations.save(table, folder / name / "readings.csv")


def python_names():
    """What the examples take as given."""
    import torch

    observations = gustfront.open("radar/")
    return {
        "gustfront": gustfront,
        "torch": torch,
        "observations": observations,
        "archive": gustfront.open_archive("archive/"),
        "array": observations["rain_rate"].values[:6],
    }
