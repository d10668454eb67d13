"""Rebuild the weights behind warnings' chances: `python -m benchmarks.warning_weights`.

The cases come from the training side alone. Most are changed to look like other radars.
`python -m benchmarks.warning_skill --side tune` scores the result.
"""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
import torch

from benchmarks.warning_cases import (
    Case,
    Event,
    cases_of,
    coarsened,
    events_in,
    files_of,
    make_case,
    observed_totals,
)
from gustfront.alerts.chances.network import WEIGHTS
from gustfront.alerts.chances.rates import rate_features
from gustfront.alerts.chances.totals import total_features

CASES_A_FILE = {"us-storms": 18, "finland": 24, "slovenia": 16}
GAINS = {"us-storms": (0.25, 1.4), "finland": (0.9, 6.0), "slovenia": (0.5, 1.6)}
FINE_GAINS = {"us-storms": (0.25, 1.4), "finland": (0.8, 3.0), "slovenia": (0.3, 1.5)}
SITES, SIDE, WIDTH = 450, 300, 32


def _between(low: float, high: float, rng: np.random.Generator, size: int | None = None):
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def augmented_case(source: str, event: Event, rng: np.random.Generator) -> Case | None:
    """At another step, pixel size, sharpness and strength. None if the draw is nearly dry."""
    stride = rng.choice([1, 1, 1, 1, 2, 3]) if event.minutes == 5 else 1
    wanted = rng.choice([60, 60, 60, 60, 120]) / event.minutes
    now = rng.integers(3 * stride, max(len(event.frames) - 12, 3 * stride + 1))
    leads = int(min(wanted, len(event.frames) - 1 - now)) // stride
    # The storms were picked for growing heavy. Run backward, they teach decay too.
    frames = event.frames[::-1] if source == "us-storms" and rng.random() < 0.25 else event.frames
    top, left = (rng.integers(side - SIDE + 1) for side in frames.shape[1:])
    first = max(now - 12, 0)
    frames = frames[first : now + leads * stride + 1, top : top + SIDE, left : left + SIDE]
    now -= first
    if leads < 2 or not np.mean(frames[now] >= 1) > 0.01 or np.isnan(frames[now]).mean() > 0.5:
        return None
    frames = np.rot90(frames, rng.integers(4), (1, 2)) * np.float32(_between(*GAINS[source], rng))
    frames = np.ascontiguousarray(220 * np.tanh(frames / 220))
    if rng.random() < 0.3:
        softness = rng.uniform(0.5, 1.5)
        frames = np.stack([cv2.GaussianBlur(frame, (0, 0), softness) for frame in frames])
    event = Event(frames, round(event.km), event.minutes)
    if source == "us-storms" and rng.random() < 0.35:
        event = Event(frames, 1, 5)
    elif source == "finland" and rng.random() < 0.15:  # as a radar that scans more often
        event = Event(frames, 0.5, 2.5)
    if event.km >= 1:
        event = coarsened(event, rng.choice([1] * 7 + [2, 2, round(4 / event.km)]))
    return make_case(source, event, now, leads, stride, SITES, mixed=True)


def natural_case(source: str, event: Event, rng: np.random.Generator) -> Case | None:
    """An hour as the radar saw it, or one in three times made to look like widespread rain."""
    leads = round(60 / event.minutes)
    now = rng.integers(3, len(event.frames) - leads)
    top, left = (rng.integers(side - SIDE + 1) for side in event.frames.shape[1:])
    first = max(now - 12, 0)
    frames = event.frames[first : now + leads + 1, top : top + SIDE, left : left + SIDE]
    now -= first
    if not np.mean(frames[now] >= 1) > 0.005 or np.isnan(frames[now]).mean() > 0.5:
        return None
    if rng.random() < 1 / 3:
        softness, power = rng.uniform(0.8, 2.5), np.float32(rng.uniform(0.55, 0.9))
        frames = np.stack([cv2.GaussianBlur(frame, (0, 0), softness) for frame in frames])
        frames = frames**power * np.float32(_between(0.7, 2.5, rng))
    event = Event(np.ascontiguousarray(frames), round(event.km), event.minutes)
    return make_case(source, event, now, leads, 1, SITES, mixed=True)


def fine_case(source: str, event: Event, rng: np.random.Generator) -> Case | None:
    """With smaller, shorter and noisier showers, which hit an area far more often than a point."""
    shrink = rng.choice([1, 2] if source == "us-storms" else [1, 2, 2])
    stride = rng.choice([1, 2]) if shrink == 2 and event.minutes == 5 else 1
    frames = event.frames[rng.integers(stride) :: stride, ::shrink, ::shrink]
    if (leads := min(12, len(frames) - 4)) < 4:
        return None
    now, side = rng.integers(3, len(frames) - leads), min(200, *frames.shape[1:])
    top, left = (rng.integers(each - side + 1) for each in frames.shape[1:])
    first = max(now - 12, 0)
    frames = frames[first : now + leads + 1, top : top + side, left : left + side]
    now -= first
    if not np.mean(frames[now] >= 1) > 0.01 or np.isnan(frames[now]).mean() > 0.5:
        return None
    noise, grain = rng.standard_normal(frames.shape, np.float32), rng.uniform(0.3, 1.2)
    noise = np.stack([cv2.GaussianBlur(each, (0, 0), grain) for each in noise])
    noise *= np.float32(rng.uniform(0, 0.5) / noise.std())
    frames = frames ** np.float32(rng.uniform(0.6, 1)) * np.exp(noise)
    frames *= np.float32(_between(*FINE_GAINS[source], rng))
    return make_case(source, Event(frames, 1, 5), now, leads, 1, SITES, mixed=True)


def training_cases(name: str) -> Iterator[Case]:
    source, events = name.split("/")[0], list(events_in(name))
    lengths = np.array([len(event.frames) for event in events])
    usual, other = (np.random.default_rng([*seed, *name.encode()]) for seed in ([], [7]))
    count = CASES_A_FILE[source]
    for draw, rng, wanted, tries in (
        (augmented_case, usual, count, 4 * count),
        (natural_case, usual, count, 4 * count),
        (fine_case, other, 2 * count // 3, 60),
    ):
        made = 0
        for _ in range(tries if events else 0):
            event = events[rng.choice(len(events), p=lengths / lengths.sum())]
            if made < wanted and (case := draw(source, event, rng)):
                made += 1
                yield case


def _window(case: Case, rng: np.random.Generator) -> tuple[slice, np.ndarray, np.ndarray]:
    """The leads, and for each site the one that ends its window, with that lead's frame."""
    count = len(case.series.times) - 1
    first = 1 if rng.random() < 0.8 else rng.integers(1, min(count, 4) + 1)
    last = np.where(rng.random(SITES) < 0.5, count, rng.integers(first, count + 1, SITES))
    return slice(first, count + 1), last - first, case.now + last * case.stride


def _without_present(case: Case, rng: np.random.Generator):
    """Other people's forecasts, and older ones of ours, do not hold the present."""
    if rng.random() > 0.08:
        return case.series
    field = case.series.field
    now_unknown = {name: values.copy() for name, values in vars(field).items()}
    for values in now_unknown.values():
        values[0] = np.nan
    unseen = {name: getattr(case.series, name) * np.nan for name in ("texture", "shares")}
    return replace(case.series, field=replace(field, **now_unknown), **unseen)


def rate_samples(case: Case, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    sites, series = np.arange(SITES), _without_present(case, rng)
    leads, last, frame = _window(case, rng)
    levels = _between(0.3, 60, rng, SITES).astype(np.float32)
    features, bound = rate_features(series, sites, levels, leads)
    since = case.now + (leads.start - 1) * case.stride + 1
    reached = np.fmax.accumulate(case.highest[since:])[frame - since, sites] >= levels
    known = ~np.isnan(case.mean[since:]).any(0) & ~np.isnan(series.probability.mean[1:, 0]).any(0)
    # Where the level is reached already, the present decides.
    kept = known & ~(series.field.highest[leads.start - 1] >= levels)
    return features[last, sites][kept], bound[last, sites][kept], reached[kept]


def total_samples(case: Case, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    sites, series = np.arange(SITES), _without_present(case, rng)
    leads, last, _ = _window(case, rng)
    period = np.timedelta64(rng.choice([30, 60, 60, 60, 180, 360]), "m")
    before, totals = observed_totals(case, period)
    # Long periods start with rain that the case does not hold, so any small need is possible.
    base = before[0] if rng.random() < 0.4 else 0
    levels = (base + _between(0.3, 50, rng, SITES)).astype(np.float32)
    features = total_features(series, sites, levels - before[leads], period, leads)
    reached = np.maximum.accumulate(totals[leads])[last, sites] >= levels
    known = ~np.isnan(case.mean).any(0) & ~np.isnan(series.probability.mean[1:, 0]).any(0)
    kept = known & (before[leads.start - 1] < levels)
    return features[last, sites][kept], np.zeros(kept.sum(), np.float32), reached[kept]


def samples_of(cases: list[Case], draw, rounds: int, rng: np.random.Generator) -> list[np.ndarray]:
    parts = [draw(case, rng) for case in cases for _ in range(rounds)]
    return [np.concatenate(each).astype(np.float32) for each in zip(*parts, strict=True)]


def fit(samples: list[np.ndarray], steps: int) -> dict[str, np.ndarray]:
    """Two hidden layers beside a linear term, by the logarithmic score."""
    features, bound, reached = samples
    low, high = np.nanquantile(features[::7], [0.0005, 0.9995], axis=0).astype(np.float32)
    scaling = {
        "low": low,
        "high": high,
        "mean": np.nanmean(features, 0),
        "spread": np.nanstd(features, 0),
    }
    rows = np.nan_to_num((features.clip(low, high) - scaling["mean"]) / scaling["spread"])
    rows, bound, reached = map(torch.from_numpy, (rows, bound.clip(max=0.999), reached))
    count = rows.shape[1]
    shapes = {
        "first": (count, WIDTH),
        "second": (WIDTH, WIDTH),
        "last": (WIDTH,),
        "direct": (count,),
    }
    weights = {
        name: torch.randn(shape) * 0.5 / math.sqrt(shape[0]) for name, shape in shapes.items()
    }
    weights |= {"first_bias": torch.zeros(WIDTH), "second_bias": torch.zeros(WIDTH)}
    weights |= {"bias": torch.tensor([-4.0])}
    optimiser = torch.optim.AdamW(
        [w.requires_grad_() for w in weights.values()], 1e-2, weight_decay=0.05, foreach=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        batch = torch.randint(len(rows), (1024,))
        given = rows[batch]
        hidden = torch.tanh(given @ weights["first"] + weights["first_bias"])
        hidden = torch.tanh(hidden @ weights["second"] + weights["second_bias"])
        odds = hidden @ weights["last"] + given @ weights["direct"] + weights["bias"]
        chance = bound[batch] + (1 - bound[batch]) * torch.sigmoid(odds)
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(
            chance.clamp(1e-6, 1 - 1e-6), reached[batch]
        ).backward()
        optimiser.step()
        schedule.step()
    return scaling | {name: weight.detach().numpy() for name, weight in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the cases between runs")
    parser.add_argument("--without", default="", help="a radar to leave out, such as slovenia")
    given = parser.parse_args()
    cases = cases_of(files_of("train"), training_cases, given.cache)
    cases, rng = [case for case in cases if case.source != given.without], np.random.default_rng(1)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    weights = {}
    for name, draw, rounds, steps in (
        ("rate", rate_samples, 3, 4000),
        ("total", total_samples, 2, 3000),
    ):
        fitted = fit(samples_of(cases, draw, rounds, rng), steps)
        weights |= {f"{name}.{key}": np.ascontiguousarray(value) for key, value in fitted.items()}
    safetensors.numpy.save_file(weights, given.out)
    print(f"{given.out}: {len(cases)} cases, {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
