"""Reads the events and to-dos of an iCalendar file one at a time, so that a broken one costs no other."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import icalendar

from superagent.util.errors import Problem

KINDS = ("VEVENT", "VTODO")

Event = Any
"""A VEVENT or VTODO. The library types their properties too loosely to be of use."""

_FOLD = re.compile(rb"(?<![\r\n])[\r\n]++[ \t]")
_EMPTY_PROPERTY = re.compile(rb'[\w-]+(;[^:"]*)?:')
_BOUNDARY = re.compile(rb"(?:\xef\xbb\xbf)?(BEGIN|END):(VCALENDAR|VTIMEZONE|VEVENT|VTODO|VALARM)", re.IGNORECASE)


@dataclass(frozen=True)
class Skipped:
    """An event that will never fire, and a sentence that says why."""

    uid: str
    reason: str


@dataclass
class Contents:
    zone_name: str
    """The zone that the calendar names for all its events, or an empty string."""
    events: list[Event] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass
class _Block:
    """The lines of one component, without its BEGIN and END."""

    kind: str
    lines: list[bytes] = field(default_factory=list)
    alarms: list["_Block"] = field(default_factory=list)

    def parse(self) -> Any:
        kind = self.kind.encode()
        return icalendar.Component.from_ical(b"\r\n".join([b"BEGIN:" + kind, *self.lines, b"END:" + kind]))


def read(data: bytes, name: str) -> Contents:
    lines = [line.rstrip() for line in _FOLD.sub(b"", data).split(b"\n")]
    frame = [line.upper() for line in lines if line.upper().startswith((b"BEGIN:", b"END:"))]
    if not frame or not frame[-1].startswith(b"END:VCALENDAR"):
        raise Problem(f"The calendar {name} is not a complete iCalendar file. Use its .ics export or address.")

    contents = Contents(_value(lines, b"X-WR-TIMEZONE"))
    blocks = _blocks(lines)
    for block in blocks:
        if block.kind == "VTIMEZONE":
            with contextlib.suppress(Exception):  # The events that use a broken zone are reported instead.
                block.parse()  # The library remembers each zone that it has parsed.
    for block in blocks:
        if block.kind in KINDS:
            try:
                contents.events.append(_event(block))
            except Exception as error:
                uid = _value(block.lines, b"UID")
                summary = _value(block.lines, b"SUMMARY")
                contents.skipped.append(skip(uid or summary, summary, error))
    return contents


def skip(uid: str, summary: str, error: Exception) -> Skipped:
    # Only a ValueError is meant to be read. The libraries raise the others by accident.
    cause = str(error) if isinstance(error, ValueError) else "its dates or alarms make no sense"
    return Skipped(uid, " ".join(f'The event "{summary or uid}" is left out: {cause}'.split())[:300])


def _blocks(lines: list[bytes]) -> list[_Block]:
    """Groups lines by component. A component whose END is missing or misspelt ends where the next begins."""
    current = _Block("")
    blocks = [current]
    nested = 0  # This counts the open components of other kinds, such as the rules of a zone.
    for line in lines:
        if boundary := _BOUNDARY.fullmatch(line):
            begins = boundary[1].upper() == b"BEGIN"
            kind = boundary[2].upper().decode()
            nested = 0
            if kind != "VALARM":
                current = _Block(kind if begins else "")
                blocks.append(current)
            elif begins:
                current = _Block(kind)
                blocks[-1].alarms.append(current)
            else:
                current = blocks[-1]
            continue
        nested += line.upper().startswith(b"BEGIN:") - line.upper().startswith(b"END:")
        # Some exporters write `RRULE:` or `DTEND:` with no value.
        if nested >= 0 and not _EMPTY_PROPERTY.fullmatch(line):
            # Exchange puts spaces between the days of a rule.
            current.lines.append(line.replace(b" ", b"") if line.startswith(b"RRULE:") else line)
    return blocks


def _event(block: _Block) -> Event:
    event = block.parse()
    for alarm in block.alarms:
        with contextlib.suppress(ValueError, TypeError):  # The event fires as if it lacked a broken alarm.
            event.add_component(alarm.parse())
    return event


def _value(lines: list[bytes], name: bytes) -> str:
    found = (line.partition(b":")[2] for line in lines if line.upper().startswith((name + b":", name + b";")))
    return next(found, b"").decode(errors="replace")
