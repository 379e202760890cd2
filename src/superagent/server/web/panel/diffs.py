"""Cuts a diff into lines and its code into highlighted pieces."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

Pieces = list[tuple[str, str]]
"""The pieces of one line, each as its CSS class and its text."""

_SHOWN_LINES = 5000
_LONGEST_HIGHLIGHTED_LINE = 400
_CLASSES = (
    (token.Comment, "comment"),
    (token.Keyword, "keyword"),
    (token.String, "string"),
    (token.Number, "number"),
    (token.Name.Function, "name"),
    (token.Name.Class, "name"),
)


@lru_cache(maxsize=16)  # An open page asks for the same diff again with every live update.
def lines_of(diff: str) -> list[tuple[str, Pieces]]:
    """Returns each line with its CSS class. Of a file's header, only the name and what is unusual are kept."""
    shown: list[tuple[str, Pieces]] = []
    lines = diff.split("\n")
    name = ""
    in_header = False
    for is_code, run in itertools.groupby(lines[:_SHOWN_LINES], lambda line: line.startswith(("+", "-", " "))):
        if is_code:
            shown += [] if in_header else _highlighted(list(run), name)
            continue
        for line in run:
            if line.startswith("diff --git "):
                name = _file_name(line.removeprefix("diff --git "))
                in_header = True
                shown.append(("file", [("", name)]))
            elif line and not line.startswith("index "):
                in_header &= not line.startswith("@@")
                shown.append(("meta", [("", line)]))
    if len(lines) > _SHOWN_LINES:
        shown.append(("meta", [("", f"{len(lines) - _SHOWN_LINES:,} more lines are not shown here.")]))
    return shown


def _file_name(sides: str) -> str:
    """Returns the name in `a/NAME b/NAME`, or all of that if its two names differ."""
    name = sides[len(sides) // 2 + 3 :]
    return name if sides == f"a/{name} b/{name}" else sides


def _highlighted(hunk: list[str], name: str) -> Iterator[tuple[str, Pieces]]:
    code = "".join(f"{line[1:]}\n" for line in hunk)
    lexer = _lexer(name) if max(map(len, hunk)) <= _LONGEST_HIGHLIGHTED_LINE else None
    tokens = [(kind, text) for _, kind, text in lexer.get_tokens_unprocessed(code)] if lexer else []
    if "".join(text for _, text in tokens) != code:  # A reviewer must see the exact text, whatever a lexer does.
        tokens = [(token.Text, code)]
    rows: list[Pieces] = [[]]
    for kind, text in tokens:
        css = next((css for family, css in _CLASSES if token.is_token_subtype(kind, family)), "")
        first, *later = text.split("\n")
        rows[-1].append((css, first))
        rows += [[(css, part)] for part in later]
    for line, pieces in zip(hunk, rows, strict=False):
        yield {"+": "added", "-": "removed"}.get(line[0], ""), [("", line[0]), *pieces]


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None
