"""Everything that a Source in another package may import. These names keep working in later releases."""

from superagent.config.base import SourceSettings
from superagent.connectors.records import (
    Address,
    Attachment,
    CheckResult,
    Incoming,
    Message,
    Quote,
    Reaction,
    TriggerKind,
)
from superagent.connectors.sources.base import (
    Accept,
    BadPayload,
    BadSignature,
    Cursor,
    Rejected,
    RetryLater,
    Source,
    Unavailable,
    Undeliverable,
)
from superagent.connectors.sources.client import ServiceClient, retry_after
from superagent.connectors.sources.markup import fitted, well_formed
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

__all__ = [
    "Accept",
    "Address",
    "Attachment",
    "BadPayload",
    "BadSignature",
    "CheckResult",
    "Clock",
    "Cursor",
    "Incoming",
    "Message",
    "Problem",
    "Quote",
    "Reaction",
    "Rejected",
    "RetryLater",
    "ServiceClient",
    "Source",
    "SourceSettings",
    "TriggerKind",
    "Unavailable",
    "Undeliverable",
    "fitted",
    "retry_after",
    "secret",
    "well_formed",
]
