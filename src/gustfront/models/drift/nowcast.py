"""From a window and `drift`'s weights to a best estimate, probabilities and members, torch-free."""

import math
from collections.abc import Callable

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.tiles import Region, is_national, whole
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.core.workers import run_tasks
from gustfront.models.drift.drawing import Ensemble, TileDrawing
from gustfront.models.drift.maps import CompactMaps, Mapper
from gustfront.models.drift.noise import Texture
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.scene import Past
from gustfront.models.drift.signal import fixed_thresholds, linear, to_signal, working
from gustfront.models.protocol import Request
from gustfront.models.tiling import TiledLeads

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

    def part(minutes: float) -> Callable[[Region], tuple[float, CompactMaps]]:
        maps = mapper.draw(minutes / 60, request.region)
        return lambda tile: (minutes, maps.cut(tile, grid))

    def drawing(tile: Region) -> TileDrawing:
        own, unobserved = rows[: len(asked)], np.isnan(present[tile])
        return TileDrawing(quantity, thresholds, own, ensemble, grid, tile, unobserved)

    leads = (request.leads * step).tolist()
    # A continent's lead has points enough for all the cores, and is too large to hold twice.
    several = mapper.independent_leads and is_national(grid)
    parts = run_tasks((part, each) for each in leads) if several else map(part, leads)
    return TiledLeads(parts, drawing, grid, request.region or whole(grid), ensemble is not None)
