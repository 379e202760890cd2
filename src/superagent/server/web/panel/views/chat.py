"""The built-in chat."""

import sqlalchemy as sa

from superagent.config.settings import WATCHDOG_ROOM
from superagent.connectors.records import TriggerKind
from superagent.domain import revisions
from superagent.server.web import actions
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS, PAGE, Listing
from superagent.server.web.panel.views.frame import Values
from superagent.store.tables import Task, Trigger
from superagent.store.transaction import Reader

_MOST_ROOMS = 30


def view(tx: Reader, viewer: Viewer, listing: Listing, thread: str) -> Values:
    room = actions.built_in(listing.room or "chat")
    if room == WATCHDOG_ROOM:
        viewer.must_maintain()
    wanted = listing.where(tx, Trigger, Trigger.text, Trigger.details, Trigger.sender)
    wanted += [viewer.sees(Trigger), Trigger.kind != TriggerKind.REMINDER]
    said = tx.find(Trigger, *wanted, room=room, newest=True, limit=listing.count + 1)
    has_older = len(said) > listing.count
    said = said[: listing.count]
    threads: dict[str, list[Trigger]] = {}
    for message in reversed(said):
        threads[message.thread] = [*threads.pop(message.thread, []), message]
    return {
        "room": room.partition(":")[2],
        "room_mode": revisions.mode_of(tx, room),
        "rooms": sorted(name.partition(":")[2] for name in {"api:chat", room, *_rooms(tx, viewer)} - {WATCHDOG_ROOM}),
        "thread": thread,
        "opening": tx.first(Trigger, viewer.sees(Trigger), room=room, thread=thread) if thread else None,
        "threads": threads,
        "tasks_of": _tasks_of(tx, viewer, said),
        "oldest": said[-1].id if has_older else None,
        "longer": listing.count + PAGE if listing.count + PAGE <= MOST_ROWS else None,
    }


def _rooms(tx: Reader, viewer: Viewer) -> list[str]:
    """Returns the rooms that were written in last, without those that hold what is written on a Task's page."""
    built_in = (Trigger.room.startswith(actions.built_in("")), ~Trigger.room.startswith(actions.built_in("task-")))
    last_of_each = Trigger.id.in_(sa.select(sa.func.max(Trigger.id)).group_by(Trigger.room).having(*built_in))
    return [
        trigger.room for trigger in tx.find(Trigger, last_of_each, viewer.sees(Trigger), newest=True, limit=_MOST_ROOMS)
    ]


def _tasks_of(tx: Reader, viewer: Viewer, said: list[Trigger]) -> dict[int, list[Task]]:
    """Returns for each message the Tasks that it started, or the one that it speaks for."""
    started = tx.find(Task, viewer.sees(Task), trigger_id=tuple(message.id for message in said))
    speaking = tx.find(
        Task, viewer.sees(Task), id=tuple(message.task_id for message in said if message.own and message.task_id)
    )
    return {
        message.id: [task for task in speaking if task.id == message.task_id]
        if message.own
        else [task for task in started if task.trigger_id == message.id]
        for message in said
    }
