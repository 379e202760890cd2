"""Holds what a monitoring service says about one event, and writes it as a Trigger."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from superagent.connectors.records import Incoming, TriggerKind
from superagent.util.credentials import redact
from superagent.util.text import clip, encodable, fenced, one_line

_LONGEST_TITLE = 200
_LONGEST_FACT = 1_000
_LONGEST_SECTION = 6_000
_LINK = re.compile(r"https?://\S{1,4000}")


@dataclass(frozen=True, kw_only=True)
class Alert:
    key: str
    title: str
    fingerprint: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Names and values to list under the title. Those with an empty value are left out."""
    trace: str = ""
    url: str = ""
    drop: str = ""

    def incoming(self, source: str, hook: str) -> Incoming:
        url = redact(self.url) if _LINK.fullmatch(self.url) else ""
        facts = (f"- {one_line(name)}: {one_line(fact, _LONGEST_FACT)}" for name, fact in self.facts.items() if fact)
        sections = [
            one_line(self.title, _LONGEST_TITLE),
            clip("\n".join(facts), _LONGEST_SECTION),
            self.trace and fenced(clip(self.trace, _LONGEST_SECTION)),
            url,
        ]
        return Incoming(
            key=f"{hook}:{self.key}",
            room=f"{source}:{hook}",
            thread=self.fingerprint or self.key,
            sender=f"{source}:{hook}",
            sender_name=hook,
            text=redact(encodable("\n\n".join(filter(None, sections)))),
            kind=TriggerKind.ALERT,
            url=url,
            member=True,
            drop=self.drop,
            fingerprint=self.fingerprint,
        )


def digest(*parts: object) -> str:
    """Returns a short name for JSON values, whatever the order of their fields."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
