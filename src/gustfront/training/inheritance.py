"""TOML files that build on each other, as recipes and experiments do."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gustfront.core.errors import GustfrontError, suggest
from gustfront.io.atomic import PathLike
from gustfront.io.settings import plain_keys, read_toml

_MAX_BASES = 16


def shipped(folder: str = "") -> dict[str, Path]:
    files = (Path(__file__).with_name("shipped") / folder).glob("*.toml")
    return {path.stem: path for path in sorted(files)}


def read_layers(
    source: PathLike,
    known: Mapping[str, Path],
    what: str,
    of_folder: Callable[[Path], dict[str, Any]] | None = None,
) -> list[tuple[dict[str, Any], Path]]:
    """Each file's settings and folder, from the last `base` to `source`.

    A base is one of the `known` names, or a path that starts from the file that names it.
    """
    layers: list[tuple[dict[str, Any], Path]] = []
    folder, base = Path(), os.fspath(source)
    for _ in range(_MAX_BASES):
        name = base.strip().lower()
        path = known.get(name) or folder / Path(base.strip()).expanduser()
        if name and of_folder and path.is_dir():
            return [(of_folder(path), path), *layers]
        if not path.is_file():
            nearest = suggest(Path(name).name, known)
            raise GustfrontError(f"{base!r} is neither {what} nor a file", nearest)
        settings, folder = plain_keys(read_toml(path)), path.parent
        if not settings:
            raise GustfrontError(f"{path} is empty")
        layers.insert(0, (settings, folder))
        if "base" not in settings:
            return layers
        base = str(settings.pop("base"))
    raise GustfrontError(f"the bases of {source} refer to each other in a circle")
