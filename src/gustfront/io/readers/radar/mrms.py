"""NOAA's MRMS mosaics in GRIB2, gzipped or not."""

from functools import partial
from pathlib import Path

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import Quantity, resolve_quantity, to_physical
from gustfront.io.readers.coding import Coding
from gustfront.io.readers.compressed import read_unpacked
from gustfront.io.readers.weather import grib_messages as grib

# NSSL's own table. By discipline, category and number: quantity, unit, period.
# `to_physical` makes NaN of "no coverage", and no echo of the -99 in reflectivity products.
_PRODUCTS: dict[tuple[int, ...], tuple[str, str | None, np.timedelta64 | None]] = {
    (209, 6, 1): ("rain_rate", "mm h-1", None),  # PrecipRate
    (209, 6, 37): ("rain_rate", "mm", np.timedelta64(1, "h")),  # MultiSensor_QPE_01H_Pass2
    (209, 3, 57): ("reflectivity", "dBZ", None),  # ReflectivityAtLowestAltitude
    (209, 8, 8): ("reflectivity", "dBZ", None),  # SeamlessHSR
    (209, 10, 0): ("reflectivity", "dBZ", None),  # MergedReflectivityQCComposite
}
_ROWS = 16
"""Decoded at a time, since looking codes up takes 8 more bytes for each."""


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    if not read_unpacked(path, 4).startswith(b"GRIB"):
        return None
    return [_frame(header, options) for header in grib.headers(path)]


def _frame(header: grib.Header, options: ReadOptions) -> Frame:
    if header.parameter not in _PRODUCTS and not options.quantity:
        raise GustfrontError(
            f"GRIB product {header.parameter} is not an MRMS rain or reflectivity product that "
            "gustfront knows",
            "if it is one, give --quantity and --unit",
        )
    label, unit, period = _PRODUCTS.get(header.parameter, ("", None, None))
    quantity = resolve_quantity([label], options.unit or unit, options.quantity)
    load = partial(_load, header.place, quantity, options.factor(quantity, unit, period))
    period = options.period_of(quantity, unit, period)
    return Frame(header.reference, grib.grid_of(header), quantity, load, period=period)


def _load(place: grib.Place, quantity: Quantity, factor: float) -> Field:
    if (image := grib.png_codes(place)) is None:
        return to_physical(grib.values_of(place), quantity, factor)
    codes, gain, offset = image
    coding, field = Coding(quantity, factor, gain, offset), np.empty(codes.shape, np.float32)
    for top in range(0, len(codes), _ROWS):
        field[top : top + _ROWS] = coding.decode(codes[top : top + _ROWS])
    return field
