"""What the satellite readers share: each scan comes with the quality of its retrievals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.quantities import AOD
from gustfront.core.weather import QUALITY_LEVELS, RETRIEVAL_QUALITY, VARIABLES


def scan_frames(
    time: np.datetime64 | None,
    grid: Grid,
    options: ReadOptions,
    load_both: Callable[[], tuple[Field, Field]],
    load_quality: Callable[[], Field],
) -> list[Frame]:
    """The default keeps every level of quality, since thick plumes are nearly all "low"."""
    worst = str(options.quality or QUALITY_LEVELS[-1]).lower()
    if worst not in QUALITY_LEVELS:
        raise GustfrontError(f"unknown quality {worst!r}", suggest(worst, QUALITY_LEVELS))
    level = QUALITY_LEVELS.index(worst)
    flags = VARIABLES[RETRIEVAL_QUALITY]
    return [
        Frame(time, grid, AOD, partial(_screened, load_both, level)),
        Frame(time, grid, flags, partial(_screened_quality, load_quality, level)),
    ]


def _screened(load: Callable[[], tuple[Field, Field]], worst: int) -> Field:
    field, quality = load()
    np.putmask(field, ~(quality <= worst), np.nan)
    return field


def _screened_quality(load: Callable[[], Field], worst: int) -> Field:
    quality = load()
    if worst < len(QUALITY_LEVELS) - 1:
        np.putmask(quality, quality > worst, np.nan)
    return quality
