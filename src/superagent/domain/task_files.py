"""Keeps the files that a Task shows to people: those of its Reports, verdicts, Proposals and Proofs."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from superagent.connectors import records
from superagent.domain import ids
from superagent.store.tables import Attachment, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.pictures import MEDIA_TYPES

WITH_A_VERDICT = "verdict"
"""The `side` of a file that goes with a backlog's verdict."""
_WITHOUT_CONTENTS = sa.select(*(column for column in Attachment.__table__.columns if column.name != "data"))


@dataclass(frozen=True)
class Pair:
    """The pictures that one name has had in a Proof. A test that fails may stop before it has taken its picture."""

    name: str
    before: Attachment | None
    after: Attachment | None


def keep(tx: Tx, task_id: int, files: Sequence[records.Attachment], side: str = "") -> tuple[int, ...]:
    return tuple(
        tx.insert(Attachment, task_id=task_id, side=side, name=file.name, media_type=file.media_type, data=file.data)
        for file in files
    )


def listed(tx: Reader, file_ids: Sequence[int]) -> list[Attachment]:
    """Returns files without their contents."""
    if not file_ids:
        return []
    return tx.rows(Attachment, _WITHOUT_CONTENTS.where(Attachment.id.in_(file_ids)).order_by(Attachment.id))


def of_verdict(tx: Reader, task_id: int | None) -> list[Attachment]:
    """Returns the files that go with a Task's verdict on an old report, without their contents."""
    wanted = _WITHOUT_CONTENTS.where(Attachment.task_id == task_id, Attachment.side == WITH_A_VERDICT)
    return tx.rows(Attachment, wanted.order_by(Attachment.id))


def contents(tx: Reader, file_ids: Sequence[int]) -> tuple[records.Attachment, ...]:
    found = tx.find(Attachment, id=tuple(file_ids))
    return tuple(records.Attachment(file.name, file.media_type, file.data) for file in found)


def by_the_worker(files: Sequence[Attachment]) -> list[Attachment]:
    """Leaves out the pictures that code has collected in a Proof."""
    return [file for file in files if not file.side]


def pairs(files: Sequence[Attachment]) -> list[Pair]:
    before = {file.name: file for file in files if file.side == "before"}
    after = {file.name: file for file in files if file.side == "after"}
    return [Pair(name, before.get(name), after.get(name)) for name in sorted(before | after)]


def is_picture(file: Attachment) -> bool:
    return file.media_type in MEDIA_TYPES


def in_markdown(tx: Reader, file: Attachment, room: str) -> str:
    """Shows a file in a room: by its upload there, or by a link to the panel, or else by saying where it is."""
    if url := file.uploads.get(room):
        return f"![{file.name}]({url})" if is_picture(file) else f"[`{file.name}`]({url})"
    if panel := tx.settings.server.public_url.rstrip("/"):
        return f"[`{file.name}`]({panel}/files/{ids.name(Attachment, file.id)})"
    return f"`{file.name}` is in superagent's panel, under {ids.name(Task, file.task_id)}."
