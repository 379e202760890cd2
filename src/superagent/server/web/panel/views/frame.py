"""What every page shows around its own content."""

from functools import cache, partial
from typing import Any

from superagent.config.settings import Mode
from superagent.config.sources import BUILT_IN
from superagent.domain import revisions, task_files
from superagent.domain.tasks import queries
from superagent.loop import budget
from superagent.memory import showing
from superagent.server.web import files
from superagent.server.web.access import Viewer
from superagent.store.tables import RoomName
from superagent.store.transaction import Reader

Values = dict[str, Any]
DAY = 86400


def view(tx: Reader, viewer: Viewer) -> Values:
    mode = revisions.overall_mode(tx)
    return {
        "viewer": viewer,
        "now": tx.now,
        "mode": mode,
        "room_modes": _room_modes(tx, viewer),
        "when": lambda time: showing.when(tx, time, viewer.name),
        "room_name": cache(partial(_room_name, tx)),
        "files_of": partial(files.of_message, tx),
        "is_picture": task_files.is_picture,
        "may_steer": lambda task: queries.machine_owner(tx, task) in (None, viewer.name),
        "waits_for_its_own_budget": partial(budget.waits_for_its_own_budget, tx),
        "speaker": lambda trigger: "superagent" if trigger.own else showing.speaker(trigger).removeprefix("api:"),
    }


def _room_modes(tx: Reader, viewer: Viewer) -> list[tuple[str, Mode]]:
    """Returns the rooms that have a mode of their own, which holds whatever the overall mode is."""
    return [
        (room.id if viewer.may_know_of(tx, f"in:{room.id}") else "a private room", room.mode)
        for room in tx.settings.rooms
        if room.mode
    ]


def _room_name(tx: Reader, room: str) -> str:
    source, _, own_id = room.partition(":")
    known = tx.first(RoomName, room=room)
    if source == BUILT_IN:
        return f"#{known.name if known else own_id}"
    return f"{known.name if known else own_id} on {source}"
