"""Turns a transcript into the messages of a model request, and a model's reply into an entry."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_ai import messages as m

from superagent.loop import replies, transcript
from superagent.loop.transcript import ToolResult
from superagent.store.kinds import EntryKind
from superagent.store.tables import Attachment, Entry, Image, Session
from superagent.store.transaction import Reader, Tx
from superagent.util.text import estimate_tokens

_RESPONSE = TypeAdapter(m.ModelResponse)
_AFTER = (
    sa.select(Entry.__table__)
    .where(Entry.session_id == sa.bindparam("session"), Entry.id > sa.bindparam("entry"))
    .order_by(Entry.id)
)


def add_reply(tx: Tx, session_id: int, reply: m.ModelResponse) -> int:
    """Appends a reply, and returns the tokens that it adds to a request."""
    # The reply is kept whole, because providers want their reasoning and its signatures back.
    data = _RESPONSE.dump_python(reply, mode="json", exclude_none=True, exclude={"usage"})
    tokens = estimate_tokens(json.dumps(data["parts"], ensure_ascii=False))
    return transcript.append(tx, session_id, EntryKind.REPLY, replies.prose_of(reply), data, tokens)


def images_of(tx: Reader, attachment_ids: Sequence[int], job_ids: Sequence[int] = ()) -> list[m.BinaryContent]:
    found: list[Attachment | Image] = [*tx.find(Attachment, id=tuple(attachment_ids))] if attachment_ids else []
    found += tx.find(Image, job_id=tuple(job_ids)) if job_ids else []
    return [m.BinaryContent(image.data, media_type=image.media_type) for image in found]


def user_says(text: str, images: Sequence[m.BinaryContent] = ()) -> m.ModelRequest:
    return m.ModelRequest([m.UserPromptPart([text, *images] if images else text)])


@dataclass(frozen=True)
class History:
    """The entries since the last compaction as messages, kept in memory so that each is parsed once.

    It may be any age: a transcript only grows, except when its `first_entry` moves on, and then all is read again.
    """

    origin: tuple[int, bool] = (-1, False)
    last_entry: int = 0
    messages: tuple[m.ModelMessage, ...] = ()

    def caught_up(self, tx: Reader, session: Session, with_images: bool) -> "History":
        origin = (session.first_entry, with_images)
        known = self if self.origin == origin else History(origin, session.first_entry - 1)
        entries = tx.rows(Entry, _AFTER, {"session": session.id, "entry": known.last_entry})
        last_entry = entries[-1].id if entries else known.last_entry
        return History(origin, last_entry, (*known.messages, *_as_messages(tx, entries, with_images)))


def _as_messages(tx: Reader, entries: list[Entry], with_images: bool) -> Iterator[m.ModelMessage]:
    for kind, run in groupby(entries, lambda entry: entry.kind):
        if kind is EntryKind.REPLY:
            yield from (_RESPONSE.validate_python(entry.data) for entry in run)
        elif kind is EntryKind.RESULT:
            # The results of Jobs are stored after the others, but models expect them in the order of the calls.
            results = sorted(((ToolResult.of(entry), entry.text) for entry in run), key=lambda result: result[0].number)
            yield m.ModelRequest([m.ToolReturnPart(call.name, text, call.id) for call, text in results])
        else:
            for entry in run:
                images = images_of(tx, entry.data["images"], entry.data["read"]) if with_images else ()
                yield user_says(entry.text, images)
