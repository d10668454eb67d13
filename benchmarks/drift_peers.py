"""pysteps' methods on the rain benchmark, as its examples run them.

STEPS takes a minute a case and LINDA two, so their forecasts are kept in the user's cache folder.
"""

import contextlib
import hashlib
import io
import os
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.common import LEADS, Case
from gustfront.core.grid import Grid
from gustfront.core.times import MINUTE
from gustfront.io.atomic import atomic_output

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps import motion, nowcasts
    from pysteps.utils import transformation

MEMBERS = 20
CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "gustfront-benchmarks"


def _inputs(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rain, three frames of it in decibels, and Lucas-Kanade motion from those."""
    rain = case.history["rain_rate"].values.astype(float)
    decibels, _ = transformation.dB_transform(rain[-3:], threshold=0.1, zerovalue=-15.0)
    velocity = motion.get_method("LK")(decibels)
    decibels[~np.isfinite(decibels)] = -15.0
    return np.nan_to_num(rain), decibels, velocity


def _rain(decibels: np.ndarray) -> np.ndarray:
    return transformation.dB_transform(decibels, threshold=-10.0, inverse=True)[0]


def extrapolation(case: Case) -> np.ndarray:
    _, decibels, velocity = _inputs(case)
    return _rain(nowcasts.get_method("extrapolation")(decibels[-1], velocity, LEADS))


def sprog(case: Case) -> np.ndarray:
    _, decibels, velocity = _inputs(case)
    method = nowcasts.get_method("sprog")
    return _rain(method(decibels, velocity, LEADS, n_cascade_levels=6, precip_thr=-10.0))


def anvil(case: Case) -> np.ndarray:
    rain, _, velocity = _inputs(case)
    return nowcasts.get_method("anvil")(rain, velocity, LEADS, ar_order=2, ar_window_radius=25)


def linda(case: Case) -> np.ndarray:
    rain, _, velocity = _inputs(case)
    method = nowcasts.get_method("linda")
    return method(rain[-3:], velocity, LEADS, max_num_features=15, add_perturbations=False)


def steps(case: Case) -> np.ndarray:
    """`(member, lead, y, x)`."""
    _, decibels, velocity = _inputs(case)
    members = nowcasts.get_method("steps")(
        decibels,
        velocity,
        LEADS,
        MEMBERS,
        n_cascade_levels=6,
        precip_thr=-10.0,
        kmperpixel=Grid.of(case.history).resolution / 1000,
        timestep=np.diff(case.history["time"].values)[0] / MINUTE,
        noise_method="nonparametric",
        vel_pert_method="bps",
        mask_method="incremental",
        seed=24,
    )
    return _rain(members)


PEERS = {
    "extrapolation": extrapolation,
    "ANVIL": anvil,
    "S-PROG": sprog,
    "STEPS": steps,
    "LINDA": linda,
}


def run(method: Callable[[Case], np.ndarray], case: Case) -> tuple[np.ndarray, float]:
    """A peer's forecast, and the CPU seconds that it took."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        return method(case).astype(np.float32), time.process_time() - start


def cached(name: str, case: Case) -> tuple[np.ndarray, float]:
    """`run`, once for each input and version of pysteps."""
    key = hashlib.sha256(case.history["rain_rate"].values.tobytes()).hexdigest()[:16]
    path = CACHE / f"pysteps-{version('pysteps')}-{name}-{key}.npz"
    if not path.exists():
        forecast, seconds = run(PEERS[name], case)
        with atomic_output(path) as scratch, scratch.open("wb") as file:
            np.savez(file, forecast=forecast, seconds=seconds)
    with np.load(path) as stored:
        return stored["forecast"], float(stored["seconds"])
