"""The files of a change with their text, and that text without its comments."""

import asyncio
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pygments import lexers
from pygments.token import Comment, Name, String, _TokenType, is_token_subtype
from pygments.util import ClassNotFound

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change, Mirror
from superagent.execution.paths import matches

_CHANGELOGS = (
    *("CHANGE*", "Change[Ll]og*", "changelog*.*", "NEWS*", "HISTORY*", "History.*", "RELEASE*NOTES*", "AUTHORS*"),
    *("changelog/", "changelog.d/", ".changeset/", "changes/", "news/", "newsfragments/", "releasenotes/"),
)
_PROSE = re.compile(r"(?:^|/)[^./]*$|\.(?:md|mdx|rst|txt|adoc)$")
_SNAPSHOTS = (
    "__snapshots__/",
    "snapshots/",
    "*.snap",
    "*.snapshot",
    "*.ambr",
    "*.golden",
    "*.approved.*",
    "*.expected",
)
_DIRECTIVES = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
_DEFINITION = re.compile(
    r"\b(?:def|function|func|fn|class)\s+(\w+)|^(?:(?:export|const|let|var) )*[\w.]*?(\w+) *=", re.M
)


@dataclass(frozen=True)
class Sides:
    tests: list[Change]
    """The tests with their data, snapshots and helpers."""
    docs: list[Change]
    """Changelogs, and pages that were there before."""
    code: list[Change]

    @staticmethod
    def of(repo: Repo, changes: Sequence[Change]) -> "Sides":
        sides = Sides([], [], [])
        for change in changes:
            is_page = change.path.endswith((".md", ".rst")) and not change.is_new
            is_doc = is_page or (matches(change.path, _CHANGELOGS) and _PROSE.search(change.path))
            is_test = matches(change.path, repo.test_patterns)
            (sides.tests if is_test else sides.docs if is_doc else sides.code).append(change)
        return sides


def is_snapshot(change: Change) -> bool:
    return matches(change.path, _SNAPSHOTS)


@dataclass(frozen=True)
class Hunk:
    removed: list[str]
    added: list[str]


def hunks_of(diff: str) -> list[Hunk]:
    """Reads a diff of one file that has no lines of context."""
    parts = [part.split("\n")[1:] for part in diff.split("\n@@ ")[1:]]
    return [Hunk(*([line[1:] for line in part if line[:1] == sign] for sign in "-+")) for part in parts]


@dataclass(frozen=True)
class Edit:
    change: Change
    hunks: list[Hunk]
    old: "SourceFile"
    new: "SourceFile"

    @property
    def added(self) -> str:
        return "\n".join(line for hunk in self.hunks for line in hunk.added)

    @property
    def removed(self) -> str:
        return "\n".join(line for hunk in self.hunks for line in hunk.removed)

    @property
    def is_only_comments(self) -> bool:
        same_mode = self.change.old_mode == self.change.mode or NO_FILE in (self.change.old_mode, self.change.mode)
        return same_mode and self.old.code == self.new.code


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def _tokens(self) -> list[tuple[_TokenType, str]]:
        try:
            return list(lexers.get_lexer_for_filename(self.path).get_tokens(self.text))
        except ClassNotFound:
            return [(String, self.text)]

    @cached_property
    def code(self) -> str:
        """The text without its comments and empty lines."""
        kept = (
            text.replace("\n", "\0") if is_token_subtype(kind, String) else text
            for kind, text in self._tokens
            if not is_token_subtype(kind, Comment) or kind in _DIRECTIVES
        )
        return "\n".join(filter(None, map(str.rstrip, "".join(kept).split("\n"))))

    @property
    def defined_names(self) -> set[str]:
        by_lexer = {text for kind, text in self._tokens if kind in (Name.Function, Name.Class)}
        return by_lexer | {"".join(groups) for groups in _DEFINITION.findall(self.code)}

    def as_comments(self, lines: str) -> str:
        """Returns `lines` as comments that can follow this text, or nothing if its language has none."""
        if not lines.strip() or not self.text or self.path.endswith(".json"):
            return ""
        for form in ("# {}", "/* {} */", "// {}", "-- {}"):
            comments = "".join(f"\n{form.format(line.rstrip())}" for line in lines.split("\n")) + "\n"
            # A block comment that runs on would swallow the name that follows.
            if SourceFile(self.path, f"x{comments}y").code.split() == ["x", "y"]:
                return comments
        return ""


async def load(mirror: Mirror, before: str, after: str, changes: Iterable[Change]) -> list[Edit]:
    edits = []
    for change in changes:
        old, new = [SourceFile(change.path, await mirror.text(commit, change.path)) for commit in (before, after)]
        edits.append(Edit(change, hunks_of(await mirror.diff(before, after, change.path, context=0)), old, new))
    # A lexer takes a second for a very large file, and the service must not stand still meanwhile.
    await asyncio.to_thread(lambda: [edit.is_only_comments for edit in edits])
    return edits


def digest(edits: Iterable[Edit], *context: str) -> str:
    """Identifies what the edits do, so that a change which differs only in its comments gets the same verdict."""
    return hashlib.sha256(ascii([context, [(edit.change.path, edit.new.code) for edit in edits]]).encode()).hexdigest()
