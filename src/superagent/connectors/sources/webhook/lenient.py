"""Reads another program's JSON, in which any field may be missing, null or of an unexpected type."""

from typing import Any

from superagent.util.text import encodable, one_line

_LONGEST_LINE = 300


def object_at(value: Any, *path: str) -> dict[str, Any]:
    found = _at(value, path)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *path: str) -> list[Any]:
    found = _at(value, path)
    return found if isinstance(found, list) else []


def text_at(value: Any, *path: str) -> str:
    found = _at(value, path)
    return encodable(str(found)).strip() if isinstance(found, str | int) else ""


def line_at(value: Any, *path: str) -> str:
    return one_line(text_at(value, *path), _LONGEST_LINE)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
