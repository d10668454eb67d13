"""Settings files in TOML, and one line for what is wrong in them."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gustfront.core.errors import GustfrontError, suggest

MAX_SETTINGS_BYTES = 16 * 2**20
_BACKSLASHES = "put a Windows path in 'single quotes', or use forward slashes"
_COMMON_MISTAKES = (
    (r'"[^"]*\\', _BACKSLASHES),
    ("[\u2018\u2019\u201c\u201d\u201e]", "use straight quotes"),
    ("\xa0", "that line has a no-break space, so type its spaces again"),
    (r"=\s*-?\d+,\d", "write a decimal point, or put a list in [brackets]"),
    (
        r"=\s*(?![\s\"'\[{])[^#]*[^\d\s.#]",
        'text goes in "quotes", and so does a number with a unit',
    ),
)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise GustfrontError(f"{path} is past the limit of 16 MB for a settings file")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise GustfrontError(f"cannot read {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise GustfrontError(f"{path} is not TOML: {error}", _toml_hint(text, error)) from None
    except UnicodeError:
        raise GustfrontError(f"{path} is not in UTF-8", "save it with that encoding") from None
    except (ValueError, RecursionError) as error:
        raise GustfrontError(f"{path} is not TOML: {error}") from None


def _toml_hint(text: str, error: Exception) -> str | None:
    found = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1 if found else -1][:500]
    return next((hint for pattern, hint in _COMMON_MISTAKES if re.search(pattern, line)), None)


def beside(folder: Path, path: str) -> Path:
    """A path that a settings file in `folder` gives."""
    if re.search(r"[\0-\x1f]", path):  # "C:\\radar" holds a carriage return
        raise GustfrontError(f"the path {path!r:.200} has a control character", _BACKSLASHES)
    return folder / os.path.expanduser(path)  # noqa: PTH111, as Path's raises for an unknown user


def explain(mistake: Mapping[str, Any], what: str, known: Iterable[str]) -> GustfrontError:
    """One of a pydantic `ValidationError`'s `errors()`, given the dotted keys that exist."""
    key = ".".join(part for part in mistake["loc"] if isinstance(part, str))
    if mistake["type"] == "extra_forbidden":
        return GustfrontError(f"unknown {what} key {key!r}", suggest(key, known))
    if mistake["type"] == "missing":
        return GustfrontError(f"the {what} has no {key!r}", "add that key")
    cause = re.sub(
        "^(Input|String) should", "it must", mistake["msg"].removeprefix("Value error, ")
    )
    given = "" if isinstance(mistake["input"], dict) else f" = {mistake['input']!r:.100}"
    cause = f"{what} {key or 'settings'}{given}: {cause[0].lower()}{cause[1:]}"
    refusal = getattr(mistake.get("ctx", {}).get("error"), "__cause__", None)
    return (
        refusal.with_cause(cause) if isinstance(refusal, GustfrontError) else GustfrontError(cause)
    )


def refusing(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`parse` as a pydantic validator. `explain` finds its hint again."""

    def validate(value: Any) -> Any:
        try:
            return parse(value)
        except GustfrontError as error:
            raise ValueError(re.sub(r"^it ('.*' |\S+ (?=is ))?", "it ", error.cause)) from error

    return validate


def plain_key(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def plain_keys(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The keys in lower case and with underscores, however they were typed."""
    typed: dict[str, str] = {}
    for key in entry:
        if (first := typed.setdefault(plain_key(key), key)) != key:
            raise GustfrontError(f"{first!r} and {key!r} are one key", "remove one")
    return {plain: entry[key] for plain, key in typed.items()}
