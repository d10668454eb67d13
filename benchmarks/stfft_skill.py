"""Skill of saved runs on storms 7-9, beside `extrapolation`: give their folders as arguments."""

import sys

import gustfront
from benchmarks.common import cases, print_table, skill


def main(runs: list[str]) -> None:
    test = cases(knmi=False)
    rows = []
    for model in map(gustfront.load_model, ["extrapolation", *runs]):
        row = {"Model": model.name, **skill(test, (case.forecast(model) for case in test))}
        baseline = (rows or [row])[0]
        rows.append(row | {"ratio": f"{float(row['CSI-M']) / float(baseline['CSI-M']):.3f}"})
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
