"""Answers "panel" with a link that signs its sender in, where nobody else can read the answer."""

import re

from superagent.connectors.records import WRITTEN, Incoming
from superagent.domain import effects, tokens
from superagent.domain.tasks import queries
from superagent.store.kinds import Decision
from superagent.store.tables import Trigger
from superagent.store.transaction import Tx

# A mail may have the word as its subject and as its text.
_PANEL = re.compile(r"(?:@\S+\s+)?(?P<slash>/)?panel(?:@\w+)?(?:\s+panel)?[\s.!?]*", re.IGNORECASE)


def answer(tx: Tx, incoming: Incoming, trigger: Trigger) -> bool:
    """Returns False if the message does not ask for a link."""
    match = _PANEL.fullmatch(trigger.text.strip())
    if not match or trigger.kind not in WRITTEN or not queries.is_listed_human(trigger):
        return False
    # On a Task's thread, the bare word may be the answer to its Worker's question.
    if not match["slash"] and (not trigger.explicit or queries.subscribers(tx, trigger)):
        return False
    person = tx.settings.person(trigger.sender)
    server = tx.settings.server
    if not (incoming.direct or incoming.one_to_one or tx.settings.sources.of(trigger.room).private_threads):
        text = "Others could read a sign-in link here. Write “panel” to me in a direct chat."
    elif not person:
        text = "The panel needs you to be listed by name. Ask a maintainer for `superagent people add`."
    else:
        link = tokens.new_link(tx, person.name, server.public_url.rstrip("/") or server.own_url)
        text = f"This signs you in, once, within {tokens.LINK_MINUTES} minutes: {link}"
        if not server.public_url:
            text += "\nIt opens only on the server itself, until the operator sets `server.public_url`."
    effects.answer(tx, trigger, text, Decision.REPLIED, "Asked for a sign-in link")
    return True
