"""Writes the texts of a review, and decides which of its comments stand on lines and which go into the summary."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from superagent.connectors.forges import markup
from superagent.connectors.forges.base import LineComment, NewReview
from superagent.connectors.forges.diffs import FileDiff
from superagent.connectors.forges.parser import digest

_SUMMARY_CHARS = 20_000
_MOVED_CHARS = 40_000


@dataclass(frozen=True, kw_only=True)
class Placed:
    """Holds a comment whose lines the diff shows."""

    key: str
    """The body's marker holds this key, by which a later attempt finds the comment."""
    comment: LineComment
    body: str
    diff: FileDiff


def placed(
    review: NewReview, diffs: Mapping[str, FileDiff], suggestion_tag: Callable[[LineComment], str], has_ranges: bool
) -> list[Placed]:
    """Returns the comments that can stand on lines. `suggestion_tag` gives "" for what the forge cannot apply."""
    found = []
    for key, comment in keyed(review).items():
        diff = diffs.get(comment.path)
        if diff and diff.shows(first_line(comment), comment.line):
            is_plain = has_ranges or first_line(comment) == comment.line
            text = comment.text if is_plain else f"Lines {_lines(comment)}:\n\n{comment.text}"
            body = _applicable(text, comment, suggestion_tag(comment), key)
            body = body or markup.marked(_with_plain_suggestion(text, comment), key)
            found.append(Placed(key=key, comment=comment, body=body, diff=diff))
    return found


def summary(review: NewReview, on_lines: Collection[str]) -> str:
    """Returns the review's body, which holds each comment whose key is not among those on lines."""
    moved = [comment for key, comment in keyed(review).items() if key not in on_lines]
    parts = [markup.shortened(review.summary.strip(), _SUMMARY_CHARS if moved else markup.MAX_BODY_CHARS)]
    if moved:
        parts.append(f"On lines of commit {review.commit}:")
    texts = [_with_plain_suggestion(comment.text, comment) for comment in moved]
    share = _MOVED_CHARS if sum(map(len, texts)) <= _MOVED_CHARS else max(_MOVED_CHARS // len(moved), 1)
    for comment, text in zip(moved, texts, strict=True):
        # A quotation also ends any code fence that the text leaves open.
        parts.append(f"{heading(comment)}\n\n{markup.quoted(markup.shortened(text, share))}")
    return markup.marked("\n\n".join(filter(None, parts)) or f"Reviewed commit {review.commit}.", review.key)


def keyed(review: NewReview) -> dict[str, LineComment]:
    return {digest(f"{review.key}/{number}", 32): comment for number, comment in enumerate(review.comments)}


def heading(comment: LineComment) -> str:
    return f"`{comment.path}:{_lines(comment)}`"


def first_line(comment: LineComment) -> int:
    return comment.first_line or comment.line


def _lines(comment: LineComment) -> str:
    return str(comment.line) if first_line(comment) == comment.line else f"{comment.first_line}-{comment.line}"


def _applicable(text: str, comment: LineComment, tag: str, key: str) -> str:
    """Returns a body with a suggestion that one click applies, or "" unless that would apply exactly its code."""
    if comment.suggestion is None or not tag:
        return ""
    block = markup.fenced(comment.suggestion.removesuffix("\n"), tag) if comment.suggestion else f"```{tag}\n```"
    body = markup.marked(f"{text}\n\n{block}", key)
    return body if markup.paragraphs(body)[-1] == block else ""


def _with_plain_suggestion(text: str, comment: LineComment) -> str:
    if comment.suggestion is None:
        return text
    if not comment.suggestion:
        return f"{text}\n\nSuggestion: delete this."
    code = comment.suggestion.removesuffix("\n")
    return f"{text}\n\nSuggestion:\n\n{markup.fenced(code)}"
