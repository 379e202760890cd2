"""Turns the comments on an issue or a pull request into the Quotes that go with its text."""

from collections.abc import Awaitable, Callable, Sequence

from superagent.connectors.forges import markup
from superagent.connectors.records import MAX_QUOTES, Incoming, Quote

_COMMENT_CHARS = 10_000
_TOTAL_CHARS = 50_000
_FIRST_COMMENTS = 3
_FIRST_CHARS = 20_000


async def quotes_of(comments: Sequence[Incoming], may_write: Callable[[str], Awaitable[bool]]) -> tuple[Quote, ...]:
    """Quotes the first few and the newest comments that fit. A Quote between them says how many are left out."""

    async def quote(comment: Incoming) -> Quote:
        on_the_team = comment.own or await may_write(comment.sender)
        return Quote(author=comment.sender_name + ("" if on_the_team else " (not on the team)"), text=_text(comment))

    first = _fitting(comments[:_FIRST_COMMENTS], _FIRST_CHARS)
    rest = comments[len(first) :][::-1]
    places = MAX_QUOTES - len(first) - 1
    newest = _fitting(rest[:places], _TOTAL_CHARS - sum(len(_text(comment)) for comment in first))
    quotes = [await quote(comment) for comment in (*first, *reversed(newest))]
    if left_out := len(comments) - len(quotes):
        quotes.insert(len(first), Quote(author="", text=f"[Comments left out here: {left_out}]"))
    return tuple(quotes)


def _fitting(comments: Sequence[Incoming], room: int) -> Sequence[Incoming]:
    for count, comment in enumerate(comments):
        room = room - len(_text(comment))
        if room < 0:
            return comments[:count]
    return comments


def _text(comment: Incoming) -> str:
    return markup.shortened(comment.text, _COMMENT_CHARS)
