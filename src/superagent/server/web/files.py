"""Serves the files of a message or a Task, to those who may read that."""

from urllib.parse import quote

from fastapi import HTTPException, Response

from superagent.domain import ids
from superagent.domain.task_files import is_picture
from superagent.server.web.access import Viewer
from superagent.store.tables import Attachment, Task, Trigger
from superagent.store.transaction import Reader

_BYTES = "application/octet-stream"
_LIGHT = Attachment.__table__.select().with_only_columns(Attachment.id, Attachment.name, Attachment.media_type)


def of_message(tx: Reader, trigger: Trigger) -> list[Attachment]:
    """Returns a message's files without their contents."""
    if not trigger.has_attachments:
        return []
    return tx.rows(Attachment, _LIGHT.where(Attachment.trigger_id == trigger.id).order_by(Attachment.id))


def _may_see(tx: Reader, viewer: Viewer, file: Attachment) -> bool:
    if file.trigger_id:
        return viewer.may_see(tx.get(Trigger, file.trigger_id))
    return viewer.may_see(tx.get(Task, file.task_id))


def download(tx: Reader, viewer: Viewer, name: str) -> Response:
    """Answers with a file. Only a picture is shown by the browser, since a page or an SVG could run scripts."""
    file = ids.find(tx, Attachment, name)
    if not file or not _may_see(tx, viewer, file):
        raise HTTPException(404, "There is no such file. Check its address.")
    disposition = "inline" if is_picture(file) else "attachment"
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }
    return Response(file.data, headers=headers, media_type=file.media_type if is_picture(file) else _BYTES)
