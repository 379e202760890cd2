"""Turns what an MCP tool returns into text and pictures for a model."""

import base64
import json
from contextlib import suppress

import mcp_types as types

from superagent.connectors.mcp import Answer
from superagent.util import pictures
from superagent.util.pictures import Picture

_MOST_PICTURES = 10
_MAX_PICTURE_BYTES = 20_000_000


def read(result: types.CallToolResult) -> Answer:
    answer = Answer("", result.is_error)
    lines = [_shown(part, answer.pictures) for part in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, lines):
        lines.append(json.dumps(structured, ensure_ascii=False))
    answer.text = "\n".join(lines) or "It returned nothing."
    return answer


def _shown(part: types.ContentBlock, found: list[Picture]) -> str:
    match part:
        case types.TextContent():
            return part.text
        case types.ResourceLink():
            return f"[A link to {part.name}: {part.uri}] {part.description or ''}".strip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return f"[{resource.uri}]\n{_of_file(resource.blob, resource.mime_type, found)}"
        case types.ImageContent() | types.AudioContent():
            return _of_file(part.data, part.mime_type, found)
    return f"[Left out: content of the type {part.type}]"


def _of_file(encoded: str, declared_type: str | None, found: list[Picture]) -> str:
    """Returns a file's text, or a line about it. If it is a picture, it is added to `found`."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return "[Left out: a file that the server did not encode properly]"
    if media_type := pictures.media_type_of(data):
        if len(found) == _MOST_PICTURES or len(data) > _MAX_PICTURE_BYTES:
            return f"[Left out: a picture beyond {_MOST_PICTURES}, or of over {_MAX_PICTURE_BYTES // 1_000_000} MB]"
        found.append(Picture(media_type, data))
        return "[A picture. It follows, if your model takes images.]"
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    return (
        f"[Left out: {len(data):,} bytes of {declared_type or 'an unknown type'}, which is neither text nor a picture]"
    )


def _is_repeated(structured: object, lines: list[str]) -> bool:
    """Tells whether the text says what the structured result does, as servers are asked to make it."""
    if lines and isinstance(structured, dict) and structured.keys() == {"result"}:  # SDKs wrap a plain value so.
        return True
    for line in lines:
        with suppress(ValueError, RecursionError):
            if json.loads(line) == structured:
                return True
    return False
