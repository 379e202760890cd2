"""Finds mentions in a forge's Markdown, marks the agent's own texts, and makes a model's text safe to post."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

MAX_BODY_CHARS = 65_000  # GitHub refuses more than 65,536.
MAX_TITLE_CHARS = 240  # Gitea keeps 255, and a draft's title needs room for a prefix.

_markdown = MarkdownIt("commonmark").enable("table")
_MARKER = re.compile(r"<!-- superagent:([0-9a-f]{32})((?: [0-9a-f]{8})*) -->\s*")
_MARKER_LINE = re.compile(f"^{_MARKER.pattern}", re.MULTILINE)
_NAME_ENDS = r"(?![\w/-]|\.\w)"
# Forges look for mentions in the rendered text, so an entity or an escape pings as well as the plain character.
_PING = re.compile(
    r"(?P<url>https?://[a-z0-9.-]+\.[a-z]+/[\w/.%@-]*)"
    r"|(?<![a-z0-9])(?:@|&#0*64;|&#x0*40;|&commat;)(?=[\w.\\&-])",
    re.IGNORECASE | re.ASCII,
)
ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class Marker:
    """Marks a text as the agent's, in an HTML comment that readers do not see."""

    key: str
    digests: tuple[str, ...] = ()
    """On a pull request, these stand for the title and the paragraphs that the agent last wrote."""

    def __str__(self) -> str:
        return f"<!-- superagent:{' '.join([self.key, *self.digests])} -->"


def marked(text: str, key: str) -> str:
    """Returns a body to post, with a hidden marker. That comes first, where no unclosed code fence can expose it."""
    return f"{Marker(key)}\n\n{postable(text, MAX_BODY_CHARS)}"


def postable(text: str, limit: int) -> str:
    """Returns a model's text without markers and without mentions, cut to a length."""
    return shortened(defused(shortened(_MARKER.sub("", text), limit)), limit)


def marker_in(body: str) -> str | None:
    """Returns the key in the marker that starts a body. A marker further down is ignored, since it was only quoted."""
    found = _MARKER.match(body)
    return found[1] if found else None


def pull_marker_in(body: str) -> Marker | None:
    """Returns the marker of a pull request's body. It may start any line, since people can write above it."""
    found = _MARKER_LINE.search(body)
    return Marker(found[1], tuple(found[2].split())) if found else None


def without_markers(body: str) -> str:
    return "\n\n".join(filter(None, (part.rstrip() for part in _MARKER_LINE.split(body)[::3])))


def paragraphs(text: str) -> list[str]:
    """Splits Markdown at its blank lines, except those inside a code block, a list or a quotation."""
    lines = re.split(r"\r\n|\r|\n", text)
    starts = {block.map[0] for block in _markdown.parse(text) if block.level == 0 and block.map}
    cuts = [0, *sorted(start for start in starts if start and not lines[start - 1].strip()), len(lines)]
    return [part for start, end in pairwise(cuts) if (part := "\n".join(lines[start:end]).lstrip("\n").rstrip())]


def title_from(text: str) -> str:
    title = shortened(" ".join(text.split()), MAX_TITLE_CHARS)
    return defused(title)[:MAX_TITLE_CHARS]


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def defused(text: str) -> str:
    """Breaks every mention, so that nobody is notified. Code such as `@types/node` pings nobody, and stays as it is."""
    # The parser gives no inline positions, so each mention is tagged to see which tags end up in code.
    tag = secrets.token_hex(8)
    tagged = _PING.sub(lambda at: at["url"] or f"{at[0]}{tag}x{at.start()}x", text)
    in_code = {int(start) for code in _code(tagged) for start in re.findall(rf"{tag}x(\d+)x", code)}
    return _PING.sub(lambda at: at[0] if at["url"] or at.start() in in_code else at[0] + ZERO_WIDTH_SPACE, text)


def mentions(text: str, login: str) -> bool:
    """Tells whether a text mentions an account outside of quotations and code."""
    mention = re.compile(rf"(?<![\w/@]){_mention(login)}", re.IGNORECASE | re.ASCII)
    return "@" in text and any(mention.search(words) for words in _own_words(text))


def without_preamble(body: str, login: str) -> str:
    """Returns a body without its marker and without a leading mention of the agent."""
    body = re.sub(rf"\A\s*{_mention(login)}[\s,:，：]*", "", without_markers(body), flags=re.IGNORECASE | re.ASCII)
    return body.replace("\r\n", "\n").strip()


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _mention(login: str) -> str:
    return rf"@{re.escape(login.removesuffix('[bot]'))}(?:\[bot\])?{_NAME_ENDS}"


def _own_words(text: str) -> Iterator[str]:
    quotations = 0
    for block in _markdown.parse(text):
        if block.tag == "blockquote":
            quotations += block.nesting
        elif not quotations:
            yield from (span.content for span in block.children or () if span.type == "text")


def _code(text: str) -> Iterator[str]:
    for block in _markdown.parse(text):
        for token in (block, *(block.children or ())):
            if token.type in ("fence", "code_block", "code_inline"):
                yield token.content
