"""The radar's error in one period, estimated from gauges by optimal interpolation.

The error is a sum of terms, each a known field times a coefficient that varies smoothly in space:
the radar's total times its relative bias, its slopes times its displacement, and so on. The
coefficients are Gaussian random fields, so their best estimate is one linear solve.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid

Values = NDArray[np.floating[Any]]
Spreads = Mapping[str, Mapping[float, float]]
"""By term, and then by length scale in km: the standard deviation of its coefficient."""

CELL, STORM, REGION, EVERYWHERE = 4.0, 12.0, 50.0, math.inf
ANALYSIS: Spreads = {
    # Drop sizes differ between cells, the beam rises with range, and calibration acts all over.
    "total": {CELL: 0.15, STORM: 0.25, REGION: 0.25, EVERYWHERE: 0.3},
    # Light rain is relatively more wrong than heavy rain.
    "root": {CELL: 0.2, STORM: 0.2, EVERYWHERE: 0.2},
    # Shallow rain passes under the beam.
    "constant": {STORM: 0.1},
    # Rain falls for minutes from the beam, and the wind moves it by a few km on the way.
    "slope_down": {REGION: 1.0, EVERYWHERE: 1.5},
    "slope_right": {REGION: 1.0, EVERYWHERE: 1.5},
    # That drift varies, so part of the radar's finest detail does not reach the ground.
    "detail": {EVERYWHERE: 0.5},
}

_SMOOTHING_KM = 2.0
_BUCKET_MM, _SAMPLING = 0.05, 0.15
"""A gauge resolves about 0.1 mm, and a point differs from its pixel by some 15%."""
_OUTLIER = 2.5
"""A gauge that is further from the estimate of the others, in standard deviations, weighs less."""
_TRACE_MM = 0.05
_BLOCKED_UNDER_MM, _IMPLAUSIBLE_MM, _IMPLAUSIBLE_RATIO, _NEAR_KM = 2.0, 5.0, 10.0, 30.0
_MAX_GAUGES = 2000


@dataclass(frozen=True)
class RadarTotal:
    """The radar's mm in one period, as the fields that the terms are made of."""

    terms: Mapping[str, Field]
    km: tuple[float, float]
    """A pixel's height and width."""

    @classmethod
    def of(cls, total: Field, grid: Grid) -> "RadarTotal":
        assert grid.spacing is not None
        height, width = (metres / 1000 for metres in grid.spacing)
        seen = ~np.isnan(total)
        rain, share = (
            cv2.GaussianBlur(each, (0, 0), _SMOOTHING_KM / width, sigmaY=_SMOOTHING_KM / height)
            for each in (np.where(seen, total, np.float32(0)), seen.astype(np.float32))
        )
        smooth = (rain / np.maximum(share, np.float32(1e-6))).clip(0)
        terms = {
            "total": total,
            "smooth": smooth,
            "root": np.sqrt(smooth),
            "constant": np.broadcast_to(np.float32(1), total.shape),
            "slope_down": cv2.Sobel(smooth, -1, 0, 1, ksize=1, scale=0.5 / height),
            "slope_right": cv2.Sobel(smooth, -1, 1, 0, ksize=1, scale=0.5 / width),
            "detail": total - smooth,
        }
        return cls(terms, (height, width))

    def beside(self, rows: NDArray[np.intp], columns: NDArray[np.intp], mm: Values) -> "Pairs":
        terms = {
            name: field[rows, columns].astype(np.float64) for name, field in self.terms.items()
        }
        return Pairs(rows * self.km[0], columns * self.km[1], mm, terms)


@dataclass(frozen=True)
class Pairs:
    """Gauges, placed in km from the grid's corner, with the radar's terms at each."""

    down: Values
    right: Values
    mm: Values
    terms: Mapping[str, Values]

    def __getitem__(self, which: NDArray[np.bool_]) -> "Pairs":
        terms = {name: values[which] for name, values in self.terms.items()}
        return Pairs(self.down[which], self.right[which], self.mm[which], terms)

    @property
    def is_wet(self) -> NDArray[np.bool_]:
        return np.asarray(np.maximum(self.mm, self.terms["smooth"]) >= _TRACE_MM)

    def nearest(self, others: "Pairs", count: int, within: float) -> NDArray[np.intp]:
        """Indices among `others`, and one past their last where there are too few."""
        from scipy.spatial import KDTree

        tree = KDTree(np.c_[others.down, others.right])
        points = np.c_[self.down, self.right]
        return np.asarray(tree.query(points, range(1, count + 1), distance_upper_bound=within)[1])

    def weighted_sum(self, values: Values, length: float, down: Values, right: Values) -> Field:
        """On a lattice of places: the gauges' `values`, weighted by a Gaussian of the distance."""
        if length == EVERYWHERE:
            return np.full((1, 1), values.sum(), np.float32)
        # A Gaussian is a product along the two axes, so the sum is one product of matrices.
        along_y = _correlation((down[:, None] - self.down) ** 2, length) * values
        along_x = _correlation((self.right[:, None] - right) ** 2, length)
        return np.asarray(along_y.astype(np.float32) @ along_x.astype(np.float32))

    def merged(self, km: float) -> "Pairs":
        """The mean of those in each square with this side."""
        squares = self.down // km + 1j * (self.right // km)
        _, square, counts = np.unique(squares, return_inverse=True, return_counts=True)
        down, right, mm, *terms = (
            np.bincount(square, values) / counts
            for values in (self.down, self.right, self.mm, *self.terms.values())
        )
        return Pairs(down, right, mm, dict(zip(self.terms, terms, strict=True)))


def working(pairs: Pairs) -> tuple[Pairs, int]:
    """The gauges that have a total, lie under the radar and are not faulty; and how many are."""
    pairs = pairs[~np.isnan(pairs.mm + pairs.terms["total"])]
    faults = _faulty(pairs)
    return pairs[~faults], int(faults.sum())


def _faulty(pairs: Pairs) -> NDArray[np.bool_]:
    """Gauges that stay dry in steady rain, and those with a downpour that nothing else shows."""
    radar = pairs.terms["total"], pairs.terms["smooth"]
    least, most = np.minimum(*radar), np.maximum(*radar)
    blocked = (least >= _BLOCKED_UNDER_MM) & (pairs.mm < least / (2 * _IMPLAUSIBLE_RATIO))
    implausible = pairs.mm > _IMPLAUSIBLE_MM + _IMPLAUSIBLE_RATIO * most
    if implausible.any():  # the radar may be blind there, so a gauge with wet neighbours is kept
        near = pairs[implausible].nearest(pairs, 4, _NEAR_KM)[:, 1:]
        implausible[implausible] = (
            np.median(np.append(pairs.mm, 0)[near], axis=1) < pairs.mm[implausible] / 4
        )
    return np.asarray(blocked | implausible)


@dataclass(frozen=True)
class Fit:
    pairs: Pairs
    weights: Values
    spreads: Spreads
    faults: int = 0
    """How many gauges were left out as faulty."""

    def analysis(
        self, radar: RadarTotal, rows: slice = slice(None), columns: slice = slice(None)
    ) -> Field:
        """The best estimate of the mm that fell. It is NaN where the radar's total is."""
        total = radar.terms["total"]
        down, right = (
            np.arange(size)[part] * km
            for size, part, km in zip(total.shape, (rows, columns), radar.km, strict=True)
        )
        mm = total[rows, columns].copy()
        for term, spreads in self.spreads.items():
            loads = self.weights * self.pairs.terms[term]
            coefficient = sum(
                self.pairs.weighted_sum(spread**2 * loads, length, down, right)
                for length, spread in spreads.items()
            )
            mm += coefficient * radar.terms[term][rows, columns]
        # Where the radar is dry, a trace is only the tail of some distant gauge's correction.
        mm[(mm < 0) | ((mm < _TRACE_MM) & (total[rows, columns] == 0))] = 0
        return mm


def fit(pairs: Pairs, spreads: Spreads = ANALYSIS) -> Fit | None:
    """None if no working gauge under the radar says anything of its error."""
    pairs, faults = working(pairs)
    if not pairs.is_wet.any():
        return None
    wet = pairs[pairs.is_wet]
    pairs = pairs[pairs.nearest(wet, 1, 2 * STORM)[:, 0] < len(wet.mm)]
    thinned, km = pairs, 1.0
    while len(thinned.mm) > _MAX_GAUGES:
        thinned, km = pairs.merged(km), km * math.sqrt(2)
    return replace(_solve(thinned, spreads), faults=faults)


def _solve(pairs: Pairs, spreads: Spreads) -> Fit:
    from scipy.linalg import cho_factor, cho_solve, lapack

    covariance, smooth = _covariance(pairs, spreads), pairs.terms["smooth"]
    errors = pairs.mm - pairs.terms["total"]
    # First, what the other gauges expect of each: its error and variance if it is left out.
    lower = cho_factor(covariance + np.diag(_noise((smooth + pairs.mm) / 2)), True, True, False)
    variance = 1 / (np.tril(lapack.dtrtri(lower[0], lower=True)[0]) ** 2).sum(axis=0)
    surprise = cho_solve(lower, errors) * variance
    # Noise goes by that expectation, since going by a gauge's own total would favour dry gauges.
    expected = (pairs.mm - surprise).clip(0)
    noise = _noise((smooth + expected) / 2) + ((surprise / _OUTLIER) ** 2 - variance).clip(0)
    lower = cho_factor(covariance + np.diag(noise), True, True, False)
    return Fit(pairs, cho_solve(lower, errors), spreads)


def _noise(mm: Values) -> Values:
    return _BUCKET_MM**2 + _SAMPLING**2 * (mm + mm**2)


def _covariance(pairs: Pairs, spreads: Spreads) -> Values:
    squares = (pairs.down[:, None] - pairs.down) ** 2 + (pairs.right[:, None] - pairs.right) ** 2
    covariance = np.zeros_like(squares)
    for length in sorted({length for each in spreads.values() for length in each}):
        terms = [by[length] * pairs.terms[term] for term, by in spreads.items() if length in by]
        products = np.transpose(terms) @ np.array(terms)
        covariance += products if length == EVERYWHERE else products * _correlation(squares, length)
    return covariance


def _correlation(squared_km: Values, length: float) -> Values:
    """Cut off at 1e-13, since smaller numbers slow the arithmetic down."""
    exponent = squared_km / (2 * length**2)
    return np.asarray(np.exp(-exponent, where=exponent < 30, out=np.zeros_like(exponent)))
