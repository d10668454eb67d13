"""Warnings as messages of the Common Alerting Protocol 1.2 (OASIS), listed in an Atom feed."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree as ET

import shapely
from pydantic import BaseModel, Field

from gustfront.alerts.lifecycle import Event
from gustfront.alerts.records import State, load_state, save_state, save_text
from gustfront.alerts.sites.site import Site
from gustfront.core.quantities import Quantity

FEED = "warnings.atom"
MESSAGES = "cap"
MESSAGE_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+-\d+\.xml")
CAP_TYPE, ATOM_TYPE = "application/cap+xml", "application/atom+xml"

_CAP, _ATOM = "urn:oasis:names:tc:emergency:cap:1.2", "http://www.w3.org/2005/Atom"
_HOUR = timedelta(hours=1)
_VALID_FOR = _HOUR
"""After the expected end. A warning that stays in force is sent again when half of it is left."""
_ENDED_LISTED_FOR = _HOUR
_KEPT_FOR = 24 * _HOUR
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Sent(BaseModel):
    """The newest message of one warning."""

    event: Event
    number: int
    sender: str
    sent: datetime
    expires: datetime | None
    headline: str

    @property
    def identifier(self) -> str:
        digest = str(self.event.id).rpartition("-")[2]
        return f"{self.sent:%Y%m%dT%H%M%SZ}-{digest}-{self.number}"

    @property
    def has_ended(self) -> bool:
        return self.event.event in ("cleared", "withdrawn")


class _FeedState(State):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    count: int = 0
    newest: dict[str, _Sent] = Field(default={})
    """By the warning's id."""


class CapFeed:
    def __init__(self, folder: Path, sites: Sequence[Site], sender: str | None = None) -> None:
        """With no `sender`, the folder gets a random one, since CAP wants it to be unique."""
        self._folder, self._sites = folder, {site.name: site for site in sites}
        self._state_path = folder / "state" / "cap.json"
        self._state = load_state(_FeedState, self._state_path) or _FeedState()
        self._sender = sender or f"gustfront-{self._state.id}"
        self._is_written = False

    def update(
        self, in_force: Iterable[Event], events: Iterable[Event], quantity: Quantity, now: datetime
    ) -> None:
        """From the last event of each warning in force, and the newest forecast's `events`."""
        before, count = self._state.newest, self._state.count
        current = {str(event.id): event for event in (*events, *in_force)}
        for key, last in before.items():
            if key not in current and not last.has_ended:  # a crash lost the event that ended it
                current[key] = last.event.model_copy(update={"event": "withdrawn"})
        newest = {
            k: s for k, s in before.items() if now - s.sent < _ENDED_LISTED_FOR or not s.has_ended
        }
        for key, event in current.items():
            if _is_due(event, previous := before.get(key), now):
                count += 1
                expires = (
                    None if event.status == "unknown" else max(event.end or now, now) + _VALID_FOR
                )
                newest[key] = sent = _Sent(
                    event=event,
                    number=count,
                    sender=self._sender,
                    sent=now,
                    expires=expires,
                    headline=_headline(event),
                )
                alert = _alert(sent, previous, quantity, self._sites.get(event.site))
                save_text(_text(alert), self._folder / MESSAGES / f"{sent.identifier}.xml")
        if newest != before or not self._is_written:
            self._is_written = False
            state = _FeedState(id=self._state.id, count=count, newest=newest)
            save_state(state, self._state_path)
            self._state = state
            save_text(_text(self._feed(quantity, now)), self._folder / FEED)
            self._is_written = True
            self._delete_old(now)

    def _feed(self, quantity: Quantity, now: datetime) -> ET.Element:
        feed = ET.Element("feed", xmlns=_ATOM)
        title = f"{quantity.label} warnings"
        _add(feed, id=self._state.id.urn, title=title, updated=now.isoformat())
        _add(ET.SubElement(feed, "author"), name=self._sender)
        ET.SubElement(feed, "link", rel="self", type=ATOM_TYPE, href=FEED)
        for sent in sorted(self._state.newest.values(), key=lambda each: -each.number):
            entry, name = ET.SubElement(feed, "entry"), sent.identifier
            _add(
                entry,
                id=uuid.uuid5(self._state.id, name).urn,
                title=sent.headline,
                updated=sent.sent.isoformat(),
                summary=_description(sent.event),
            )
            ET.SubElement(entry, "link", type=CAP_TYPE, href=f"{MESSAGES}/{name}.xml")
        return feed

    def _delete_old(self, now: datetime) -> None:
        listed = {sent.identifier for sent in self._state.newest.values()}
        oldest = f"{now - _KEPT_FOR:%Y%m%dT%H%M%SZ}"
        for path in (self._folder / MESSAGES).glob("*.xml"):
            if path.name < oldest and MESSAGE_NAME.fullmatch(path.name) and path.stem not in listed:
                with suppress(OSError):
                    path.unlink()


def _is_due(event: Event, previous: _Sent | None, now: datetime) -> bool:
    if previous is None:  # a warning that was never sent needs no cancellation
        return event.event in ("issued", "updated")
    if (event.sequence, event.event) != (previous.event.sequence, previous.event.event):
        return True
    expiring = previous.expires is not None and previous.expires - now <= _VALID_FOR / 2
    return expiring and not previous.has_ended


def _alert(
    sent: _Sent, previous: _Sent | None, quantity: Quantity, site: Site | None
) -> ET.Element:
    """The schema fixes the order of the elements."""
    event, alert = sent.event, ET.Element("alert", xmlns=_CAP)
    _add(
        alert,
        identifier=sent.identifier,
        sender=sent.sender,
        sent=_time(sent.sent),
        status="Test" if event.replay else "Actual",
        msgType="Alert" if not previous else "Cancel" if sent.has_ended else "Update",
        source=f"gustfront, {event.model}",
        scope="Public",
        note="This is a replay of past weather." if event.replay else None,
        references=previous and f"{previous.sender},{previous.identifier},{_time(previous.sent)}",
        incidents=event.id,
    )
    info, is_clear = ET.SubElement(alert, "info"), event.event == "cleared"
    urgency, certainty = _urgency_and_certainty(sent)
    _add(
        info,
        language="en",
        category="Met",
        event=quantity.label,
        responseType="AllClear" if is_clear else None if sent.has_ended else "Monitor",
        urgency=urgency,
        severity="Unknown",  # only the site's owner knows what its threshold means
        certainty=certainty,
        onset=_time(event.start),
        expires=_time(sent.expires),
        headline=sent.headline[:160],
        description=_description(event),
    )
    numbers = {"peak": event.peak, "unit": event.unit or None, "probability": event.probability}
    for name, value in ({"rule": event.rule, "status": event.status} | numbers).items():
        if value is not None:
            _add(ET.SubElement(info, "parameter"), valueName=name, value=value)
    _add(area := ET.SubElement(info, "area"), areaDesc=event.site)
    for shape in _shapes(site):
        _add(area, **shape)
    return alert


def _urgency_and_certainty(sent: _Sent) -> tuple[str, str]:
    event = sent.event
    if event.event == "cleared":
        return "Past", "Unlikely"
    if event.status == "unknown" or sent.has_ended or event.start is None:
        return "Unknown", "Unknown"
    wait = event.start - sent.sent
    urgency = "Immediate" if wait <= _HOUR / 4 else "Expected" if wait <= _HOUR else "Future"
    return urgency, "Likely" if event.probability is None or event.probability > 0.5 else "Possible"


def _shapes(site: Site | None) -> list[Mapping[str, str]]:
    """CAP puts the latitude first, and its polygons have no holes."""
    if site is None or not site.in_degrees:
        return []

    def pairs(geometry: shapely.Geometry) -> str:
        points = shapely.get_coordinates(geometry).tolist()
        wrapped = (
            (lat, lon if abs(lon) <= 180 else (lon + 180) % 360 - 180) for lon, lat in points
        )
        return " ".join(f"{lat:.5f},{lon:.5f}" for lat, lon in wrapped)

    if isinstance(site.geometry, shapely.Point):
        return [{"circle": f"{pairs(site.geometry)} 0"}]
    return [{"polygon": pairs(part.exterior)} for part in site.geometry.geoms]


def _headline(event: Event) -> str:
    what = {"cleared": "Warning cleared", "withdrawn": "Warning withdrawn"}.get(event.event)
    return f"{what or 'Warning'} for {event.site}: {event.rule}"


def _description(event: Event) -> str:
    sentences = []
    if event.event == "cleared":
        sentences.append("The forecast no longer meets the rule.")
    elif event.event == "withdrawn":
        sentences.append("This warning is no longer updated. That does not mean that it is clear.")
    elif event.status == "unknown":
        sentences.append(f"The warning stays in force, but it cannot be checked: {event.note}.")
    else:
        if event.start is not None:
            sentences.append(f"The rule is expected to be met from {event.start:%H:%M} UTC.")
        if event.peak is not None:
            sentences.append(f"The expected peak is {f'{event.peak:.3g} {event.unit}'.strip()}.")
        if event.probability is not None:
            sentences.append(f"The probability is {event.probability:.0%}.")
    return " ".join([*sentences, f"The forecast is from {event.time:%Y-%m-%d %H:%M} UTC."])


def _time(time: datetime | None) -> str | None:
    """CAP forbids "Z", and writes UTC as -00:00."""
    return None if time is None else f"{time:%Y-%m-%dT%H:%M:%S}-00:00"


def _add(parent: ET.Element, /, **children: object) -> None:
    for name, value in children.items():
        if value is not None:
            ET.SubElement(parent, name).text = _NOT_XML.sub(" ", str(value))


def _text(root: ET.Element) -> str:
    ET.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ET.tostring(root, "unicode")}\n'
