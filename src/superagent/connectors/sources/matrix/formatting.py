"""Converts Matrix's HTML to and from Markdown."""

import json
from html import escape
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup, ParserRejectedMarkup
from markdownify import MarkdownConverter

from superagent.connectors.records import Attachment
from superagent.connectors.sources import markup
from superagent.connectors.sources.markup import Span, Style

MAX_BYTES = 60_000
"""An event may have 65,536 bytes, and its envelope takes some of them."""
FILE_TYPE = "text/plain"
BROKEN_HTML = (ParserRejectedMarkup, RecursionError, ValueError)
"""`to_markdown` raises one of these on HTML that it cannot read."""

_PILL = "https://matrix.to/#/"
_TAGS: dict[Style, str] = {Style.CODE: "code", Style.STRIKE: "del", Style.ITALIC: "em", Style.BOLD: "strong"}
# Nothing is escaped: a model reads the result, and must see `snake_case` as it was typed.
_CONVERTER = MarkdownConverter(
    escape_asterisks=False,
    escape_underscores=False,
    heading_style="atx",
    code_language_callback=lambda pre: pre.code and "".join(pre.code.get("class", [])[:1]).removeprefix("language-"),
)


def to_markdown(html: str, agent: str) -> str:
    """Converts a message's HTML. A mention of the agent becomes its user id, and any other becomes `@name`."""
    page = BeautifulSoup(html, "html.parser")
    for quoted_parent in page.find_all("mx-reply"):
        quoted_parent.extract()
    for link in page.find_all("a", href=True):
        target = unquote(str(link["href"])).partition("?")[0]
        if target.startswith(f"{_PILL}@"):
            link.replace_with(agent if target == _PILL + agent else "@" + link.get_text().removeprefix("@"))
    return str(_CONVERTER.convert_soup(page))


def render(markdown: str) -> dict[str, Any]:
    """Returns the content of a message event, cut to fit."""
    return markup.fitted(markdown, _content, _size, MAX_BYTES)


def render_folded(summary: str, details: str) -> dict[str, Any] | None:
    """Returns a message's content with the details in a folded block, or None if they do not fit in one event."""
    fold = f"<details><summary>{markup.DETAILS_TITLE}</summary>{_html(details)}</details>"
    content = {**_content(f"{summary}\n\n{details}"), "formatted_body": _html(summary) + fold}
    return content if _size(content) <= MAX_BYTES else None


def render_file(summary: str, url: str, size: int) -> dict[str, Any]:
    """Returns the content of a message that has the details as a file and the summary as that file's caption."""
    info = {"mimetype": FILE_TYPE, "size": size}
    return {**render(summary), "msgtype": "m.file", "filename": markup.DETAILS_FILE, "url": url, "info": info}


def render_attachment(file: Attachment, url: str) -> dict[str, Any]:
    return {
        "msgtype": "m.image" if file.media_type.startswith("image/") else "m.file",
        "m.mentions": {},
        "body": file.name,
        "url": url,
        "info": {"mimetype": file.media_type, "size": len(file.data)},
    }


def _size(content: dict[str, Any]) -> int:
    return len(json.dumps(content, ensure_ascii=False).encode())


def _content(markdown: str) -> dict[str, Any]:
    return {
        "msgtype": "m.notice",  # Other bots must not answer a notice.
        # Empty mentions notify nobody. Older servers and clients ignore them, and look for "@room" in the body.
        "m.mentions": {},
        "body": markup.well_formed(markdown).replace("@room", "@\N{WORD JOINER}room"),
        "format": "org.matrix.custom.html",
        "formatted_body": _html(markdown),
    }


def _html(markdown: str) -> str:
    return "".join(map(_written, markup.from_markdown(markdown)))


def _written(span: Span) -> str:
    html = escape(span.text)
    if Style.BLOCK in span.styles:
        language = f' class="language-{span.language}"' if span.language else ""
        return f"<pre><code{language}>{html}</code></pre>"
    html = html.replace("\n", "<br>")
    for style, tag in _TAGS.items():
        if style in span.styles:
            html = f"<{tag}>{html}</{tag}>"
    return f'<a href="{escape(span.link)}">{html}</a>' if span.link else html
