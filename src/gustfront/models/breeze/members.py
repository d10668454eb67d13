"""Members: draws from each point's distribution that are correlated in time and space."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.station_forecasts import lead_correlation

_WAVES = 32
_SCALES_KM = (15.0, 150.0)
STATION_SHARE = 0.7
"""Of the error variance at a station that its neighbours do not share."""


def normal_draws(
    km: NDArray[np.float64], minutes: NDArray[np.float64], count: int, seed: int, local: float
) -> Iterator[Field]:
    """For each lead, standard normal `(member, point)` at the positions `km`, `(point, axis)`.

    The shared part is a sum of waves, so a point's draws do not depend on the grid's extent.
    """
    rng = np.random.default_rng(seed)
    lengths = np.geomspace(*_SCALES_KM, _WAVES)
    phases = (km @ (rng.standard_normal((km.shape[1], _WAVES)) / lengths)).astype(np.float32).T
    waves = np.concatenate([np.cos(phases), np.sin(phases)]) * np.float32(_WAVES**-0.5)
    shape = len(minutes), count, 2 * _WAVES + (len(km) if local else 0)
    factor = np.linalg.cholesky(lead_correlation(minutes)).astype(np.float32)
    for draws in np.tensordot(factor, rng.standard_normal(shape, np.float32), 1):
        shared = draws[:, : 2 * _WAVES] @ waves
        yield (1 - local) ** 0.5 * shared + (local**0.5 * draws[:, 2 * _WAVES :] if local else 0)
