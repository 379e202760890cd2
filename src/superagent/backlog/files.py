"""Reads issues from the JSON that `gh issue list --json number,title,body,createdAt` prints."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from superagent.connectors.forges.base import OpenIssue
from superagent.connectors.records import MAX_TEXT_CHARS, Quote
from superagent.util.errors import Problem
from superagent.util.text import clip, encodable_json

MAX_FILE_BYTES = 20_000_000
MAX_ISSUES = 10_000
_HOW = "Make it with `gh issue list --limit 1000 --json number,title,body,createdAt`."
_Text = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]
_Date = Annotated[datetime | None, BeforeValidator(lambda text: text or None)]


class _Author(BaseModel):
    login: _Text = ""


class _Comment(BaseModel):
    author: _Author | None = None
    body: _Text = ""


class _Label(BaseModel):
    name: str


class _Listed(_Comment):
    number: int = Field(gt=0, lt=10**9)
    title: _Text
    created: _Date = Field(None, alias="createdAt")
    url: _Text = ""
    state: str = "open"
    labels: list[_Label] | None = None
    comments: list[_Comment] | int = 0


def read(file: Path, label: str) -> list[OpenIssue]:
    """Returns the file's open issues in its own order: those with the label, or all if that is empty."""
    listed = _parse(file)
    if twice := [number for number, count in Counter(issue.number for issue in listed).items() if count > 1]:
        raise Problem(f"{file} has issue {twice[0]} twice. Remove one.")
    if label and listed and all(issue.labels is None for issue in listed):
        raise Problem(f"{file} has no labels to choose by. Add `labels` to the fields of `gh issue list --json`.")
    return [_as_open(issue) for issue in listed if issue.state.lower().startswith("open") and _has(issue, label)]


def _parse(file: Path) -> list[_Listed]:
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise Problem(f"{file} is larger than {MAX_FILE_BYTES:,} bytes. Split it.")
        items: Any = encodable_json(json.loads(data))
    except OSError as error:
        raise Problem(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise Problem(f"{file} is not JSON ({error}). {_HOW}") from None
    if not isinstance(items, list):
        raise Problem(f"{file} is not a list of issues. {_HOW}")
    if len(items) > MAX_ISSUES:
        raise Problem(f"{file} has more than {MAX_ISSUES:,} issues. Split it.")
    try:
        return TypeAdapter(list[_Listed]).validate_python(items)
    except ValidationError as error:
        fault = error.errors()[0]
        index, *field = fault["loc"]
        place = f"`{field[0]}` of item {int(index) + 1}" if field else f"item {int(index) + 1}"
        raise Problem(f"{file}: {place} is wrong: {fault['msg']}. {_HOW}") from None


def _has(issue: _Listed, label: str) -> bool:
    return not label or any(own.name.lower() == label.lower() for own in issue.labels or ())


def _as_open(issue: _Listed) -> OpenIssue:
    comments = issue.comments if isinstance(issue.comments, list) else []
    created = issue.created and issue.created.replace(tzinfo=issue.created.tzinfo or UTC)
    return OpenIssue(
        number=issue.number,
        title=issue.title,
        body=clip(issue.body, MAX_TEXT_CHARS),
        author=_login(issue),
        url=issue.url,
        opened=created.timestamp() if created and 1970 < created.year < 3000 else None,
        comments=tuple(Quote(author=_login(comment), text=comment.body) for comment in comments),
    )


def _login(written: _Comment) -> str:
    return written.author.login if written.author else ""
