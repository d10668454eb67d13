"""Warnings over time: issued at once, updated when it matters, and cleared only when sure.

The state file holds the newest events until the log has them, so a crash at any time neither
loses nor repeats one.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from gustfront.alerts.assessment import Assessment
from gustfront.alerts.records import (
    State,
    load_state,
    save_state,
    stamp,
    to_datetime,
    to_datetime64,
)
from gustfront.core.errors import log
from gustfront.io.atomic import reporting

_UPDATE_START = timedelta(minutes=15)
_UPDATE_PEAK = 1.5
_UPDATE_PROBABILITY = 0.25
_SURGE = 2.0
"""A peak that grows by this factor gives an update at once."""
_TAIL_BYTES = 2**20
_STATE_FILE = "state/warnings.json"
_STORED_KEYS = {
    "assessments": "outlooks",
    "last": "told",
    "last_met": "met",
    "last_not_clear": "unsure",
}
_AS_STORED = ConfigDict(populate_by_name=True, alias_generator=lambda n: _STORED_KEYS.get(n, n))

Kind = Literal["issued", "updated", "cleared", "withdrawn"]


class WarningState(Assessment):
    """An assessment, with the warning that is in force for it."""

    id: str | None = Field(default=None, description="The same from issue to clearing.")
    issued: datetime | None = None


class Event(WarningState):
    sequence: int
    event: Kind
    time: datetime = Field(description="The reference time of the forecast behind it.")
    model: str
    replay: bool = Field(default=False, description="True if it is about past weather.")


class _InForce(BaseModel):
    """A warning that is not yet cleared."""

    model_config = _AS_STORED

    last: Event
    """The newest event of this warning."""
    last_met: datetime
    """When the forecast last met the rule, or came near."""
    last_not_clear: datetime
    """When it last did not say clear."""


class _LogState(State):
    model_config = _AS_STORED

    time: datetime | None = None
    model: str = ""
    assessments: list[Assessment] = Field(default=[])
    in_force: list[_InForce] = Field(default=[])
    sequence: int = 0
    live: bool = False
    """Whether it has ever held a forecast that was not a replay."""
    newest: list[Event] = Field(default=[])


def holds_live_warnings(folder: Path) -> bool:
    state = load_state(_LogState, folder / _STATE_FILE) or _LogState()
    return state.live or any(not warning.last.replay for warning in state.in_force)


class WarningLog:
    """The warnings in force, and the file that lists every change to them."""

    def __init__(self, folder: Path, hold: np.timedelta64, replay: bool = False) -> None:
        self.path = folder / "warnings.jsonl"
        self._state_path = folder / _STATE_FILE
        self._hold = timedelta(seconds=float(hold / np.timedelta64(1, "s")))
        self._replay = replay
        self.state = load_state(_LogState, self._state_path) or _LogState()
        self._logged: int | None = None

    def advance(
        self, time: np.datetime64, model: str, assessments: Sequence[Assessment]
    ) -> list[Event]:
        """Take in the assessments of a forecast, and give the events that follow."""
        now = to_datetime(time)
        before = {(w.last.site, w.last.rule): w for w in self.state.in_force}
        state = _LogState(time=now, model=model, assessments=list(assessments))
        state.sequence, state.live = self.state.sequence, self.state.live or not self._replay
        for assessment in assessments:
            warning = before.pop((assessment.site, assessment.rule), None)
            if warning is None:
                if assessment.status == "warning":
                    last = self._add_event(state, "issued", assessment)
                    state.in_force.append(_InForce(last=last, last_met=now, last_not_clear=now))
                continue
            last_met = now if assessment.near else warning.last_met
            last_not_clear = (
                now if assessment.near or assessment.status != "clear" else warning.last_not_clear
            )
            last = warning.last
            if (
                assessment.status == "clear"
                and not assessment.near
                and now - last_not_clear >= self._hold
            ):
                self._add_event(state, "cleared", assessment, last)
                continue
            lost = (
                assessment.status == "unknown"
                and not assessment.near
                and now - last_met >= self._hold
            )
            if (lost and last.status != "unknown") or self._is_worth_an_update(
                assessment, last, now
            ):
                last = self._add_event(state, "updated", assessment, last)
            state.in_force.append(
                _InForce(last=last, last_met=last_met, last_not_clear=last_not_clear)
            )
        for warning in before.values():
            gone = warning.last.unknown("the site or its rule is no longer listed")
            self._add_event(state, "withdrawn", gone, warning.last)
        return self._commit(state)

    def mark_unknown(self, why: str) -> list[Event]:
        """Record that no forecast supports the warnings in force. They are not cleared."""
        if all(warning.last.status == "unknown" for warning in self.state.in_force):
            return []
        state = self.state.model_copy(update={"in_force": [], "newest": []})
        for warning in self.state.in_force:
            if warning.last.status != "unknown":
                last = self._add_event(state, "updated", warning.last.unknown(why), warning.last)
                warning = warning.model_copy(update={"last": last})
            state.in_force.append(warning)
        return self._commit(state)

    def _is_worth_an_update(self, new: Assessment, last: Event, now: datetime) -> bool:
        if new.status != "warning" or new.start is None:
            return False
        if last.start is None:
            return True
        growth = (new.peak or 0) / last.peak if last.peak and new.unit == last.unit else 1.0
        # Once it is under way, every forecast has it start at its first lead.
        moved = last.start > now and abs(new.start - last.start) >= _UPDATE_START
        if growth >= _SURGE or (moved and new.start < last.start):
            return True
        chances = [c for c in (new.probability, last.probability) if c is not None]
        changed = (
            moved
            or not 1 / _UPDATE_PEAK < growth < _UPDATE_PEAK
            or (len(chances) == 2 and abs(chances[0] - chances[1]) >= _UPDATE_PROBABILITY)
        )
        return changed and now - last.time >= self._hold

    def _add_event(
        self, state: _LogState, kind: Kind, assessment: Assessment, last: Event | None = None
    ) -> Event:
        assert state.time is not None
        state.sequence += 1
        digest = hashlib.sha256(f"{assessment.site}\n{assessment.rule}".encode()).hexdigest()[:10]
        event = Event(
            **dict(assessment),
            id=last.id if last else f"{stamp(to_datetime64(state.time))}-{digest}",
            issued=last.issued if last else state.time,
            sequence=state.sequence,
            event=kind,
            time=state.time,
            model=state.model,
            replay=self._replay,
        )
        state.newest.append(event)
        return event

    def _commit(self, state: _LogState) -> list[Event]:
        self.flush()  # the events that the old state holds must be safe before it goes
        save_state(state, self._state_path)
        self.state = state
        for event in state.newest:
            more = f"from {event.start:%H:%M} UTC" if event.start else event.note
            details = ", ".join(filter(None, (event.rule, more)))
            log.info("warning %s at %r: %s", event.event, event.site, details)
        self.flush()
        return state.newest

    def save(self) -> None:
        save_state(self.state, self._state_path)

    def flush(self) -> None:
        """Bring the log up to the state."""
        if self._logged == self.state.sequence:
            return
        with reporting(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                lines, whole = _tail(self.path)
                logged = Event.model_validate_json(lines[-1]).sequence if lines else 0
                missing = [event for event in self.state.newest if event.sequence > logged]
                text = "".join(f"{event.model_dump_json()}\n" for event in missing).encode()
                file.truncate(whole)
                try:
                    while text:
                        text = text[file.write(text) :]
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(whole)  # a full disk takes part of a line
                    raise
        self._logged = self.state.sequence

    def statuses(self, blanks: Sequence[Assessment], why_not: str | None) -> list[WarningState]:
        """For each listed rule. With `why_not`, no forecast is current, and all are unknown."""
        state = self.state
        newest = {
            (assessment.site, assessment.rule): assessment for assessment in state.assessments
        }
        in_force = {(w.last.site, w.last.rule): w.last for w in state.in_force}
        statuses = []
        for blank in blanks:
            key = blank.site, blank.rule
            assessment = blank.unknown(why_not) if why_not else newest.get(key, blank)
            current = WarningState(**dict(assessment))
            if last := in_force.get(key):
                current.id, current.issued = last.id, last.issued
                if assessment.status != "warning" and not why_not and last.status == "warning":
                    current.status = "warning"
                    current.note = "kept until the forecasts have stayed well below the rule"
                elif assessment.status == "clear":
                    current.status, current.note = (
                        "unknown",
                        "the forecasts have not yet been clear for long enough",
                    )
            statuses.append(current)
        return statuses

    def recent(self) -> Iterator[Event]:
        """From the end of the log, newest first."""
        return map(Event.model_validate_json, reversed(_tail(self.path)[0]))


def _tail(path: Path) -> tuple[list[bytes], int]:
    """The last whole lines of a file, and where they end."""
    if path.is_symlink() or not path.exists():
        return [], path.stat().st_size if path.exists() else 0
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        text = file.read()
    return text.split(b"\n")[bool(start) : -1], start + text.rfind(b"\n") + 1
