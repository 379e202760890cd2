"""Converts Telegram's formatting to and from Markdown. An entity marks a range of the text, counted in UTF-16 units."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from superagent.connectors.sources import markup
from superagent.connectors.sources.markup import Span, Style

Entity = dict[str, Any]
Formatted = tuple[str, list[Entity]]

MAX_UNITS = 4_096
MAX_CAPTION_UNITS = 1_024

_MAX_ENTITIES = 100
# Telegram refuses a whole message for a link whose host has no dot, such as `http://gitea:3000`.
_LINKABLE = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)", re.IGNORECASE)
_QUOTATIONS = {"blockquote", "expandable_blockquote"}
_TYPES: dict[Style, str] = {
    Style.BOLD: "bold",
    Style.ITALIC: "italic",
    Style.STRIKE: "strikethrough",
    Style.CODE: "code",
}
_NAMELESS_MENTIONS = {"text_mention", "mention_name"}  # The Bot API uses the first, and exports the second.
_SHOWN = {*_TYPES.values(), *_NAMELESS_MENTIONS, *_QUOTATIONS, "pre", "text_link"}


def covered(text: str, entity: Entity) -> str:
    return _slice(text, entity["offset"], entity["offset"] + entity["length"])


def to_markdown(text: str, entities: Sequence[Entity]) -> str:
    ranges = [(e["offset"], e["offset"] + e["length"], e) for e in entities if e["type"] in _SHOWN]
    cuts = sorted({0, _units(text), *(cut for start, end, _ in ranges for cut in (start, end))})
    return join(
        (_slice(text, left, right), [entity for start, end, entity in ranges if start <= left < end])
        for left, right in pairwise(cuts)
    )


def join(pieces: Iterable[tuple[str, Sequence[Entity]]]) -> str:
    """Writes pieces of text as Markdown. Each comes with the entities that cover it completely."""
    markdown = ""
    for quoted, group in groupby(pieces, lambda piece: any(entity["type"] in _QUOTATIONS for entity in piece[1])):
        text = markup.to_markdown(_span(*piece) for piece in group)
        if quoted:
            text = "> " + text.rstrip("\n").replace("\n", "\n> ")
        if markdown and not markdown.endswith("\n") and not text.startswith("\n"):
            markdown += "\n"
        markdown += text
    return markdown


def _span(text: str, entities: Sequence[Entity]) -> Span:
    by_type = {entity["type"]: entity for entity in entities}
    if "pre" in by_type:
        return markup.code_block(text, by_type["pre"].get("language", ""))
    link = by_type.get("text_link", {})
    return Span(
        f"@{text}" if by_type.keys() & _NAMELESS_MENTIONS else text,
        frozenset(style for style, kind in _TYPES.items() if kind in by_type),
        link=link.get("url") or link.get("href", ""),
    )


def render(markdown: str, limit: int = MAX_UNITS, plain: bool = False) -> Formatted:
    """Returns a message's text and entities. Telegram parses no markup in it, so none can be injected."""
    return _formatted(markup.fitted(markdown, lambda text: _spans(text, plain), _length, limit), plain)


def render_folded(summary: str, details: str, plain: bool = False) -> Formatted | None:
    """Returns a message with the details in a folded quotation, or None if they do not fit in one."""
    head = [*_spans(summary, plain), Span("\n")]
    body = _spans(details, plain)
    text, entities = _formatted(head + body, plain)
    if not body or _units(text) > MAX_UNITS or len(entities) >= _MAX_ENTITIES:
        return None
    return text, [{"type": "expandable_blockquote", "offset": _length(head), "length": _length(body)}, *entities]


def _spans(markdown: str, plain: bool) -> list[Span]:
    return markup.spell_out_links(markup.from_markdown(markdown), lambda url: not plain and bool(_LINKABLE.match(url)))


def _length(spans: list[Span]) -> int:
    return sum(_units(span.text) for span in spans)


def _formatted(spans: list[Span], plain: bool) -> Formatted:
    entities = []
    offset = 0
    for span in spans:
        length = _units(span.text)
        entities += [{**entity, "offset": offset, "length": length} for entity in _entities(span)]
        offset += length
    return "".join(span.text for span in spans), [] if plain else entities


def _entities(span: Span) -> Iterator[Entity]:
    # Telegram lets no other entity overlap code.
    if Style.BLOCK in span.styles:
        yield {"type": "pre", "language": span.language}
    elif Style.CODE in span.styles and not span.link:
        yield {"type": "code"}
    else:
        yield from ({"type": _TYPES[style]} for style in sorted(span.styles - {Style.CODE}))
        if span.link:
            yield {"type": "text_link", "url": span.link}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", errors="replace")) // 2


def _slice(text: str, start: int, end: int) -> str:
    return text.encode("utf-16-le", errors="replace")[2 * start : 2 * end].decode("utf-16-le", errors="replace")
