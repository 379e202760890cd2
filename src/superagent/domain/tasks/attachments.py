"""Which attachments belong to a Task, and where its Worker finds them."""

import re

from superagent.connectors.records import TriggerKind
from superagent.domain import ids
from superagent.domain.tasks import queries
from superagent.store.tables import Attachment, Request, Task, Trigger
from superagent.store.transaction import Reader

FOLDER = ".attachments"
_ADJACENT_SECONDS = 600
_MOST_TRIGGERS = 20


def triggers_of(tx: Reader, task: Task) -> list[int]:
    """Returns the Triggers whose files the Task gets: its requests, its thread, and a message next to its request."""
    origin = tx.get(Trigger, task.trigger_id)
    asked = tuple(request.trigger_id for request in tx.find(Request, task_id=task.id))
    found = tx.find(Trigger, id=asked, has_attachments=True, newest=True, limit=_MOST_TRIGGERS)
    found += [one for one in queries.other_mentions(tx, task, list(asked)) if one.has_attachments]
    on_thread = tx.find(Trigger, room=origin.room, thread=origin.thread, has_attachments=True, limit=_MOST_TRIGGERS)
    found += [one for one in on_thread if queries.may_steer(tx, task, one)]
    before = _next_to(tx, origin, -1)
    after = _next_to(tx, origin, 1)
    # In a chat, a screenshot is often a message by itself. One that lies between two requests is the earlier one's.
    if before and (earlier := _next_to(tx, before, -1)) and _has_a_task(tx, earlier):
        before = None
    found += [one for one in (before, after) if one and one.has_attachments and not _has_a_task(tx, one)]
    return list(dict.fromkeys(one.id for one in found))


def path_of(attachment: Attachment) -> str:
    return path_for(ids.name(Attachment, attachment.id), attachment.name)


def path_for(prefix: str, file_name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", file_name.rpartition("/")[2])[-60:]
    return f"{FOLDER}/{prefix}-{name}"


def _next_to(tx: Reader, trigger: Trigger, direction: int) -> Trigger | None:
    """Returns the sender's previous or next chat message in the room, if it came within a few minutes."""
    if trigger.kind is not TriggerKind.MESSAGE:
        return None
    side = Trigger.id < trigger.id if direction < 0 else Trigger.id > trigger.id
    near = Trigger.created.between(trigger.created - _ADJACENT_SECONDS, trigger.created + _ADJACENT_SECONDS)
    found = tx.find(
        Trigger,
        side,
        near,
        Trigger.original_id.is_(None),
        room=trigger.room,
        sender=trigger.sender,
        newest=direction < 0,
        limit=1,
    )
    return found[0] if found else None


def _has_a_task(tx: Reader, trigger: Trigger) -> bool:
    return tx.first(Request, trigger_id=trigger.id) is not None
