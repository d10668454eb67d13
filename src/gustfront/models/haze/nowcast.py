"""One nowcast: go through the scans, fit to them, and forecast."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Extra, Lead
from gustfront.core.tiles import whole
from gustfront.core.times import MINUTE
from gustfront.core.weather import RETRIEVAL_QUALITY
from gustfront.core.windows import Window
from gustfront.models.gaps import low_confidence
from gustfront.models.haze.analysis import Analysis, ScanHistory
from gustfront.models.haze.mixing import (
    Mix,
    change_of,
    classes_of,
    design_of,
    fit_weights,
    lateness,
    terms_of,
)
from gustfront.models.haze.movement import choose_motion
from gustfront.models.haze.probabilities import Errors, compressed, signs_of
from gustfront.motion import Motion
from gustfront.motion.advection import Displacement

LOOKBACK = np.timedelta64(2, "h")

_STARTS_MINUTES = (10, 25, 40, 60, 80)
"""How long ago the trial forecasts start."""
_LARGE = 1_000_000
"""A grid of more pixels has samples enough from fewer starts."""
_TRIAL_LEADS = 4
_SAMPLES = 3000
"""Of each lead of each trial."""
_REACH_METRES, _REACH_PIXELS = 20_000.0, 3.0
"""Further than both from any retrieval, nothing is known."""
_TRUSTED = 0.6
_FALSE_HOLES = np.float32(1 / 3)
"""The probability that a hole in a plume reads as the plume again."""


@dataclass(frozen=True)
class _Layer:
    """Analyses by the index of their scan, made with one motion or with none."""

    analyses: dict[int, Analysis]
    motion: Motion | None
    trust: Field


class Nowcast:
    """The forecast is a part that moves, if a motion verified well, plus a part that stays."""

    def __init__(self, window: Window, wind: Motion | None) -> None:
        window = _without_blank_scans(window)
        self.window, self.minutes = window, float(window.step / MINUTE)
        self.newest = len(window.frames) - 1
        # After dusk, the trials end at the last scan that retrieved anything.
        self.last_seen = max(self.newest - int(np.isnan(window.frames[-1]).all()), 0)
        self.starts = self._trial_starts()
        still = self._analyse(None)
        self.movement, self.motion = choose_motion(window, still.analyses, self.last_seen, wind)
        layers = [still] if self.motion is None else [self._analyse(self.motion), still]
        mixes, self.errors = self._fit(layers)
        self.parts = [
            mix.apply(layer.analyses[self.newest]) for mix, layer in zip(mixes, layers, strict=True)
        ]
        self.size = self.errors.size(signs_of(layers[0].analyses[self.newest]))
        self.holes = layers[0].analyses[self.newest].holes()
        self.observed = (layers[0].trust > _TRUSTED) & (self.holes == 0)
        self.reach = max(_REACH_METRES / (window.grid.resolution or np.inf), _REACH_PIXELS)
        self.distance = self._distance()

    def leads(
        self,
        steps: Sequence[float],
        thresholds: tuple[float, ...],
        correct: Callable[[int, Field], Field] | None = None,
    ) -> Iterator[Lead]:
        """`correct` may change the field of each lead, by its index. The probabilities follow."""
        unknown = np.where(self.distance > self.reach, np.float32(np.nan), np.float32(0))
        present = self._clipped(sum(part[0] for part in self.parts) + self.holes)
        error = 2 * compressed(present) * self.size
        once = {
            "present": (present, "Estimate of the AOD at the reference time"),
            "present_error": (error, "Typical error of that estimate"),
            "present_observed": (self.observed, "1 where a trusted retrieval backs that estimate"),
        }
        extras = {n: Extra(v + unknown, label, each_lead=False) for n, (v, label) in once.items()}
        paths = self.motion.trace(-step for step in steps) if self.motion else None
        flags = low_confidence(~self.observed & (unknown == 0))
        for index, step in enumerate(steps):
            late = lateness(step * self.minutes)
            field, *staying = (now + late * (end - now) for now, end in self.parts)
            size, holes = self.size, self.holes
            if paths is not None:
                offsets = next(paths).dense(whole(field.shape))
                field = _upstream(field, offsets) + staying[0]
                # A plume's error lies both where it was and where it goes.
                size = (size + _upstream(size, offsets)) / 2
                holes = _upstream(holes, offsets)
                distance = _upstream(self.distance, offsets) + _beyond_edge(offsets)
                unknown = np.where(distance > self.reach, np.float32(np.nan), np.float32(0))
                flags = low_confidence(~self.observed & (unknown == 0))
            field = self._clipped(field)
            if correct is not None:
                field = self._clipped(correct(index, field))
            probability = self.errors.probability(field, size, late, thresholds)
            if (inside := holes > 0).any():
                smoky = self.errors.probability(
                    (field + holes)[inside][None], size[inside][None], late, thresholds
                )
                probability[:, inside] += _FALSE_HOLES * (smoky[:, 0] - probability[:, inside])
            probability.clip(0, 1, out=probability)  # sums can round to just over 1
            probability += unknown
            yield Lead(field + unknown, probability if thresholds else None, extras=extras | flags)

    def _clipped(self, field: Field) -> Field:
        return field.clip(0, self.window.quantity.plausible[1])

    def _trial_starts(self) -> list[int]:
        ages = (
            self.window.ages[: self.last_seen] - self.window.ages[self.last_seen]
        ) * self.minutes
        # At long steps the nearest scans would all be the same one.
        wanted = np.maximum(_STARTS_MINUTES, self.minutes * np.arange(1, len(_STARTS_MINUTES) + 1))
        if self.window.frames[0].size > _LARGE:
            wanted = wanted[1::2]
        return sorted({int(np.argmin(abs(ages - age))) for age in wanted if len(ages)})

    def _analyse(self, motion: Motion | None) -> _Layer:
        window = self.window
        history, analyses = ScanHistory(window.frames[0].shape), {}
        qualities = window.others.get(RETRIEVAL_QUALITY)
        for index, scan in enumerate(window.frames):
            if index:
                steps = window.ages[index - 1] - window.ages[index]
                history.advance(
                    steps, steps * self.minutes, next(motion.trace([-steps])) if motion else None
                )
            history.add(scan, qualities[index] if qualities else None)
            if index in (*self.starts, self.last_seen, self.newest):
                analyses[index] = history.analysis()
        return _Layer(analyses, motion, history.trust)

    def _distance(self) -> Field:
        """In pixels, to the nearest retrieval that is recent enough to count."""
        ages = self.window.ages
        recent = ages <= max(LOOKBACK / self.window.step, 1)
        hidden = np.ones(self.size.shape, bool)
        for index in np.flatnonzero(recent):
            hidden &= np.isnan(self.window.frames[index])
        distance = cv2.distanceTransform(hidden.view(np.uint8), cv2.DIST_L2, 3)
        return np.minimum(distance, np.float32(1e6))

    def _fit(self, layers: Sequence[_Layer]) -> tuple[list[Mix], Errors]:
        guesses = [Mix.first_guess(1), Mix.first_guess(0)][: len(layers)]
        trials = [trial for start in self.starts for trial in self._trials(layers, start)]
        if not trials:
            return guesses, Errors.first_guess()
        design, changes, signs, late, observed, share = (
            np.concatenate(part, axis=-1) for part in zip(*trials, strict=True)
        )
        guess = np.stack([mix.weights for mix in guesses])
        weights = fit_weights(design, observed, share, guess.ravel())
        errors = Errors.fit(signs, late, self._clipped(weights @ design), observed)
        fitted = zip(weights.reshape(guess.shape), guesses, changes.max(axis=1), strict=True)
        return [Mix(each, first.share, largest) for each, first, largest in fitted], errors

    def _trials(self, layers: Sequence[_Layer], start: int) -> Iterator[tuple[Field, ...]]:
        """Samples of the later scans, beside what was known at `start`."""
        window, still = self.window, layers[-1].analyses[start]
        count = min(_TRIAL_LEADS, self.last_seen - start)
        targets = (
            np.linspace(self.last_seen, start, count, endpoint=False).round().astype(int)[::-1]
        )
        steps = window.ages[start] - window.ages[targets]
        paths = [list(layer.motion.trace(-steps)) if layer.motion else None for layer in layers]
        signs = signs_of(layers[0].analyses[start])
        # Plumes are rare, and are sampled more densely.
        interest = np.where(still.support > 1e-3, np.square(still.thick) + np.float32(0.02), 0)
        draws = np.random.default_rng(0).random(interest.shape, np.float32)
        for number, target in enumerate(targets):
            scan = window.frames[target]
            chance = interest * ~np.isnan(scan)
            chance *= _SAMPLES / max(float(chance.sum()), 1e-6)
            places = np.nonzero(np.roll(draws, target, axis=1) < chance)
            if not len(places[0]):
                continue
            late = np.full(len(places[0]), lateness(steps[number] * self.minutes))
            origins = [
                _origins(places, path[number] if path else None, scan.shape) for path in paths
            ]
            designs, changes = zip(
                *(
                    _design(layer.analyses[start], origin, late)
                    for layer, origin in zip(layers, origins, strict=True)
                ),
                strict=True,
            )
            observed, share = np.maximum(scan[places], 0), 1 / np.minimum(chance[places], 1)
            yield (
                np.concatenate(designs),
                np.stack(changes),
                _at(signs, origins[0]),
                late,
                observed,
                share,
            )


def _without_blank_scans(window: Window) -> Window:
    """A scan that retrieved nothing is the same as none. The newest stays, for its time."""
    kept = [i for i, scan in enumerate(window.frames[:-1]) if not np.isnan(scan).all()] + [-1]
    others = {name: [each[i] for i in kept] for name, each in window.others.items()}
    frames = [window.frames[i] for i in kept]
    return replace(window, frames=frames, ages=window.ages[kept], others=others)


def _design(analysis: Analysis, origins: Field, late: Field) -> tuple[Field, Field]:
    terms = terms_of(_at(analysis.estimates, origins), _at(analysis.growth, origins))
    classes = classes_of(_at(analysis.thick, origins), _at(analysis.fresh, origins))
    return design_of(terms, classes, late), change_of(terms)


def _origins(
    places: tuple[np.ndarray, ...], path: Displacement | None, shape: tuple[int, int]
) -> Field:
    """`(1, sample, 2)`: the column and row that the air at each place came from."""
    origins = np.stack(places[::-1], axis=-1).astype(np.float32)[None]
    if path is None:
        return origins
    nodes = (origins + np.float32(0.5)) / path.stride - np.float32(0.5)
    return origins + _remap(path.offsets, nodes)


def _at(layers: Field, origins: Field) -> Field:
    if layers.ndim == 2:
        return _remap(layers, origins)[0]
    return np.stack([_at(layer, origins) for layer in layers])


def _remap(field: Field, places: Field, flags: int = 0) -> Field:
    flags |= cv2.INTER_LINEAR
    return np.asarray(cv2.remap(field, places, None, flags, borderMode=cv2.BORDER_REPLICATE))


def _upstream(field: Field, offsets: Field) -> Field:
    return _remap(field, offsets, cv2.WARP_RELATIVE_MAP)


def _beyond_edge(offsets: Field) -> Field:
    """How many pixels outside the grid each pixel's air came from."""
    height, width = offsets.shape[:2]
    rows = offsets[..., 1] + np.arange(height, dtype=np.float32)[:, None]
    columns = offsets[..., 0] + np.arange(width, dtype=np.float32)
    return abs(rows - rows.clip(0, height - 1)) + abs(columns - columns.clip(0, width - 1))
