"""What the child process tells its parent."""

import logging
from dataclasses import dataclass
from typing import Any

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.service.state import Report

_SERIES = "forecasts", "observed"


@dataclass(frozen=True)
class Changes:
    """A report without the parts that the parent has already."""

    fields: dict[str, Any]

    @classmethod
    def between(cls, before: Report | None, after: Report) -> "Changes":
        old = vars(before) if before else {}
        fields = {k: v for k, v in vars(after).items() if k not in old or v is not old[k]}
        for name in fields.keys() & _SERIES:
            known = old.get(name, {})
            fields[name] = {t: None if known.get(t) is f else f for t, f in fields[name].items()}
        return cls(fields)

    def applied_to(self, before: Report | None) -> Report:
        old = vars(before) if before else {}
        fields = old | self.fields
        for name in self.fields.keys() & _SERIES:
            fields[name] = {time: file or old[name][time] for time, file in fields[name].items()}
        return Report(**fields)


@dataclass(frozen=True)
class LeadArrays:
    """One lead of the forecast that is being made."""

    index: int
    arrays: dict[str, Field]


@dataclass(frozen=True)
class Running:
    """A model has started, or has finished another lead. None means that no model is running."""

    model: str | None


@dataclass(frozen=True)
class Notice:
    level: int
    text: str
    arguments: tuple[object, ...] = ()

    @classmethod
    def of(cls, record: logging.LogRecord) -> "Notice":
        """Errors stay whole, because the command line and Python spell their hints differently."""
        given = record.args if isinstance(record.args, tuple) else ()
        if not any(isinstance(each, GustfrontError) for each in given):
            return cls(record.levelno, record.getMessage())
        kept = GustfrontError | int | float
        plain = tuple(each if isinstance(each, kept) else str(each) for each in given)
        return cls(record.levelno, str(record.msg), plain)


class NotTransferable(Exception):
    """The user's model object cannot be copied to another process."""
