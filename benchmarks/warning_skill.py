"""How well warnings' chances verify: `python -m benchmarks.warning_skill [--side tune]`.

Each case is an hour's forecast at random points and 10 km circles. A site counts if it was
observed throughout and was not yet over the threshold. The side `others` has three radars that no
weights learned from. `finland` is for weights from `warning_weights --without finland`.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.warning_cases import Case, cases_of, files_of, observed_totals, plain_cases
from gustfront.alerts.chances import network, totals
from gustfront.alerts.chances.rates import rate_chances, rate_features

RATES, AMOUNTS = (2, 8, 30), (2, 10)
SITES = 1500
ENOUGH = 200
"""Cases that a bin of 0.1 must hold to be judged."""
HOUR = np.timedelta64(3600, "s")


def _known(case: Case) -> np.ndarray:
    forecast = case.series.probability.mean[1:, 0]
    return ~np.isnan(case.mean[case.now :]).any(0) & ~np.isnan(forecast).any(0)


def rate_rows(case: Case, level: float) -> np.ndarray:
    """By site: radius, event, chance, the likeliest pixel's chance, and the plain rule's answer."""
    series, sites = case.series, np.arange(len(case.radii))
    asked = series, sites, np.full(len(sites), level, np.float32), slice(1, len(series.times))
    reached = np.fmax.reduce(case.highest[case.now + 1 :]) >= level
    estimate = np.fmax.reduce(np.fmax(series.field.highest, series.field.between))
    chance = rate_chances(*asked).max(0)
    plain = (estimate >= level) | (chance >= 0.5)
    rows = case.radii, reached, chance, rate_features(*asked)[1][-1], plain
    return np.array(rows)[:, _known(case) & (case.highest[case.now] < level)]


def total_rows(case: Case, amount: float) -> np.ndarray:
    """As `rate_rows`, for a rolling hour. The best estimate's answer takes the last two rows."""
    series, sites, leads = case.series, np.arange(len(case.radii)), slice(1, len(case.series.times))
    before, observed = observed_totals(case, HOUR)
    chance = totals.total_chances(series, sites, amount - before[leads], HOUR, leads).max(0)
    estimate = before + totals.future_hours(series.times, HOUR) @ np.nan_to_num(
        series.field.mean[1:]
    )
    plain = estimate.max(0) >= amount
    rows = case.radii, observed.max(0) >= amount, chance, plain, plain
    return np.array(rows)[:, _known(case) & (before[0] < amount)]


def scored(rows: np.ndarray) -> dict[str, str]:
    _, event, chance, likeliest, plain = rows
    bins = np.minimum(chance * 10, 9).astype(int)
    gaps = [
        (chance - event)[bins == each].mean()
        for each in range(10)
        if (bins == each).sum() >= ENOUGH
    ]
    ratio = np.square(chance - event).mean() / max(np.square(likeliest - event).mean(), 1e-9)
    return {
        "events": f"{event.sum():.0f}",
        "bins": str(len(gaps)),
        "worst bin": f"{max(gaps, key=abs, default=np.nan):+.3f}",
        "clear: chance, hit": f"{chance[plain == 0].mean():.1%}, {event[plain == 0].mean():.1%}",
        "Brier ratio": f"{ratio:.2f}",
        "caught at 30%": f"{event @ (chance >= 0.3) / max(event.sum(), 1):.0%}",
        "caught by plain": f"{event @ plain / max(event.sum(), 1):.0%}",
    }


def table(cases: Sequence[Case]) -> list[dict[str, str]]:
    kinds = [(f"{level} mm/h", rate_rows, level) for level in RATES]
    kinds += [(f"{amount} mm in 1h", total_rows, amount) for amount in AMOUNTS]
    found = []
    for rule, rows_of, level in kinds:
        rows = np.hstack([rows_of(case, level) for case in cases])
        for name, radius in ("points", 0), ("circles", 10):
            found.append({"rule": rule, "sites": name} | scored(rows[:, rows[0] == radius]))
    return found


def total_bias(cases: Sequence[Case]) -> str:
    """Of the rain to come, summed over all sites."""
    sums = np.zeros(3)
    for case in cases:
        sites = np.flatnonzero(_known(case))
        expected = totals.expected_rates(totals.rate_distribution(case.series, sites))
        estimate = np.nan_to_num(case.series.field.mean[1:, sites])
        sums += [
            each.mean(0).sum() for each in (expected, estimate, case.mean[case.now + 1 :, sites])
        ]
    return (
        f"expected {sums[0] / sums[2]:.2f} of the observed, best estimate {sums[1] / sums[2]:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["tune", "test", "finland", "others"], default="test")
    parser.add_argument("--stride", type=int, default=1, help="use every nth 5-minute frame")
    parser.add_argument("--coarsen", type=int, default=1, help="average 1 km pixels by this factor")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the cases between runs")
    parser.add_argument("--weights", type=Path, help="in place of those that ship")
    given = parser.parse_args()
    network.WEIGHTS = given.weights or network.WEIGHTS
    make = partial(plain_cases, sites=SITES, stride=given.stride, coarsen=given.coarsen)
    cases = cases_of(files_of(given.side), make, given.cache)
    sources = {
        source: [c for c in cases if c.source == source]
        for source in sorted({c.source for c in cases})
    }
    for source, own in ({"all": cases} | sources).items():
        print(f"{source}: {len(own)} forecasts. Totals: {total_bias(own)}\n")
        print_table(table(own))


if __name__ == "__main__":
    main()
