"""The Jiangsu challenge's layout: a CSV of sequences beside folders of 8-bit PNGs."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.frame_times import space_evenly
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.quantities import QUANTITIES, Quantity
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.readers.registry import Batch
from gustfront.io.readers.research.arrays import physical
from gustfront.io.tables import MAX_TABLE_BYTES, read_text

_KINDS = {"wind": ("wind_speed", 35 / 255), "radar": ("reflectivity", 70 / 255)}
_STEP, _PIXEL, _FRAMES = "6min", 1000.0, 40


def scan_together(paths: Sequence[Path], options: ReadOptions) -> Batch:
    lists = {path: frames for path in paths if (frames := _scan_list(path)) is not None}
    return Batch(lists, [frame for frames in lists.values() for frame in frames])


def _scan_list(path: Path) -> list[Frame] | None:
    """Each row is an event. None if the table is of another kind."""
    if not re.match(r"\s*\"?[\w.-]+\.png\b", read_text(path, 200), re.IGNORECASE):
        return None
    lines = read_text(path, MAX_TABLE_BYTES).splitlines()
    rows = [re.findall(r"[\w.-]+\.png\b", line, re.IGNORECASE)[:_FRAMES] for line in lines]
    folders = _folders(path)
    first = folders["wind"] / f"wind_{next(filter(None, rows))[0]}"
    with name_file_in_errors(first), Image.open(first) as image:
        width, height = image.size
    grid = Grid((height, width), _PIXEL / 2, (height - 0.5) * _PIXEL, _PIXEL, _PIXEL)

    @lru_cache(None)  # rows overlap
    def loader(kind: str, tail: str) -> partial[Field]:
        name, factor = _KINDS[kind]
        return partial(_read, folders[kind] / f"{kind}_{tail}", grid, QUANTITIES[name], factor)

    frames = []
    for number, tails in enumerate(rows, start=1):
        own = {"source": str(path), "event": f"{path.stem}-{number}"}
        sequence = [
            Frame(None, grid, QUANTITIES[_KINDS[kind][0]], loader(kind, tail), **own)  # type: ignore[arg-type]
            for kind in folders
            for tail in tails
        ]
        frames += space_evenly(sequence, None, _STEP)
    return frames


def _folders(path: Path) -> dict[str, Path]:
    """`Train.csv` and `dataset_train.csv` go with `Train/`, or with the folder they lie in."""
    named = (p for p in path.parent.iterdir() if path.stem.lower().endswith(p.name.lower()))
    for root in (*filter(Path.is_dir, named), path.parent):
        found = {p.name.lower(): p for p in root.iterdir() if p.is_dir()}
        if "wind" in found:
            return {kind: found[kind] for kind in _KINDS if kind in found}
    raise GustfrontError(f"{path}: lists PNG files, but no Wind folder goes with it")


def _read(path: Path, grid: Grid, quantity: Quantity, factor: float) -> Field:
    with name_file_in_errors(path), Image.open(path) as image:
        if image.size != grid.shape[::-1] or image.mode not in ("L", "RGB", "RGBA"):
            raise GustfrontError(f"is not an 8-bit grey image of {grid.shape[0]} x {grid.shape[1]}")
        return physical(np.asarray(image.getchannel(0)), quantity, factor)
