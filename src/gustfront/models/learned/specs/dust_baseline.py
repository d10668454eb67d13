"""`haze` as the start of DustNet's training samples."""

from dataclasses import replace

import numpy as np

from gustfront.core.arrays import Field
from gustfront.models.haze.nowcast import Nowcast
from gustfront.models.learned.trainable import Example
from gustfront.models.wind_advection import wind_motion

_BLOCK = 256
"""On a larger grid, `haze` is fitted to the blocks of this side that the crop touches."""


def haze_for(example: Example) -> Field:
    """`(lead, y, x)` in the example's crop."""
    window, region = example.window, example.region
    rows, columns = (
        slice(each.start // _BLOCK * _BLOCK, min(-(-each.stop // _BLOCK) * _BLOCK, side))
        for each, side in zip(region, window.grid.shape, strict=True)
    )

    def forecast() -> Field:
        frames = [np.ascontiguousarray(frame[rows, columns]) for frame in window.frames]
        others = {n: [f[rows, columns] for f in each] for n, each in window.others.items()}
        block = replace(window, frames=frames, others=others, grid=window.grid.crop(rows, columns))
        answers = Nowcast(block, wind_motion(block)).leads(range(1, len(example.future) + 1), ())
        return np.stack([answer.field for answer in answers])

    fields = example.cached(("haze", rows.start, rows.stop, columns.start, columns.stop), forecast)
    top, left = region[0].start - rows.start, region[1].start - columns.start
    return fields[:, top : region[0].stop - rows.start, left : region[1].stop - columns.start]
