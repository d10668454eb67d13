"""DWD's RADOLAN composites and RADVOR nowcasts. wradlib knows their headers and their grids."""

import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations, import_extra
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.quantities import QUANTITIES, Quantity, to_physical
from gustfront.io.readers.compressed import read_unpacked

_START = re.compile(rb"[A-Z%][A-Z0-9]\d{15}BY")
_MAX_HEADER = 4096
_ONE_BYTE = ("RX", "WX", "EX")
_REFLECTIVITY = (*_ONE_BYTE, "WN")
_TOTALS = (
    *("RZ", "RY", "YW", "RH", "RB", "RW", "RL", "RU", "SQ", "SH", "SF"),
    *("EZ", "EY", "EH", "EB", "EW", "RV", "RQ", "RS"),
)
_CLUTTER_BYTE, _MISSING_BYTE = 249, 250
_VALUE_BITS, _MISSING_BIT, _CLUTTER_BIT = 0x0FFF, 0x2000, 0x8000


def scan(path: Path, options: ReadOptions) -> list[Frame] | None:
    head = read_unpacked(path, _MAX_HEADER)
    if not _START.match(head):
        return None
    product, start = head[:2].decode(), head.index(b"\x03") + 1
    if product not in (*_REFLECTIVITY, *_TOTALS):
        raise NotObservations(f"is DWD's product {product}, which is not rain or reflectivity")
    header = _wradlib().io.parse_dwd_composite_header(head[: start - 1].decode("latin-1"))
    if header["radarid"] != "10000":
        raise GustfrontError(
            "is from a single DWD radar, not a composite", "give that radar's polar volumes"
        )
    grid = _grid(header["nrow"], header["ncol"], header.get("formatversion", 3) >= 5)
    quantity, period, factor = QUANTITIES["reflectivity"], None, 1.0
    if product in _TOTALS:
        quantity, stated = QUANTITIES["rain_rate"], np.timedelta64(header["intervalseconds"], "s")
        period = options.period_of(quantity, "mm", stated)
        factor = options.factor(quantity, "mm", stated)
    table = partial(_table, product, header.get("precision", 1.0), quantity.name, factor)
    issued = np.datetime64(header["datetime"].replace(tzinfo=None), "s")
    lead = np.timedelta64(header.get("predictiontime", 0), "m")
    load = partial(_load, path, start, grid.shape, table)
    frame = Frame(
        issued + lead, grid, quantity, load, issued=issued if lead else None, period=period
    )
    return [frame.using("unit") if product in _TOTALS else frame]


def _wradlib() -> Any:
    return import_extra("wradlib", "radar", "a RADOLAN file")


@lru_cache
def _grid(rows: int, columns: int, on_ellipsoid: bool) -> Grid:
    georef = _wradlib().georef
    crs = georef.create_crs(f"dwd-radolan-{'wgs84' if on_ellipsoid else 'sphere'}")
    try:
        x, y = georef.get_radolan_coordinates(rows, columns, crs=crs, mode="center")
    except ValueError:
        raise GustfrontError(f"{rows} x {columns} pixels is not one of DWD's grids") from None
    return Grid.from_centres(x[:columns], y[:rows], crs.to_wkt(), "m")


@lru_cache
def _table(product: str, precision: float, name: str, factor: float) -> Field:
    """The value of every possible code. What is marked as clutter is unknown."""
    quantity: Quantity = QUANTITIES[name]
    if product in _ONE_BYTE:
        codes = np.arange(256)
        values, unknown = codes * 1.0, np.isin(codes, (_CLUTTER_BYTE, _MISSING_BYTE))
    else:
        codes = np.arange(2**16)
        values, unknown = (
            (codes & _VALUE_BITS) * precision,
            codes & (_MISSING_BIT | _CLUTTER_BIT) > 0,
        )
    if product in _REFLECTIVITY:
        values = values / 2 - 32.5
    return to_physical(np.where(unknown, np.nan, values), quantity, factor)


def _load(path: Path, start: int, shape: tuple[int, int], table: partial[Field]) -> Field:
    values = table()
    kind = np.dtype("u1" if len(values) == 256 else "<u2")
    size = shape[0] * shape[1] * kind.itemsize
    content = read_unpacked(path, start + size + 1)  # reaching the end checks gzip's checksum
    if len(content) < start + size:
        raise EOFError(f"it has {len(content) - start} of its {size} bytes of data")
    codes = np.frombuffer(content, kind, shape[0] * shape[1], start).reshape(shape)
    return values.take(codes[::-1])  # the file starts in the south
