"""Converts Feishu's rich text, which it calls a post, to and from Markdown."""

import json
from collections.abc import Iterator
from typing import Any

from superagent.connectors.sources import markup
from superagent.connectors.sources.markup import Span, Style

Json = dict[str, Any]

MAX_BYTES = 28_000
"""A request may have 30 kB, of which the content is nearly all."""

_NAMES: dict[Style, str] = {Style.BOLD: "bold", Style.ITALIC: "italic", Style.STRIKE: "lineThrough"}


def rows_of(post: Json) -> list[list[Json]]:
    """Returns the elements of each line, with the title first. A post may be wrapped in the name of its language."""
    if "content" not in post:
        post = next((inner for inner in post.values() if isinstance(inner, dict)), {})
    title = [[{"tag": "text", "text": post["title"], "style": ["bold"]}]] if post.get("title") else []
    return [*title, *(post.get("content") or ())]


def tagged(tag: str, rows: list[list[Json]]) -> list[Json]:
    return [element for row in rows for element in row if element.get("tag") == tag]


def placeholder(mention: Json) -> str:
    """Returns what stands for an `at` element in the text. Its `user_id` is either a placeholder or a real id."""
    return "@_" + (mention.get("user_id") or "").removeprefix("@_")


def to_markdown(rows: list[list[Json]]) -> str:
    """Converts the lines of a post. Mentions become the same placeholders that a plain text message has."""
    return "\n".join(markup.to_markdown(map(_span, row)) for row in rows)


def _span(element: Json) -> Span:
    text = element.get("text") or ""
    match element.get("tag"):
        case "code_block":
            return markup.code_block(text, (element.get("language") or "").lower().replace("plain_text", ""))
        case "at":
            return Span(placeholder(element))
        case "media" | "file":
            return Span(f"[Left out: {element.get('file_name') or 'a video'}]")
        case "emotion":
            return Span(f":{element.get('emoji_type')}:")
        case "hr":
            return Span("---")
    styles = frozenset(style for style, name in _NAMES.items() if name in (element.get("style") or ()))
    return Span(text, styles, link=element.get("href") or "")


def render(markdown: str, plain: bool = False) -> str:
    """Returns a post's `content`, cut to fit. It has no `at` or `md` elements, so it cannot mention anybody."""

    def content(text: str) -> str:
        spans = markup.spell_out_links(markup.from_markdown(text), lambda _: not plain)
        return json.dumps({"zh_cn": {"content": list(_rows(spans))}}, ensure_ascii=False)

    return markup.fitted(markdown, content, lambda content: len(json.dumps(content)), MAX_BYTES)


def _rows(spans: list[Span]) -> Iterator[list[Json]]:
    row: list[Json] = []
    for span in spans:
        if Style.BLOCK in span.styles:  # A code block needs a row to itself.
            if row:
                yield row
            yield [{"tag": "code_block", "language": span.language.upper() or "PLAIN_TEXT", "text": span.text}]
            row = []
        elif span.text.startswith("\n"):
            if row:
                yield row
            indent = span.text.lstrip("\n")
            row = [{"tag": "text", "text": indent}] if indent else []
        else:
            row.append(_element(span))
    if row:
        yield row


def _element(span: Span) -> Json:
    element: Json = {"tag": "a", "href": span.link} if span.link else {"tag": "text"}
    element["text"] = f"`{span.text}`" if Style.CODE in span.styles else span.text  # Posts lack inline code.
    if styles := [name for style, name in _NAMES.items() if style in span.styles]:
        element["style"] = styles
    return element
