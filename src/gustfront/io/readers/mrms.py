"""NOAA's MRMS mosaics in GRIB2, gzipped or not."""

import gzip
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity, resolve_quantity, to_physical

# ecCodes does not know NSSL's table. By discipline, category and number: quantity, unit, period.
# Their codes for "missing" and "no coverage" are all below what `to_physical` accepts.
_PRODUCTS = {
    (209, 6, 1): ("rain_rate", "mm h-1", None),  # PrecipRate
    (209, 6, 37): ("rain_rate", "mm", np.timedelta64(1, "h")),  # MultiSensor_QPE_01H_Pass2
    (209, 3, 57): ("reflectivity", "dBZ", None),  # ReflectivityAtLowestAltitude
    (209, 8, 8): ("reflectivity", "dBZ", None),  # SeamlessHSR
    (209, 10, 0): ("reflectivity", "dBZ", None),  # MergedReflectivityQCComposite
}
_MAX_BYTES = 2**30
# One at a time: ecCodes is thread-safe only in some builds, and decodes to 8 bytes a pixel.
_ECCODES = threading.Lock()


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    message = _read_message(path)
    if message is None:
        return None
    with _opened(message) as get:
        product = tuple(get(key) for key in ("discipline", "parameterCategory", "parameterNumber"))
        if product not in _PRODUCTS and not (options.quantity and product[0] == 209):
            raise GustfrontError(
                f"GRIB product {product} is not an MRMS rain or reflectivity product that "
                "gustfront knows; if it is one, give --quantity and --unit"
            )
        if get("gridType") != "regular_ll" or get("scanningMode") not in (0, 64):
            raise GustfrontError("its GRIB grid is not plain longitude and latitude")
        label, unit, period = _PRODUCTS.get(product, ("", None, None))
        quantity = resolve_quantity([label], options.unit or unit, options.quantity)
        clock = (get(key) for key in ("year", "month", "day", "hour", "minute", "second"))
        time = np.datetime64(datetime(*clock), "s")
        latitudes = [get(f"latitudeOf{end}GridPointInDegrees") for end in ("First", "Last")]
        west = (get("longitudeOfFirstGridPointInDegrees") + 180) % 360 - 180
        dx, dy = (get(f"{axis}DirectionIncrementInDegrees") for axis in "ij")
        shape = get("Nj"), get("Ni")
        grid = Grid(shape, round(west, 6), max(latitudes), dx, dy, "EPSG:4326", "degrees")
    factor = options.factor(quantity, unit, period)
    return [Frame(time, grid, quantity, partial(_load, path, quantity, factor))]


def _read_message(path: Path) -> bytes | None:
    with path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        head: bytes = file.read(16)
        if not head.startswith(b"GRIB"):
            return None
        length = int.from_bytes(head[8:])
        if len(head) == 16 and (head[7] != 2 or length > _MAX_BYTES):
            raise GustfrontError("is not an MRMS file, which is GRIB edition 2 and under 1 GB")
        message: bytes = head + file.read(max(length - 16, 0))
        if len(message) != length or not message.endswith(b"7777"):
            raise EOFError(f"the GRIB message ends after {len(message)} of {length} bytes")
        if file.read(4) == b"GRIB":  # reaching the end also checks gzip's checksum
            raise GustfrontError("holds several GRIB messages; split it with grib_copy")
        return message


@contextmanager
def _opened(message: bytes) -> Iterator[Any]:
    """A function from a GRIB key to its value."""
    import eccodes  # not above: any gzip file in a folder brings this module in

    with _ECCODES:
        handle = eccodes.codes_new_from_message(message)
        try:
            eccodes.codes_set(handle, "missingValue", -9999)
            yield (
                lambda key: (
                    eccodes.codes_get_values(handle)
                    if key == "values"
                    else eccodes.codes_get(handle, key)
                )
            )
        finally:
            eccodes.codes_release(handle)


def _load(path: Path, quantity: Quantity, factor: float) -> Field:
    with _opened(_read_message(path) or b"") as get:
        values = get("values").reshape(get("Nj"), get("Ni"))
        return to_physical(values[::-1] if get("jScansPositively") else values, quantity, factor)
