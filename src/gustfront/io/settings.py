"""Settings files in TOML, and one line for what is wrong in them."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gustfront.core.errors import GustfrontError, suggest

MAX_SETTINGS_BYTES = 16 * 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise GustfrontError(f"{path} is past the limit of 16 MB for a settings file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GustfrontError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise GustfrontError(f"{path} is not TOML in UTF-8: {error}") from None


def explain(mistake: Mapping[str, Any], what: str, known: Iterable[str]) -> str:
    """One of a pydantic `ValidationError`'s `errors()`, given the dotted keys that exist."""
    key = ".".join(part for part in mistake["loc"] if isinstance(part, str))
    if mistake["type"] == "extra_forbidden":
        return f"unknown {what} key {key!r}; {suggest(key, known)}"
    cause = mistake["msg"].removeprefix("Value error, ")
    given = "" if isinstance(mistake["input"], dict) else f" = {mistake['input']!r}"
    return f"{what} {key or 'settings'}{given}: {cause[0].lower()}{cause[1:]}"
