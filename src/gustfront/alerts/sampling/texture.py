"""How patchy the present rain is around each site.

The same pixel probabilities mean a higher chance for a whole area when the rain comes in small
cells, or when the radar's image is noisy. Measuring this adapts the chances to each radar.
"""

import cv2
import numpy as np

from gustfront.alerts.sites.pixels import SitePixels
from gustfront.core.arrays import Field
from gustfront.core.quantities import Quantity

MEASURES = 2
_TILE_KM, _REGION_TILES = 16.0, 3.0
_FAR_KM = 6.0


def texture_at(pixels: SitePixels, present: Field, rain: Quantity) -> Field:
    """`(measure, site)`: the logarithm of the roughness over about 1 km, and over 6 km."""
    km = (pixels.grid.resolution or 1000.0) / 1000
    skip = max(round(3 / km), 1)
    signal = rain.transform(present[::skip])
    tiles = tuple(max(round(side * km / _TILE_KM), 1) for side in present.shape[::-1])

    def regional(values: Field) -> Field:
        tiled = cv2.resize(np.nan_to_num(values), tiles, interpolation=cv2.INTER_AREA)
        near = cv2.GaussianBlur(tiled, (0, 0), _REGION_TILES, borderType=cv2.BORDER_REFLECT)
        return np.asarray(near + 0.05 * tiled.mean() + 1e-5, np.float32)

    power = regional(signal * signal)
    lags = (min(max(round(far / km), 1), signal.shape[1] - 1) for far in (1.0, _FAR_KM))
    rough = [regional(np.square(signal[:, lag:] - signal[:, :-lag])) / power for lag in lags]
    measures = np.log(rough)
    rows, columns = np.divmod(pixels.rim, present.shape[1])
    on_rim = measures[
        :, rows * tiles[1] // present.shape[0], columns * tiles[0] // present.shape[1]
    ]
    counts = np.diff(pixels.rim_starts, append=len(pixels.rim))
    return pixels.by_site(np.add.reduceat(on_rim, pixels.rim_starts, axis=1) / counts)
