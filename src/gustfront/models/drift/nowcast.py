"""From a window and `drift`'s weights to a best estimate, probabilities and members, torch-free."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.tiles import Region, is_national, whole
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.core.workers import run_tasks
from gustfront.models.drift.drawing import Ensemble, TileDrawing
from gustfront.models.drift.maps import Mapper
from gustfront.models.drift.noise import Texture
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.scene import Past
from gustfront.models.drift.signal import fixed_thresholds, linear, to_signal, working
from gustfront.models.protocol import Request
from gustfront.models.tiling import Cut, TiledLeads

PIXEL_KM = 0.25, 4.0
STEP_MINUTES = 2.0, 15.0


def past_of(window: Window, moves: bool) -> tuple[Past, float]:
    """The window in the network's units, and the minutes of a step in them.

    Grids and steps past the range that it knows are shown to it as if they were at its end.
    """
    height, width = (metres / 1000 for metres in window.grid.spacing or (1000, 1000))
    km = math.sqrt(height * width)
    zoom = float(np.clip(km, *PIXEL_KM)) / km
    minutes = float(np.clip(window.step / MINUTE, *STEP_MINUTES))
    frames = [linear(frame, window.quantity) for frame in window.frames]
    ages = (window.ages * minutes).tolist()
    return Past(
        frames, ages, working(window.quantity), (height * zoom, width * zoom), moves
    ), minutes


def nowcast(
    network: NumpyDrift,
    window: Window,
    request: Request,
    moves: bool = True,
    mapper_for: Callable[[NumpyDrift, Past, Field], Mapper] = Mapper,
) -> TiledLeads:
    past, step = past_of(window, moves)
    quantity, grid, present = window.quantity, window.grid.shape, window.frames[-1]
    fixed = fixed_thresholds(past.quantity)
    thresholds = np.array(request.thresholds).clip(-1e6, 1e6).astype(np.float32)
    within = thresholds.clip(*quantity.plausible)
    asked = to_signal(linear(within, quantity), past.quantity).clip(fixed[0])
    wanted = np.concatenate([asked, fixed]) if request.members else asked
    levels, rows = np.unique(wanted, return_inverse=True)
    mapper = mapper_for(network, past, levels)
    ensemble = None
    if request.members:
        texture = Texture.of(mapper.scene["pixels"][0, ..., 0], past.spacing)
        ensemble = Ensemble(request.members, request.seed, texture, rows[len(asked) :])

    def part(region: Region, minutes: float) -> Cut:
        maps = mapper.draw(minutes / 60, None if region == whole(grid) else region)
        return lambda tile: (minutes, maps.cut(tile, grid))

    def parts(region: Region) -> Iterator[Cut]:
        leads, draw = (request.leads * step).tolist(), partial(part, region)
        # A continent's lead has points enough for all the cores, and is too large to hold twice.
        several = mapper.independent_leads and is_national(grid)
        return run_tasks((draw, each) for each in leads) if several else map(draw, leads)

    def drawing(tile: Region) -> TileDrawing:
        own, unobserved = rows[: len(asked)], np.isnan(present[tile])
        return TileDrawing(quantity, thresholds, own, ensemble, grid, tile, unobserved)

    return TiledLeads(parts, drawing, grid, whole(grid), ensemble is not None)
