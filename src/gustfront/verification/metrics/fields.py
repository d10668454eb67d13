"""Sums from one forecast field and one observed field. Every score is a function of these.

All of them add: across leads, cases, chunks and workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity
from gustfront.verification.metrics.blocks import in_blocks
from gustfront.verification.metrics.contingency import (
    count_bits,
    count_packed,
    pack,
    reaching,
)
from gustfront.verification.metrics.fractions import Fractions
from gustfront.verification.metrics.masks import Mask, around, masked, total
from gustfront.verification.metrics.similarity import ssim_sums

Sums = dict[str, NDArray[np.float64]]
Average = Literal["pooled", "event", "lead", "sample"]

POOLS = (4, 16)
"""Each side divides the next."""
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


class ScoredField:
    """A field, with all that the scores of events need of it alone.

    An observed frame serves every model and many cases, and persistence repeats its field.
    """

    def __init__(self, values: Field, known: Mask, settings: Settings) -> None:
        """`values` are 0 where they are not `known`."""
        self.values, self.known, self.settings = values, known, settings
        events = reaching(values, settings.thresholds)
        if settings.thresholds[0] <= 0:
            events &= known.view(bool)
        self.events = {"counts": pack(events)}
        self.reached = count_bits(self.events["counts"])
        """The number of pixels that reach each threshold."""
        events = events[: np.count_nonzero(self.reached)]
        if "pooled" in settings.families:
            levels, done = events.view(np.uint8).sum(axis=0, dtype=np.uint8), 1
            for side in POOLS:
                levels, done = in_blocks(levels, side // done, np.maximum), side
                self.events[f"pool{side}"] = pack(reaching(levels, range(1, len(self.reached) + 1)))
        self.fractions = Fractions(events, settings.scales) if "fss" in settings.families else None


class ObservedField(ScoredField):
    """An observed frame, cut to its `region`."""

    def __init__(self, frame: Field, settings: Settings) -> None:
        # An impossible value is no observation, and one would outweigh a whole archive in RMSE.
        low, high = np.array(settings.quantity.plausible, np.float32)
        seen = ((frame >= low) & (frame <= high)).view(np.uint8)
        # Composites are mostly margin. The cut keeps neighbourhoods whole and pooling aligned.
        self.region = around(seen, max(settings.scales) // 2 + 1, max(POOLS))
        seen = np.ascontiguousarray(seen[self.region])
        super().__init__(masked(np.asarray(frame[self.region], np.float32), seen), seen, settings)
        self.count = np.count_nonzero(seen)

    def prepare_forecast(self, field: Field, previous: ScoredField | None = None) -> ScoredField:
        """A forecast of the region, on the observed pixels. It is `previous` if that is equal."""
        known = self.known & (field == field).view(np.uint8)
        values = masked(field, known)
        if previous and np.array_equal(known, previous.known) and (values == previous.values).all():
            return previous
        return ScoredField(values, known, self.settings)


def event_sums(forecast: ScoredField, truth: ObservedField) -> Sums:
    """Contingency tables, plain and pooled, and FSS. A NaN forecast is no event."""
    sums = {
        name: count_packed(forecast.events[name], observed).astype(np.float64)
        for name, observed in truth.events.items()
    }
    if forecast.fractions and truth.fractions:
        for scale in truth.settings.scales:
            sums[f"fss_{scale}"] = forecast.fractions.sums(
                truth.fractions, scale, len(truth.reached)
            )
    return sums


class CommonPixels:
    """The pixels that were observed and that every compared model forecasts."""

    def __init__(self, truth: ObservedField, known: Sequence[Mask]) -> None:
        self.truth = truth
        self.mask: Mask = truth.known
        for mask in known:
            self.mask = self.mask & mask
        self.count = np.count_nonzero(self.mask)
        self.observed = self._values_of(truth)

    def _values_of(self, field: ScoredField) -> Field:
        is_whole = np.count_nonzero(field.known) == self.count
        return field.values if is_whole else masked(field.values, self.mask)

    def sums(self, fields: Sequence[ScoredField]) -> tuple[list[Sums], list[Field]]:
        """For each model, the sums of the continuous scores and the field of its errors."""
        settings, observed = self.truth.settings, self.observed
        forecasts = list(map(self._values_of, fields))
        errors = [forecast - observed for forecast in forecasts]
        shared = self.count, total(observed), cv2.norm(observed, cv2.NORM_L2SQR)
        sums: list[Sums] = []
        for forecast, error in zip(forecasts, errors, strict=True):
            own = total(forecast), cv2.norm(forecast, cv2.NORM_L2SQR)
            wrong = cv2.norm(error, cv2.NORM_L1), cv2.norm(error, cv2.NORM_L2SQR)
            sums.append({"moments": np.array([*shared, *own, *wrong])})
        if "ssim" in settings.families:
            span = settings.quantity.levels[-1] - settings.quantity.nothing
            for model, row in enumerate(ssim_sums(forecasts, errors, observed, self.mask, span)):
                sums[model]["ssim"] = row
        if "overlap" in settings.families:
            highest = self._highest(observed)
            for model, said in enumerate(map(self._highest, forecasts)):
                hits, happened, given = map(np.count_nonzero, (said & highest, highest, said))
                sums[model]["overlap"] = np.array([hits, happened - hits, given - hits], float)
        return sums, errors

    def _highest(self, values: Field) -> NDArray[np.bool_]:
        """The highest fifth of the counted pixels, ties included, but none that hold nothing."""
        something = values > np.float32(self.truth.settings.quantity.nothing)
        something &= self.mask.view(bool)
        spare = np.count_nonzero(something) - int(np.ceil(TOP_SHARE * self.count - 1e-9))
        if spare > 0:
            candidates = values[something]
            candidates.partition(spare)
            something &= values >= candidates[spare]
        return something
