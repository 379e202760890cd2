"""A Session's append-only history. `history.py` builds model requests from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from superagent.store.columns import from_json, to_json
from superagent.store.documents import ToolCall
from superagent.store.kinds import EntryKind
from superagent.store.tables import Entry
from superagent.store.transaction import Tx
from superagent.util.text import encodable, estimate_tokens

IMAGE_TOKENS = 1500
_FRAMING_TOKENS = 10


@dataclass(frozen=True, kw_only=True)
class ToolResult(ToolCall):
    """Says which call a result answers. It is stored as the `data` of the result's Entry."""

    refused: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return from_json(cls, entry.data)


def add_input(tx: Tx, session_id: int, text: str, images: Sequence[int] = (), read: Sequence[int] = ()) -> int:
    """Appends an entry and, like the next two functions, returns the tokens that it adds to a request.

    It shows the Attachments in `images`, and the Images of the Jobs in `read`.
    """
    tokens = estimate_tokens(text) + IMAGE_TOKENS * (len(images) + len(read))
    return append(tx, session_id, EntryKind.INPUT, text, {"images": list(images), "read": list(read)}, tokens)


def add_result(tx: Tx, session_id: int, call: ToolCall, text: str, refused: bool = False) -> int:
    data = to_json(ToolResult(id=call.id, name=call.name, number=call.number, refused=refused))
    return append(tx, session_id, EntryKind.RESULT, text, data, estimate_tokens(text))


def append(tx: Tx, session_id: int, kind: EntryKind, text: str, data: dict[str, Any], tokens: int) -> int:
    tokens += _FRAMING_TOKENS
    tx.insert(Entry, session_id=session_id, kind=kind, text=text, data={**data, "tokens": tokens})
    return tokens


def size_of(entry: Entry) -> int:
    return int(entry.data["tokens"])


def calls_of(entry: Entry) -> list[tuple[str, str]]:
    """Returns the name and arguments of each tool call in a reply."""
    calls = (part for part in entry.data.get("parts", ()) if part.get("part_kind") == "tool-call")
    return [(encodable(call["tool_name"]), encodable(_as_text(call.get("args")))) for call in calls]


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
