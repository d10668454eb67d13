"""The scale of values that `drift` works on, which is the same for every quantity."""

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.quantities import (
    QUANTITIES,
    Quantity,
    rain_from_reflectivity,
    reflectivity_from_rain,
)

RAIN = QUANTITIES["rain_rate"]
SLACK = 1e-4
"""A value that equals a level reaches it, whatever the rounding on the way."""


def working(quantity: Quantity) -> Quantity:
    """Reflectivity is worked on as rain rate."""
    return RAIN if quantity.name == "reflectivity" else quantity


def linear(values: Field, quantity: Quantity) -> Field:
    """In the units of the `working` quantity."""
    return rain_from_reflectivity(values) if quantity.name == "reflectivity" else values


def physical(signal: Field, quantity: Quantity) -> Field:
    """From signals of the `working` quantity to the quantity's own unit."""
    own = working(quantity)
    values = from_signal(signal, own)
    values = values if own is quantity else reflectivity_from_rain(values)
    return np.minimum(values, np.float32(quantity.plausible[1]), out=values)


def to_signal(values: Field, quantity: Quantity) -> Field:
    """0 is nothing, and each quantity spans what rain does."""
    zero, gain = _scale(quantity)
    signal = quantity.transform(values) - zero
    signal *= gain
    return np.maximum(signal, 0, out=signal)


def from_signal(signal: Field, quantity: Quantity) -> Field:
    zero, gain = _scale(quantity)
    return quantity.untransform(signal / gain + zero)


def _scale(quantity: Quantity) -> tuple[np.float32, np.float32]:
    zero, top = quantity.transform(np.array([0, quantity.levels[-1]], np.float32))
    return zero, RAIN.transform(np.array(RAIN.levels[-1], np.float32)) / (top - zero)


def fixed_thresholds(quantity: Quantity) -> Field:
    """Signals from the faintest to the highest plausible, for rain each double the last."""
    ends = to_signal(np.array([quantity.levels[0], quantity.plausible[1]], np.float32), quantity)
    steps = RAIN.transform(np.float32(2) ** np.arange(-2, 8, dtype=np.float32))
    return np.concatenate([ends[:1], steps[(ends[0] < steps) & (steps < ends[1])], ends[1:]])


def crossing(margins: Field, thresholds: Field) -> Field:
    """The signal at which `(threshold, point)` margins last fall through 0, or else 0."""
    ranks = np.arange(1, len(thresholds) + 1, dtype=np.uint8)
    passed = ((margins > 0).view(np.uint8) * ranks[:, None]).max(0)
    wet = np.flatnonzero(passed)
    lower = np.minimum(passed[wet] - 1, len(thresholds) - 2).astype(np.intp)
    slots, flat = lower * len(passed) + wet, margins.ravel()
    above, below = flat.take(slots), flat[len(passed) :].take(slots)
    share = (above / np.maximum(above - below, 1e-9)).clip(0, 1)
    share[below > 0] = 1
    signal = np.zeros(len(passed), np.float32)
    signal[wet] = thresholds.take(lower) + share * np.diff(thresholds).take(lower)
    return signal
