"""Skill and speed of `extrapolation` beside pysteps, on frames that are already in memory."""

from benchmarks import drift_peers
from benchmarks.common import cases, print_table, race, skill


def main() -> None:
    test = cases()
    methods = {
        "persistence": lambda: [case.forecast("persistence") for case in test],
        "pysteps extrapolation": lambda: [drift_peers.extrapolation(case) for case in test],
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
