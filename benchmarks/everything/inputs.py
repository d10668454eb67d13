"""The jobs' inputs by name. Each is built on first use, in the folder of its scale."""

from collections.abc import Callable
from pathlib import Path

Builder = Callable[[Path, int], object]
"""Writes an input of a scale, 1 or 10, to a path."""

BUILDERS: dict[str, Builder] = {}


def builds(name: str) -> Callable[[Builder], Builder]:
    return lambda builder: BUILDERS.setdefault(name, builder)


def built(name: str, scale: int) -> Path:
    """The input's path in the current folder."""
    path = Path(name)
    if not path.exists():
        unfinished = path.with_stem(f"unfinished-{path.stem}")
        if not path.suffix:
            unfinished.mkdir(exist_ok=True)
        BUILDERS[name](unfinished, scale)
        unfinished.rename(path)
    return path


def side(usual: int, scale: int) -> int:
    """Of a square with `scale` times the pixels."""
    return round(usual * scale**0.5)
