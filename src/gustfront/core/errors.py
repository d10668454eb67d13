"""The exception for a user's mistakes, and the logger for notices."""

import difflib
import importlib
import logging
import re
from collections.abc import Iterable
from types import ModuleType
from typing import Self

from gustfront.core.startup import reveal_libraries

log = logging.getLogger("gustfront")

_COMMAND_OR_FLAG = re.compile(r"`[^`]*`|(?<![\w-])--([a-z][a-z-]*)=?")


class GustfrontError(Exception):
    """A mistake in the user's input: its `cause` and, if there is one, a `hint` on what to do.

    A hint names an option by its flag, as `--time-format` or `--members=20`. Python users see the
    keyword in its place. A whole command goes between backticks, and stays as it is.
    """

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause, hint)
        self.cause, self._hint = cause, hint

    @property
    def hint(self) -> str | None:
        return self._hint and _COMMAND_OR_FLAG.sub(_as_keyword, self._hint)

    @property
    def public_cause(self) -> str:
        return without_folders(self.cause)

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.cause, self.hint)))

    def for_command_line(self) -> str:
        return "; ".join(filter(None, (self.cause, self._hint)))

    def within(self, place: object) -> Self:
        """The same error, with the file or the part of it where it arose."""
        return self.with_cause(f"{place}: {self.cause}")

    def with_cause(self, cause: str) -> Self:
        return type(self)(cause, self._hint)


class NotObservations(GustfrontError):
    """An undamaged file that holds something else. In a folder it is skipped."""


def without_folders(text: str) -> str:
    """For what is served to other people, who need not learn where files lie."""
    return re.sub(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\():,;]+[/\\])+", "", text)


def _as_keyword(found: re.Match[str]) -> str:
    return f"{found[1].replace('-', '_')}=" if found[1] else found[0]


def notify(cause: str, hint: str) -> None:
    """Log a warning whose hint names options, as that of an error does."""
    log.warning("%s", GustfrontError(cause, hint))


def suggest(word: str, known: Iterable[str]) -> str:
    """The hint for an unknown name: its nearest match, or all the choices."""
    choices = sorted(known)
    nested = [choice for choice in choices if choice.endswith(f".{word.lower()}")]
    close = nested or difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """A module that needs one of the extras, or an error that gives the install line."""
    reveal_libraries()
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise GustfrontError(
            f"{purpose} needs the package {str(error.name).partition('.')[0]}, "
            "which is not installed",
            f"run `pip install '.[{extra}]'` in gustfront's source folder",
        ) from error
