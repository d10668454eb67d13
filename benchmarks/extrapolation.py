"""Skill and speed of `extrapolation` beside pysteps, on frames that are already in memory."""

import contextlib
import io

import numpy as np

from benchmarks.common import LEADS, Case, cases, print_table, race, skill

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps import motion, nowcasts
    from pysteps.utils import transformation


def pysteps_extrapolation(case: Case) -> np.ndarray:
    """As its examples do it: Lucas-Kanade on three frames in decibels."""
    rain = case.history["rain_rate"].values[-3:].astype(float)
    decibels, _ = transformation.dB_transform(rain, threshold=0.1, zerovalue=-15.0)
    velocity = motion.get_method("LK")(decibels)
    decibels[~np.isfinite(decibels)] = -15.0
    moved = nowcasts.get_method("extrapolation")(decibels[-1], velocity, LEADS)
    return transformation.dB_transform(moved, threshold=-10.0, inverse=True)[0]


def main() -> None:
    test = cases()
    methods = {
        "persistence": lambda: [case.forecast("persistence") for case in test],
        "pysteps extrapolation": lambda: [pysteps_extrapolation(case) for case in test],
        "extrapolation": lambda: [case.forecast("extrapolation") for case in test],
    }
    seconds = race(methods, rounds=3)
    print_table(
        [
            {
                "Method": name,
                **skill(test, run()),
                "ms a case": f"{1e3 * seconds[name] / len(test):.0f}",
            }
            for name, run in methods.items()
        ]
    )
    print(f"{seconds['pysteps extrapolation'] / seconds['extrapolation']:.1f}x faster than pysteps")


if __name__ == "__main__":
    main()
