"""Writing planes straight into the chunk files of a Zarr 2 array.

zarr's own way passes each chunk through an event loop, which costs more than compressing it.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.core.arrays import Field, in_threads


def write_plane(
    store: Path, array: Any, index: tuple[int, ...], plane: Field, corner: tuple[int, int] = (0, 0)
) -> None:
    """Store one `(y, x)` plane of an array of floats.

    It may be a part that starts at the row and column `corner`, and lies on the edges of chunks.
    """
    is_ours = array.order == "C" and len(array.compressors) == 1 and not array.filters
    if not (is_ours and max(array.chunks[:-2], default=1) == 1 and str(array.fill_value) == "nan"):
        # Another program has written the store again.
        array[(*index, *map(slice, corner, np.add(corner, plane.shape).tolist()))] = plane
        return
    (compressor,), (height, width) = array.compressors, array.chunks[-2:]

    def write(tile: tuple[int, ...]) -> None:
        place = (corner[0] + tile[0]) // height, (corner[1] + tile[1]) // width
        path = store / array.path / array.metadata.encode_chunk_key((*index, *place))
        part = plane[tile[0] :, tile[1] :][:height, :width]
        if np.isnan(part).all():  # the fill value says it all
            path.unlink(missing_ok=True)  # an interrupted run may have left one
            return
        chunk = np.full((height, width), np.nan, array.dtype)
        chunk[: part.shape[0], : part.shape[1]] = part
        path.write_bytes(compressor.encode(chunk))

    in_threads(write, itertools.product(*map(range, (0, 0), plane.shape, (height, width))))
