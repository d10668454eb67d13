"""Models that need no training."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.quantities import Quantity
from gustfront.core.tiles import Region, is_national, shape_of, whole
from gustfront.core.windows import Window
from gustfront.models.gaps import latest_valid
from gustfront.models.protocol import Needs, Request
from gustfront.models.tiling import Cut, TiledLeads
from gustfront.motion import Motion, estimate_motion
from gustfront.motion.advection import Displacement

_HORIZON = np.timedelta64(6, "h")
_FLOW_FRAMES = 4


def motion_of(window: Window) -> Motion:
    frames, ages = window.frames[-_FLOW_FRAMES:], window.ages[-_FLOW_FRAMES:]
    minutes = float(window.step / np.timedelta64(1, "m"))
    return estimate_motion(frames, ages, window.quantity, window.grid.resolution, minutes)


def persisted(quantity: Quantity, newest_first: Iterable[Field]) -> Lead:
    """The newest frame or, where the quantity has gaps, each pixel's latest valid value."""
    frames = islice(newest_first, quantity.gap_history)
    return latest_valid(frames) if quantity.has_gaps else Lead(next(frames))


class Persistence:
    """Nothing changes."""

    name = "persistence"
    version = "1"
    needs = Needs(history=1, min_history=1, horizon=_HORIZON, fills_gaps=True, stationary=True)

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        kept = persisted(window.quantity, window.frames[::-1])
        return (kept for _ in request.leads)


class Extrapolation:
    """The last frame keeps moving as it has been. What blows in from outside is unknown."""

    name = "extrapolation"
    version = "1"
    needs = Needs(
        history=_FLOW_FRAMES, min_history=2, horizon=_HORIZON, margin=math.inf, tiled=True
    )

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        motion, frame, grid = motion_of(window), window.frames[-1], window.grid.shape
        left, top, width, height = cv2.boundingRect((~np.isnan(frame)).view(np.uint8))
        observed = slice(top, top + height), slice(left, left + width)

        def parts(region: Region) -> Iterator[Cut]:
            return (partial(_moved, frame, observed, path) for path in motion.trace(-request.leads))

        return TiledLeads(parts, lambda tile: partial(map, Lead), grid, whole(grid))


def _moved(frame: Field, observed: Region, path: Displacement, tile: Region) -> Field:
    if not is_national(frame.shape):
        return path.fetch(frame, tile)
    # Moved whole, so that a region has exactly its values. Composites are mostly unknown margin.
    moved, reached = np.full_like(frame, np.nan), path.leading_to(observed, frame.shape)
    if all(shape_of(reached)):
        moved[reached] = path.fetch(frame, reached)
    return np.ascontiguousarray(moved[tile])
