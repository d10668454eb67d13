"""How far guidance is trusted, by scale and lead, and how its chances join the radar's.

A small perceptron, fitted by `benchmarks.blending.fit_trust`, reads the run's record. It never sees
a map, so it can only learn the weights of the blend. The code runs on NumPy or on torch.
"""

from collections.abc import Mapping
from types import ModuleType

from gustfront.models.drift.blending.record import STATISTICS
from gustfront.models.drift.long_range import FITTED
from gustfront.networks.drift.arithmetic import Array

WEIGHTS = FITTED / "trust.safetensors"
NEIGHBOURHOODS_KM = (4.0, 10.0, 24.0, 56.0)
PARTS = len(NEIGHBOURHOODS_KM) + 3
"""The corrected run at the pixel and in each neighbourhood, the run as it came, the background."""
WIDTHS = (STATISTICS + 15, 32, 24, PARTS + 4)


def trust(xp: ModuleType, weights: Mapping[str, Array], features: Array) -> tuple[Array, Array]:
    """From `(feature, point)`: each part's share, and the four terms of `combine`."""
    values = features
    for layer in range(len(WIDTHS) - 1):
        values = xp.tanh(values) if layer else values
        values = weights[f"{layer}.weight"] @ values + weights[f"{layer}.bias"]
    odds = xp.exp(values.clip(-12, 12))
    taken, slopes = odds[PARTS : PARTS + 1], xp.log1p(odds[PARTS + 1 : PARTS + 3])
    terms = xp.concat([taken / (1 + taken), slopes, values[PARTS + 3 :]])
    return odds[:PARTS] / odds[:PARTS].sum(0), terms


def combine(xp: ModuleType, terms: Array, radar: Array, guidance: Array, floor: Array) -> Array:
    """Log odds add, so two sources that agree are surer than either. With no trust it is `radar`.

    `floor` is a small chance that stands for "none", and falls as the threshold rises.
    """
    taken, of_radar, of_guidance, offset = terms
    against = -offset
    for slope, chance in ((of_radar, radar), (of_guidance, guidance)):
        against = against + slope * xp.log((1.003 - chance) / (chance + floor))
    return radar + taken * (1 / (1 + xp.exp(against.clip(-30, 30))) - radar)
