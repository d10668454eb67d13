"""A continent is blended on coarser pixels, and then gets the radar's fine detail back."""

from dataclasses import replace

import numpy as np

from gustfront.core.arrays import Field, in_threads
from gustfront.models.drift.maps import centres, chunks
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.planes import DetailedPlanes, Planes
from gustfront.models.drift.pyramid import resize


def with_radar_detail(
    network: NumpyDrift, weight: Field, blended: Field, radar: Field, fine: Planes, most: float
) -> DetailedPlanes:
    """`blended` plus the radar's share of `fine` minus `radar`, from 0 to `most`.

    `weight` is the guidance's share. `radar` is `fine` on the pixels that were blended.
    """
    assert isinstance(fine, DetailedPlanes)
    share = 1 - resize(weight, blended.shape[1:])
    rest = [a - share * resize(b, share.shape) for a, b in zip(blended, radar, strict=True)]
    table, values = np.dstack([share, *rest])[None], fine.values

    def restore(part: slice) -> None:
        found = network.look_up(table, centres(fine.points[part], fine.shape))[:, 0]
        values[:, part] = (found[0] * values[:, part] + found[1:]).clip(0, most)

    in_threads(restore, chunks(len(fine.points)))
    return replace(fine, rough=Planes.of(blended))
