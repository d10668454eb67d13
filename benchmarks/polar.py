"""Polar volumes beside Py-ART, and how well three radars agree: `python -m benchmarks.polar`."""

import contextlib
import io
import itertools
import warnings
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

import gustfront
from benchmarks.common import DATA, print_table
from benchmarks.radar_readers import cpu_seconds
from gustfront.core.grid import Grid, transformer
from gustfront.core.quantities import rain_from_reflectivity
from gustfront.io.readers.polar import composites, gridding, lowest_beam
from gustfront.io.readers.polar.volumes import beam


def agreement(paths: list[Path]) -> dict[str, tuple[float, float, float]]:
    """For each pair, where both see over 10 dBZ within 150 km.

    Gives the correlation of dBZ, the median difference, and the shift in km that fits best.
    """
    radars = {path.name[:5]: gustfront.open(path) for path in paths}
    found = {}
    for (name, a), (other, b) in itertools.combinations(radars.items(), 2):
        here, there = Grid.of(a), Grid.of(b)
        x, y = np.meshgrid(here.x, here.y)
        east, north = transformer(here.crs, there.crs).transform(x, y)
        places = np.float32([(east - there.west) / there.dx, (there.north - north) / there.dy])
        theirs = cv2.remap(b["reflectivity"].values[0], *places, cv2.INTER_NEAREST)
        ours = a["reflectivity"].values[0]
        rows, columns = np.nonzero(np.maximum(np.hypot(x, y), np.hypot(east, north)) < 150_000)
        fits = {}
        for down, right in itertools.product(range(-4, 5), repeat=2):
            pair = np.array([ours[rows, columns], theirs[rows + down, columns + right]])
            pair = pair[:, (pair > 10).all(axis=0)]
            fits[down, right] = np.corrcoef(pair)[0, 1], np.median(pair[0] - pair[1])
        found[f"{name}, {other}"] = *fits[0, 0], np.hypot(*max(fits, key=fits.get))
    return found


def _unfiltered(sweeps, gate):
    """The lowest sweep as it was measured, in place of `lowest_good_beam`."""
    ground = gate * (np.arange(np.ceil(sweeps[0].reach / gate)) + 0.5)
    z = lowest_beam._resampled(sweeps[0], 360, ground)
    return z, np.broadcast_to(beam(ground, sweeps[0].elevation)[1].astype(np.float32), z.shape)


def clutter(name: str, paths: list[Path]) -> dict[str, str]:
    """For each frame on average, without the filters and with them."""
    with mock.patch.object(composites, "lowest_good_beam", _unfiltered):
        before = gustfront.open(paths)["reflectivity"].values
    after = gustfront.open(paths)["reflectivity"].values
    row = {"Volumes": name}
    for level in (7, 20):
        counts = ((each > level).sum() / len(each) for each in (before, after))
        row[f"Pixels over {level} dBZ"] = "{:,.0f} to {:,.0f}".format(*counts)
    kept = np.nansum(rain_from_reflectivity(after)) / np.nansum(rain_from_reflectivity(before))
    return row | {"Rain removed": f"{1 - kept:.1%}"}


def against_pyart(path: Path) -> dict[str, str]:
    with contextlib.redirect_stdout(io.StringIO()):
        import pyart

    grid = Grid.of(gustfront.open(path))
    limits = (1000, 1000), (grid.y[-1], grid.y[0]), (grid.x[0], grid.x[-1])

    def theirs(sweeps: int | None = None) -> None:
        radar = pyart.aux_io.read_odim_h5(str(path))
        if sweeps:
            radar = radar.extract_sweeps(np.argsort(radar.fixed_angle["data"])[:sweeps])
        pyart.map.grid_from_radars(radar, (1, *grid.shape), limits)

    def first() -> None:
        gridding._samples.cache_clear()
        gustfront.open(path).load()

    contenders = {
        "Py-ART": theirs,
        "Py-ART, two sweeps": lambda: theirs(2),
        "ours, first": first,
        "ours, later": lambda: gustfront.open(path).load(),
    }
    with warnings.catch_warnings(action="ignore"):
        seconds = cpu_seconds(contenders, rounds=3)
    ratios = {
        f"{name} / ours, first": f"{seconds[name] / seconds['ours, first']:.1f}"
        for name in list(contenders)[:2]
    }
    return {"Volume": path.name} | {k: f"{1000 * s:.0f} ms" for k, s in seconds.items()} | ratios


if __name__ == "__main__":
    volumes = sorted((DATA / "formats/polar").glob("be*"))
    print_table([against_pyart(path) for path in volumes])
    dry = sorted((DATA / "rain/helchteren-polar").iterdir())
    print_table([clutter("Helchteren, dry", dry), clutter("Belgium, storms", volumes)])
    print_table(
        [
            {"Radars": pair, "Correlation": f"{r:.2f}", "dB": f"{dB:+.1f}", "km": f"{km:.1f}"}
            for pair, (r, dB, km) in agreement(volumes).items()
        ]
    )
