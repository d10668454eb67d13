"""Sums from one forecast field and one observed field. Every score is a function of these.

All of them add: across leads, cases, chunks and workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity
from gustfront.verification.contingency import Levels, count_levels, levels_of, pool

Sums = dict[str, NDArray[np.float64]]
Mask = NDArray[np.uint8]
"""1 where a pixel counts."""

Average = Literal["pooled", "event", "lead", "sample"]

POOLS = (4, 16)
SSIM_WINDOW = 7
TOP_SHARE = 0.2


@dataclass(frozen=True)
class Settings:
    quantity: Quantity
    thresholds: tuple[float, ...]
    scales: tuple[int, ...]
    """Sides of the FSS neighbourhoods, in pixels."""
    families: frozenset[str]
    """Which groups of scores to compute, beyond the contingency and continuous ones."""
    average: Average = "pooled"


class Truth:
    """An observed frame, with what all models and leads need of it worked out once."""

    def __init__(self, frame: Field, settings: Settings) -> None:
        self.settings = settings
        # An impossible value is no observation, and one would outweigh a whole archive in RMSE.
        low, high = np.array(settings.quantity.plausible, np.float32)
        seen = (frame >= low) & (frame <= high)
        # Composites are mostly margin. The cut keeps neighbourhoods whole and pooling aligned.
        self.region = _around(seen.view(np.uint8), max(settings.scales, default=1), max(POOLS))
        self.seen: Mask = np.ascontiguousarray(seen[self.region]).view(np.uint8)
        self.values = keep(frame[self.region], self.seen)
        self.count = np.count_nonzero(self.seen)
        self.levels = levels_of(self.values, settings.thresholds) * self.seen
        self._fractions: dict[tuple[int, int], tuple[np.ndarray, float]] = {}

    @cached_property
    def pooled(self) -> list[Levels]:
        return pool(self.levels, POOLS)

    @cached_property
    def local_moments(self) -> tuple[Field, Field]:
        """For SSIM: each window's squared mean, and its mean square."""
        return np.square(self.local_mean), _window_mean(np.square(self.values))

    @cached_property
    def local_mean(self) -> Field:
        return _window_mean(self.values)

    def fractions(self, level: int, scale: int) -> tuple[np.ndarray, float]:
        """For FSS: events in each neighbourhood, and the sum of their squares."""
        if (level, scale) not in self._fractions:
            counts = _neighbourhood_counts((self.levels > level).view(np.uint8), scale)
            self._fractions[level, scale] = counts, cv2.norm(counts, cv2.NORM_L2SQR)
        return self._fractions[level, scale]


def keep(field: Field, mask: Mask) -> Field:
    """The field with zeros where the mask is off, NaN or not."""
    return (field.view(np.uint32) * mask).view(np.float32)


def _around(mask: Mask, margin: int, align: int = 1) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask)
    return (
        slice(max(top - margin, 0) // align * align, top + height + margin),
        slice(max(left - margin, 0) // align * align, left + width + margin),
    )


def event_sums(field: Field, truth: Truth) -> Sums:
    """Contingency tables, plain and pooled, and FSS. A NaN forecast is no event."""
    settings = truth.settings
    count = len(settings.thresholds)
    levels = levels_of(field, settings.thresholds) * truth.seen
    sums = {"counts": count_levels(levels, truth.levels, count)}
    if "pooled" in settings.families:
        for size, ours, theirs in zip(POOLS, pool(levels, POOLS), truth.pooled, strict=True):
            sums[f"pool{size}"] = count_levels(ours, theirs, count)
    if "fss" in settings.families:
        sums |= fss_sums(levels, truth)
    return {name: np.asarray(value, np.float64) for name, value in sums.items()}


def fss_sums(levels: Levels, truth: Truth) -> dict[str, np.ndarray]:
    """Per scale `(threshold, 2)`: the sum of (f - o)^2, and of f^2 + o^2, over neighbourhoods."""
    scales, count = truth.settings.scales, len(truth.settings.thresholds)
    sums = np.zeros((len(scales), count, 2))
    for level in range(count):
        events = (levels > level).view(np.uint8)
        near = _around(events, max(scales))  # beyond it, the forecast's fractions are all 0
        for row, scale in zip(sums, scales, strict=True):
            observed, power = truth.fractions(level, scale)
            forecast = _neighbourhood_counts(events[near], scale)
            outside = power - cv2.norm(observed[near], cv2.NORM_L2SQR)
            row[level] = (
                cv2.norm(forecast, observed[near], cv2.NORM_L2SQR) + outside,
                cv2.norm(forecast, cv2.NORM_L2SQR) + power,
            )
    return {f"fss_{scale}": row for scale, row in zip(scales, sums, strict=True)}


def _neighbourhood_counts(events: Mask, scale: int) -> np.ndarray:
    """Whole numbers, in the narrowest type: exact, and the least memory to move."""
    depth = cv2.CV_8U if scale < 16 else cv2.CV_16U
    return cv2.boxFilter(
        events, depth, (scale, scale), normalize=False, borderType=cv2.BORDER_CONSTANT
    )


class Common:
    """The pixels that were observed and that every compared model forecasts."""

    def __init__(self, truth: Truth, known: Sequence[Mask]) -> None:
        self.truth = truth
        self.mask: Mask = truth.seen
        for mask in known:
            self.mask = self.mask & mask
        self.count = np.count_nonzero(self.mask)
        self.observed = keep(truth.values, self.mask)
        self._totals = cv2.sumElems(self.observed)[0], cv2.norm(self.observed, cv2.NORM_L2SQR)

    def sums(self, field: Field) -> tuple[Sums, Field]:
        """The sums of the continuous scores, and the error field, 0 where it does not count."""
        values = keep(field, self.mask)
        error = values - self.observed
        sums = {
            "moments": np.array(
                [
                    self.count,
                    *self._totals,
                    cv2.sumElems(values)[0],
                    cv2.norm(values, cv2.NORM_L2SQR),
                    cv2.norm(error, cv2.NORM_L1),
                    cv2.norm(error, cv2.NORM_L2SQR),
                ]
            )
        }
        families = self.truth.settings.families
        if "ssim" in families:
            sums["ssim"] = self._ssim(values, error)
        if "overlap" in families:
            sums["overlap"] = count_levels(self._top(values), self._observed_top, 1)[0] * 1.0
        return sums, error

    @cached_property
    def _whole_windows(self) -> Mask:
        square = np.ones((SSIM_WINDOW, SSIM_WINDOW), np.uint8)
        inside = cv2.erode(self.mask, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
        return np.asarray(inside, np.uint8)

    def _ssim(self, values: Field, error: Field) -> NDArray[np.float64]:
        """Wang et al. (2004) over the windows that lie wholly on counted pixels: sum and count.

        Each factor is written as 1 - difference / total, which is exact where the fields agree.
        """
        quantity, truth = self.truth.settings.quantity, self.truth
        span, pixels = quantity.levels[-1] - quantity.nothing, SSIM_WINDOW**2
        c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2 * (pixels - 1) / pixels  # sample variances
        mean = _window_mean(values)
        gap = np.square(mean - truth.local_mean)
        level = np.square(mean, out=mean)
        level += truth.local_moments[0]
        spread = _window_mean(np.square(values))
        spread += truth.local_moments[1]
        spread -= level
        spread += np.float32(c2)
        structure = _window_mean(np.square(error))
        structure -= gap
        structure /= spread
        level += np.float32(c1)
        gap /= level
        gap -= np.float32(1)
        structure -= np.float32(1)
        structure *= gap
        whole = self._whole_windows
        return np.array([cv2.sumElems(keep(structure, whole))[0], np.count_nonzero(whole)])

    @cached_property
    def _observed_top(self) -> Mask:
        return self._top(self.observed)

    def _top(self, values: Field) -> Mask:
        """The highest fifth of the counted pixels, ties included, but none that hold nothing."""
        nothing = np.float32(self.truth.settings.quantity.nothing)
        something = (values > nothing) & self.mask.view(bool)
        spare = np.count_nonzero(something) - int(np.ceil(TOP_SHARE * self.count - 1e-9))
        if spare > 0:
            something &= values >= np.partition(values[something], spare)[spare]
        return something.view(np.uint8)


def _window_mean(field: Field) -> Field:
    taps = np.full(SSIM_WINDOW, 1 / SSIM_WINDOW, np.float32)
    return np.asarray(cv2.sepFilter2D(field, -1, taps, taps), np.float32)
