"""How gustfront talks to its user: one exception for mistakes, one logger for notices."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("gustfront")


class GustfrontError(Exception):
    """A mistake in the user's input. The message is one line: the cause, then the mend."""


class NotObservations(GustfrontError):
    """A sound file that holds something else. In a folder it is passed over."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its nearest match, or all the choices."""
    choices = sorted(known)
    nested = [choice for choice in choices if choice.endswith(f".{word.lower()}")]
    close = nested or difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
