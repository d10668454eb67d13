"""Skill of saved runs on storms 7-9, beside `extrapolation`: give their folders as arguments."""

import sys

import gustfront
from benchmarks.common import cases, print_table, silenced, skill


def main(runs: list[str]) -> None:
    test = cases(knmi=False)
    rows = []
    models = [gustfront.load_model(name) for name in ("extrapolation", *runs)]
    models += [silenced(run) for run in runs if gustfront.load_model(run).module.gain is not None]
    for model in models:
        row = {"Model": model.name, **skill(test, (case.forecast(model) for case in test))}
        baseline = (rows or [row])[0]
        rows.append(row | {"ratio": f"{float(row['CSI-M']) / float(baseline['CSI-M']):.3f}"})
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
