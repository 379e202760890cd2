"""Uploads a Task's files to a forge, where a text can then link to them."""

import logging
from collections.abc import Sequence

from superagent.connectors.forges.base import Forge
from superagent.connectors.sources.base import Undeliverable
from superagent.domain import task_files
from superagent.store.database import Store
from superagent.store.tables import Attachment
from superagent.store.transaction import Tx

log = logging.getLogger(__name__)


async def upload(store: Store, forge: Forge, room: str, thread: str, file_ids: Sequence[int]) -> None:
    """Uploads the files that are not in that room yet. One that the forge does not take stays only in the panel."""
    for file in await store.read(task_files.listed, file_ids):
        if room in file.uploads:
            continue
        (whole,) = await store.read(task_files.contents, [file.id])
        try:
            url = await forge.upload(thread, whole)
        except Undeliverable as refusal:
            log.info("%s was not uploaded to %s: %s", file.name, room, refusal)
        else:
            await store.write(_note, file.id, room, url)


def _note(tx: Tx, file_id: int, room: str, url: str) -> None:
    tx.update(Attachment, file_id, uploads=tx.get(Attachment, file_id).uploads | {room: url})
