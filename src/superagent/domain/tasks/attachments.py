"""Which attachments belong to a Task, and where its Worker finds them."""

import re
from itertools import takewhile

from superagent.connectors.records import TriggerKind
from superagent.domain import audience, ids
from superagent.domain.tasks import queries
from superagent.store.kinds import Decision
from superagent.store.tables import Attachment, Request, Task, Trigger
from superagent.store.transaction import Reader

FOLDER = ".attachments"
_ADJACENT_SECONDS = 600
_TIE_SECONDS = 1
_MOST_TRIGGERS = 20


def triggers_of(tx: Reader, task: Task) -> list[int]:
    """Returns the Triggers whose files the Task gets: its requests, its thread, and uploads next to its request."""
    origin = tx.get(Trigger, task.trigger_id)
    asked = [request.trigger_id for request in tx.find(Request, task_id=task.id)]
    on_thread = tx.find(Trigger, room=origin.room, thread=origin.thread, has_attachments=True, limit=_MOST_TRIGGERS)
    found = [
        *tx.find(Trigger, id=tuple(asked), has_attachments=True, newest=True, limit=_MOST_TRIGGERS),
        *queries.other_mentions(tx, task, asked),
        *(trigger for trigger in on_thread if queries.may_steer(tx, task, trigger)),
        *_uploads_beside(tx, origin, asked, earlier=True),
        *_uploads_beside(tx, origin, asked, earlier=False),
    ]
    readers = audience.of(tx, task)
    readable = (trigger for trigger in found if readers.may_read(trigger) or audience.takes_part(tx, task, trigger))
    return list(dict.fromkeys(trigger.id for trigger in readable if trigger.has_attachments and trigger.visible))


def follows_a_request(tx: Reader, upload: Trigger) -> bool:
    """Whether its sender has just asked for something in that room, so that a Task may want its files."""
    lately = Trigger.created > upload.created - _ADJACENT_SECONDS
    return tx.first(Trigger, lately, sender=upload.sender, room=upload.room, explicit=True) is not None


def path_of(attachment: Attachment) -> str:
    return path_for(ids.name(Attachment, attachment.id), attachment.name)


def path_for(prefix: str, file_name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", file_name.rpartition("/")[2])[-60:]
    return f"{FOLDER}/{prefix}-{name}"


def _uploads_beside(tx: Reader, origin: Trigger, asked: list[int], earlier: bool) -> list[Trigger]:
    """Returns the files that the sender has sent as messages of their own, right before or after a chat message.

    One that lies between two requests goes to the nearer.
    """
    if origin.kind is not TriggerKind.MESSAGE:
        return []
    side = Trigger.id < origin.id if earlier else Trigger.id > origin.id
    near = Trigger.created.between(origin.created - 2 * _ADJACENT_SECONDS, origin.created + 2 * _ADJACENT_SECONDS)
    by_the_sender = (Trigger.room == origin.room, Trigger.sender == origin.sender, Trigger.original_id.is_(None))
    said = tx.find(Trigger, side, near, *by_the_sender, newest=earlier, limit=_MOST_TRIGGERS)
    uploads = list(takewhile(lambda message: message.has_attachments and not _is_request(message), said))
    rivals = [message for message in said[len(uploads) :][:1] if _is_request(message) and message.id not in asked]
    return [
        upload
        for upload in uploads
        if abs(upload.time - origin.time) <= _ADJACENT_SECONDS
        and all(_distance(upload, origin) <= _distance(upload, rival) for rival in rivals)
    ]


def _is_request(message: Trigger) -> bool:
    """Whether a message has a Task or may get one. In a direct chat a mere upload is explicit too."""
    if message.decision in (Decision.ACCEPTED, Decision.DELIVERED):
        return True
    return message.explicit and (message.decision is None or not message.has_attachments)


def _distance(upload: Trigger, request: Trigger) -> float:
    """Returns the seconds between the two. In a near tie an explicit request wins, and then the earlier one."""
    handicap = 2 * (not request.explicit) + (request.id > upload.id)
    return abs(upload.time - request.time) + handicap * _TIE_SECONDS
