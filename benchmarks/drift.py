"""Skill of `drift` beside every pysteps method: `python -m benchmarks.drift [RUN]`."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import drift_peers
from benchmarks.common import THRESHOLDS, Case, cases, print_table, skill
from gustfront.verification.metrics.contingency import count_events, csi

STEPS = "pysteps STEPS"
_DRAWS = 4000
_BIN_EDGES = np.array([0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1])


@dataclass(frozen=True)
class Answer:
    field: np.ndarray
    probability: np.ndarray | None = None
    members: np.ndarray | None = None


def ours(model: str, case: Case) -> Answer:
    if model in ("persistence", "extrapolation"):
        return Answer(case.forecast(model))
    nowcast = case.nowcast(model, members=drift_peers.MEMBERS).sel(threshold=list(THRESHOLDS))
    return Answer(*(nowcast[name].values for name in ("rain_rate", "probability", "members")))


def theirs(name: str, case: Case) -> Answer:
    forecast = np.nan_to_num(drift_peers.cached(name, case)[0])
    if forecast.ndim == 3:
        return Answer(forecast)
    shares = np.array([(forecast >= level).mean(0) for level in THRESHOLDS])
    return Answer(forecast.mean(0), shares, forecast)


def brier(probability: np.ndarray, truth: np.ndarray) -> float:
    seen = ~np.isnan(truth)
    happened = truth[seen] >= np.array(THRESHOLDS, np.float32)[:, None]
    return np.square(np.nan_to_num(probability[:, seen]) - happened).mean(dtype=float)


def reliability(probability: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each class of chance: how often it was given, its sum, and how often the rain came."""
    seen = ~np.isnan(truth)
    said = np.nan_to_num(probability[:, seen]).ravel()
    happened = (truth[seen] >= np.array(THRESHOLDS, np.float32)[:, None]).ravel()
    classes = np.searchsorted(_BIN_EDGES[1:-1], said, "right")
    return np.array([np.bincount(classes, w, len(_BIN_EDGES) - 1) for w in (None, said, happened)])


def crps(members: np.ndarray, truth: np.ndarray) -> float:
    """E|X - y| - E|X - X'| / 2, in mm/h. With sorted members the second term is a weighted sum."""
    seen, size = ~np.isnan(truth), len(members)
    ordered = np.sort(np.nan_to_num(members[:, seen]).T)
    weights = (2 * np.arange(size) - size + 1) / size**2
    return np.abs(ordered - truth[seen, None]).mean(dtype=float) - ordered.mean(0, float) @ weights


@dataclass(frozen=True)
class Result:
    row: dict[str, str]
    csi: np.ndarray
    """By event."""
    errors: np.ndarray | None
    """`(event, case, 2)`: the Brier score and CRPS."""
    bins: np.ndarray


def judge(method: Callable[[Case], Answer], test: list[Case]) -> Result:
    fields, errors, bins = [], [], np.zeros((3, len(_BIN_EDGES) - 1))
    for case in test:
        answer = method(case)
        fields.append(answer.field)
        if answer.members is not None:
            errors.append([brier(answer.probability, case.truth), crps(answer.members, case.truth)])
            bins += reliability(answer.probability, case.truth)
    events = len({case.event for case in test})
    counts = [count_events(f, c.truth, THRESHOLDS) for f, c in zip(fields, test, strict=True)]
    by_event = csi(np.reshape(counts, (events, -1, len(THRESHOLDS), 3)).sum(1)).mean(1)
    shaped = np.reshape(errors, (events, -1, 2)) if errors else None
    return Result(skill(test, fields), by_event, shaped, bins)


def ratio(above: np.ndarray, below: np.ndarray | float = 1.0) -> str:
    """Of means over events, with a 95% interval from drawing the events again."""
    above, below = np.broadcast_arrays(above, below)
    draws = np.random.default_rng(0).integers(len(above), size=(_DRAWS, len(above)))
    low, high = np.quantile(above[draws].mean(1) / below[draws].mean(1), [0.025, 0.975])
    return f"{above.mean() / below.mean():.3f} ({low:.2f}-{high:.2f})"


def compare(model: str, test: list[Case], peers: list[str]) -> None:
    results = {
        f"pysteps {name}": judge(lambda case, name=name: theirs(name, case), test) for name in peers
    }
    best = max(results, key=lambda name: results[name].csi.mean())
    for name in ("persistence", "extrapolation", model):
        results[f"`{name}`"] = judge(lambda case, name=name: ours(name, case), test)
    rows = []
    for name, result in results.items():
        row = {
            "Method": name,
            **result.row,
            f"CSI-M / {best}": ratio(result.csi, results[best].csi),
        }
        if result.errors is not None and name != STEPS:
            shares = (result.errors / results[STEPS].errors).mean(1)
            row |= {"Brier ratio": ratio(shares[:, 0]), "CRPS ratio": ratio(shares[:, 1])}
        rows.append(row)
    print_table(rows)
    classes = [f"{low:g}-{high:g}" for low, high in itertools.pairwise(_BIN_EDGES)]
    print_table(
        [
            {"Said / happened": name}
            | {
                label: f"{said / count:.3f} / {came / count:.3f}"
                for label, (count, said, came) in zip(classes, result.bins.T, strict=True)
            }
            for name, result in results.items()
            if result.errors is not None
        ]
    )


if __name__ == "__main__":
    compare(sys.argv[1] if sys.argv[1:] else "drift", cases(), list(drift_peers.PEERS))
