"""AOD carried along a given wind: what a dust forecast has to beat."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gustfront.core.air import WIND_FIELDS, WINDS, pixels_per_metre, steering_wind
from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.quantities import AOD
from gustfront.core.windows import Window
from gustfront.models.gaps import latest_valid
from gustfront.models.protocol import Needs, Request
from gustfront.motion import Motion

_NODES = 512
"""At most this many along a side. Wind is smooth, and placing every pixel of a disc is slow."""


def wind_motion(window: Window) -> Motion | None:
    """The newest wind in pixels per step; None if the window has no wind."""
    if (wind := _newest_wind(window)) is None:
        return None
    grid = window.grid
    k = min(-(-max(grid.shape) // _NODES), min(grid.shape) // 2)
    rows, columns = (np.minimum(np.arange(0, side, k) + k // 2, side - 1) for side in grid.shape)
    nodes = np.nan_to_num([part[np.ix_(rows, columns)] for part in wind])
    lattice = replace(grid, shape=(len(rows), len(columns)), dx=grid.dx * k, dy=grid.dy * k)
    velocity = np.einsum("ijyx,jyx->yxi", pixels_per_metre(lattice), nodes)
    seconds = np.float32(window.step / np.timedelta64(1, "s"))
    return Motion(np.ascontiguousarray(velocity * (k * seconds)), k)


def _newest_wind(window: Window) -> tuple[Field, Field] | None:
    return steering_wind({name: frames[-1] for name, frames in window.others.items()})


class WindAdvection:
    """Each latest valid value moves with the wind, from the time when it was seen."""

    name = "wind-advection"
    version = "1"
    needs = Needs(
        history=1,
        min_history=1,
        horizon=np.timedelta64(6, "h"),
        quantity=AOD.name,
        one_of=WINDS,
        guidance=WIND_FIELDS,
        fills_gaps=True,
        margin=math.inf,  # the nodes of its wind are spread over all that it reads
    )

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        wind, motion = _newest_wind(window), wind_motion(window)
        assert wind is not None and motion is not None
        unknown = (wind[0] + wind[1]) * 0  # NaN where no wind is given
        journeys = [
            motion.advect(frame + unknown, request.leads + age)
            for frame, age in zip(window.frames[::-1], window.ages[::-1], strict=True)
        ]
        return map(latest_valid, zip(*journeys, strict=True))
