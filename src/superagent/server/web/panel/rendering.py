"""Turns a template into a response. Everything is escaped, and nothing is loaded from elsewhere."""

import re
from collections.abc import Mapping
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from starlette.staticfiles import StaticFiles

from superagent.server.web.panel import diffs
from superagent.util.text import clip, one_line

STATIC = StaticFiles(packages=[(__package__, "static")])
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Whatever would swallow a character is off, so that `a*b*c`, `__init__.py` and `C:\_x` stay as they were written.
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
_MARKDOWN.disable(["emphasis", "escape", "entity", "heading", "lheading", "hr", "image", "reference"])
_LEADING_LINK = re.compile(r"^https?://[^\s<>]+")


def duration(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("min", 60))
    return next(
        (f"{seconds // size:.0f} {unit}" for unit, size in units if seconds >= size), f"{max(0, seconds):.0f} s"
    )


def markdown(text: str) -> Markup:
    """An address that begins the last line becomes a link, since a report ends with that of its pull request."""
    above, newline, last_line = text.rpartition("\n")
    return Markup(_MARKDOWN.render(above + newline + _LEADING_LINK.sub(r"<\g<0>>", last_line)))


def _usd(amount: float) -> str:
    return f"${abs(amount):,.2f}" if abs(amount) >= 0.095 or abs(amount) < 0.00005 else f"${abs(amount):.4f}"


_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {
    "markdown": markdown,
    "inline_markdown": lambda text: Markup(_MARKDOWN.renderInline(text)),
    "duration": duration,
    "one_line": one_line,
    "clip": clip,
    "usd": _usd,
    "number": lambda amount: f"{amount:,.0f}",
    "diff_lines": diffs.lines_of,
}
_TEMPLATES.tests["web_link"] = lambda url: url.startswith(("https://", "http://"))


def render(template: str, status: int = 200, headers: Mapping[str, str] | None = None, **values: Any) -> HTMLResponse:
    return HTMLResponse(
        _TEMPLATES.get_template(f"{template}.html").render(values), status, {**HEADERS, **(headers or {})}
    )


def error_page(status: int, detail: str, headers: Mapping[str, str] | None) -> HTMLResponse:
    return render("error", status, headers, detail=detail)
