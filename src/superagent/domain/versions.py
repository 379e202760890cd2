"""Each edit of a message is a Trigger of its own. Together they are one message, which asks for something once."""

import sqlalchemy as sa

from superagent.store.tables import Trigger


def of(trigger: Trigger) -> sa.Select[int]:
    """Selects the ids of a message's first version and of all its edits."""
    first = trigger.original_id or trigger.id
    return sa.select(Trigger.id).where((Trigger.id == first) | (Trigger.original_id == first)).correlate(None)
