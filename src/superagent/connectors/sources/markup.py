"""Converts Markdown to and from a flat list of Spans, from which each chat's own markup is written."""

import re
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

T = TypeVar("T")


class Style(StrEnum):
    BOLD = auto()
    ITALIC = auto()
    STRIKE = auto()
    CODE = auto()
    BLOCK = auto()


_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_STYLES: dict[str, Style] = {"strong": Style.BOLD, "heading": Style.BOLD, "em": Style.ITALIC, "s": Style.STRIKE}
_MARKS: dict[Style, str] = {Style.STRIKE: "~~", Style.ITALIC: "*", Style.BOLD: "**"}
# Other link targets can notify people, such as `!channel` on Slack and `tg://user` on Telegram.
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_LONGEST_KEPT_ENDING = 300
_MORE = "\n[The rest is too long for this chat.]"

DETAILS_TITLE = "Details"
DETAILS_FILE = "details.md"


@dataclass(frozen=True)
class Span:
    text: str
    styles: frozenset[Style] = frozenset()
    link: str = ""
    language: str = ""
    """The programming language, if the Span is a code block."""


def well_formed(text: str) -> str:
    """Replaces half an emoji, which JSON can carry but neither UTF-8 nor a database can."""
    return text.encode(errors="replace").decode()


def code_block(text: str, language: str = "") -> Span:
    return Span(text, frozenset({Style.BLOCK}), language=re.sub(r"[^\w+#-].*", "", language, flags=re.DOTALL)[:40])


def from_markdown(markdown: str) -> list[Span]:
    """Parses untrusted Markdown. HTML stays text, and only web and mail links stay links."""
    markdown = well_formed(markdown)
    try:
        return [span for span in _spans(SyntaxTreeNode(_PARSER.parse(markdown)), Span("")) if span.text]
    except RecursionError:  # A long row of asterisks parses as deeply nested emphasis.
        return [Span(markdown)]


def _spans(node: SyntaxTreeNode, look: Span, indent: str = "") -> Iterator[Span]:
    match node.type:
        case "text":
            yield replace(look, text=node.content)
        case "code_inline":
            yield replace(look, text=node.content, styles=look.styles | {Style.CODE})
        case "fence" | "code_block":
            yield code_block(node.content.removesuffix("\n"), node.info.strip())
        case "softbreak" | "hardbreak":
            yield Span("\n" + indent)
        case "hr":
            yield Span("———")
        case "strong" if node.markup == "__":  # This is far more often `__init__.py` than emphasis.
            yield replace(look, text="__")
            yield from _children(node, look, indent)
            yield replace(look, text="__")
        case "link" | "image":
            target = str(node.attrs.get("href") or node.attrs.get("src") or "")
            look = replace(look, link=target if _SAFE_LINK.match(target) else "")
            yield from _children(node, look, indent) if node.children else [replace(look, text=target)]
        case "root":
            yield from _children(node, look, indent, between="\n\n")
        case "bullet_list" | "ordered_list":
            yield from _children(node, look, indent, between="\n" + indent)
        case "list_item":
            yield Span(f"{node.info}. " if node.info else "• ")
            yield from _children(node, look, indent + "  ", between=f"\n{indent}  ")
        case "blockquote":
            yield Span("> ")
            yield from _children(node, look, indent + "> ", between=f"\n{indent}> ")
        case kind if kind in _STYLES:
            yield from _children(node, replace(look, styles=look.styles | {_STYLES[kind]}), indent)
        case _:
            yield from _children(node, look, indent)


def _children(node: SyntaxTreeNode, look: Span, indent: str, between: str = "") -> Iterator[Span]:
    for index, child in enumerate(node.children):
        if index:
            yield Span(between)
        yield from _spans(child, look, indent)


def to_markdown(spans: Iterable[Span]) -> str:
    """Writes Spans as Markdown. Nothing is escaped, because a model must see a traceback as it was typed."""
    text = ""
    after_block = False
    for span in spans:
        is_block = Style.BLOCK in span.styles
        piece = _fenced(span) if is_block else _inline(span)
        if not piece:
            continue
        if (is_block or after_block) and text and not text.endswith("\n") and not piece.startswith("\n"):
            text += "\n"
        text += piece
        after_block = is_block
    return text


def _fenced(span: Span) -> str:
    fence = _backticks(span.text, at_least=3)
    code = span.text.strip("\n")
    return f"{fence}{span.language}\n{code}\n{fence}"


def _inline(span: Span) -> str:
    marks = {Style.CODE: _backticks(span.text, at_least=1), **_MARKS} if Style.CODE in span.styles else _MARKS
    text = marked(span.text, span.styles, marks)
    return f"[{text}]({span.link})" if span.link and span.link != span.text else text


def _backticks(code: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", code))])


def marked(text: str, styles: frozenset[Style], marks: Mapping[Style, str]) -> str:
    """Wraps the text in each style's mark. Outer spaces stay outside, since a mark beside a space has no effect."""
    core = wrapped = text.strip()
    for style, mark in marks.items():
        if style in styles:
            wrapped = f"{mark}{wrapped}{mark}"
    return text.replace(core, wrapped, 1) if core else text


def spell_out_links(spans: Iterable[Span], keep: Callable[[str], bool] = lambda _: False) -> list[Span]:
    """Writes each link's address out as text, except for the links that `keep` accepts."""
    result = []
    for link, group in groupby(spans, attrgetter("link")):
        label = list(group)
        if not link or keep(link):
            result += label
            continue
        result += [replace(span, link="") for span in label]
        if "".join(span.text for span in label) != (address := link.removeprefix("mailto:")):
            result.append(Span(f" ({address})"))
    return result


def split_quotations(text: str, mark: str = ">") -> tuple[str, list[str]]:
    """Separates a text's own words from its block quotations, which are the lines that start with `mark`.

    If there are several quotations, each leaves its number behind, so that it stays clear which answer is to which.
    """
    pattern = rf"(?<!`)(`{{3,}}+)(?s:.*?)(?:\1|\Z)|(?P<quoted>(?:^{mark}(?: .*)?$\n?)+)"
    found = [match for match in re.finditer(pattern, text, re.MULTILINE) if match["quoted"]]
    own = ""
    end = 0
    for number, match in enumerate(found, 1):
        own += text[end : match.start()] + (f"[Quotation {number}]\n" if len(found) > 1 else "")
        end = match.end()
    return own + text[end:], [re.sub(rf"(?m)^{mark} ?", "", match["quoted"]).strip("\n") for match in found]


def without_leading(mention: str, text: str) -> str:
    """Removes a mention from the start of the text, if it is there."""
    return re.sub(rf"^\s*{re.escape(mention)}(?![A-Za-z0-9_-])[\s,:，：]*", "", text, flags=re.IGNORECASE).strip()


def fitted(markdown: str, render: Callable[[str], T], size: Callable[[T], int], limit: int) -> T:
    """Renders as much Markdown as fits in one message. It is cut before rendering, so no markup is left open."""
    rendered = render(markdown)
    head, _, last_line = markdown.rstrip().rpartition("\n")
    # The last line is kept, because that is where a Proposal's link is.
    if head and len(last_line) <= _LONGEST_KEPT_ENDING:
        ending = f"…\n{last_line}"
    else:
        head = markdown
        ending = "…"
    while head and (needed := size(rendered)) > limit:
        head = head[: int(len(head) * 0.95 * limit / needed)]
        rendered = render(head + ending)
    return rendered


def details_file(summary: str, details: str) -> bytes:
    """Returns a whole answer as the content of a file. It starts with the summary, which a caption may have cut."""
    return well_formed(f"{summary}\n\n{details}\n").encode()


def pages(
    markdown: str, write: Callable[[list[Span]], str], size: Callable[[str], int], limit: int, most: int
) -> list[str]:
    """Renders Markdown as up to `most` texts that each fit `limit`. No markup stays open from one to the next."""
    written = [""]
    waiting = deque(from_markdown(markdown))
    room = limit = limit - size(_MORE)
    while waiting:
        span = waiting.popleft()
        text = write([span])
        needed = size(text)
        if needed <= room:
            written[-1] = written[-1] + text
            room -= needed
            continue
        if needed > limit and span.link:
            waiting.extendleft(reversed(spell_out_links([span])))
            continue
        if needed > limit:
            head, span = _split(span, lambda part: size(write([part])), room)
            written[-1] += write([head]) if head.text else ""
        if len(written) == most:
            written[-1] += _MORE
            break
        waiting.appendleft(span)
        written = [*written, ""]
        room = limit
    return written


def _split(span: Span, size: Callable[[Span], int], room: int) -> tuple[Span, Span]:
    """Splits off as much of a Span as fits in `room`, at the end of a line where possible."""
    fitting = bisect(range(1, len(span.text)), room, key=lambda end: size(replace(span, text=span.text[:end])))
    end = span.text.rfind("\n", 0, fitting) + 1 or fitting
    return replace(span, text=span.text[:end].removesuffix("\n")), replace(span, text=span.text[end:])
