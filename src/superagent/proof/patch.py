"""A change divided into its tests, its docs and its code, and the variants that can be put together from those."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change, Mirror
from superagent.execution.paths import matches
from superagent.proof.source import SourceFile, is_import, words

_MOST_FILES_READ = 200
MOST_BYTES_READ = 1_000_000
_CHANGELOGS = (
    *("CHANGE*", "Change[Ll]og*", "changelog*.*", "NEWS*", "HISTORY*", "History.*", "RELEASE*NOTES*", "AUTHORS*"),
    *("changelog/", "changelog.d/", ".changeset/", "changes/", "news/", "newsfragments/", "releasenotes/"),
)
_PROSE = re.compile(r"(?:^|/)[^./]*$|\.(?:md|mdx|rst|txt|adoc)$")
_SNAPSHOTS = ("__snapshots__/", "*.snap", "*.snapshot", "*.ambr", "*.golden", "*.approved.*", "*.expected")


@dataclass(frozen=True, eq=False)
class Edit:
    """What a change does to one file. If a file holds both tests and code, each of the two is an Edit of its own."""

    change: Change
    old: SourceFile
    new: SourceFile

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def deletes(self) -> bool:
        return self.change.mode == NO_FILE

    @property
    def is_snapshot(self) -> bool:
        in_their_folder = matches(self.path, ("snapshots/",)) and not matches(self.path, ("test_*", "*[._]test.*"))
        return in_their_folder or matches(self.path, _SNAPSHOTS)

    @cached_property
    def added(self) -> list[str]:
        return _lines_only_in(self.new, self.old)

    @cached_property
    def removed(self) -> list[str]:
        return _lines_only_in(self.old, self.new)


@dataclass(frozen=True)
class Variant:
    """The commit before a change, with a part of that change."""

    files: frozenset[Change] = frozenset()
    """The files that are as the change has them."""
    texts: tuple[tuple[Change, str], ...] = ()
    """The files that have only a part of their change, each with its text."""

    @property
    def changes(self) -> list[Change]:
        return [*self.files, *(change for change, _ in self.texts)]


BASE = Variant()


@dataclass(frozen=True)
class Patch:
    before: str
    commit: str
    tests: list[Edit]
    """The tests with their data, snapshots and helpers."""
    docs: list[Edit]
    """Changelogs, and pages that were there before."""
    code: list[Edit]
    inline: dict[str, Edit]
    """The whole Edit of each file in which tests among the code are changed, by its path."""

    @property
    def edits(self) -> list[Edit]:
        return [*self.code, *self.docs, *self.tests]

    @property
    def paths(self) -> list[str]:
        return sorted({edit.path for edit in self.edits})

    @property
    def whole(self) -> Variant:
        return self.only(self.edits)

    @property
    def edited_tests(self) -> list[Edit]:
        """The Edits of tests, helpers and data that were there before. A snapshot is no such thing."""
        return [edit for edit in self.tests if not edit.change.is_new and not edit.is_snapshot]

    @property
    def changes_only_tests(self) -> bool:
        """Whether nothing but tests and changelogs is changed. Any other page may be a part of the product."""
        return not self.code and all(matches(edit.path, _CHANGELOGS) for edit in self.docs)

    def only(self, edits: Collection[Edit]) -> Variant:
        left_out = {edit.path for edit in set(self.edits).difference(edits)}
        texts = []
        for edit in (edit for edit in edits if edit.path in left_out):
            whole = self.inline[edit.path]
            code, tests = (whole.old, whole.new) if edit in self.tests else (whole.new, whole.old)
            texts.append((edit.change, code.without(code.inline_tests).with_blocks_of(tests, tests.inline_tests).text))
        return Variant(frozenset(edit.change for edit in edits if edit.path not in left_out), tuple(texts))

    def without(self, edits: Collection[Edit]) -> Variant:
        return self.only([edit for edit in self.edits if edit not in edits])

    @cached_property
    def new_names(self) -> set[str]:
        """The functions, classes and constants that the code defines, and did not before."""
        old = {name for edit in self.code for name in edit.old.definitions.values()}
        return {name for edit in self.code for name in edit.new.definitions.values()} - old

    @cached_property
    def words_of_tests(self) -> set[str]:
        """The words that the change adds to its tests, other than in comments."""
        return {word for edit in self.tests for word in words(SourceFile(edit.path, "\n".join(edit.added)).code)}

    def tests_with_what_they_need(self) -> Variant:
        """Returns the tests with the new definitions and files that they may need to load, but none of the fix."""
        tests = self.only(self.tests)
        files = set(tests.files)
        texts = dict(tests.texts)
        needed = self._needed_words()
        for edit in self.code:
            if edit.change.is_new:
                files.add(edit.change)
            elif blocks := self._additions(edit, needed):
                old = SourceFile(edit.path, texts.get(edit.change, edit.old.text))
                texts[edit.change] = old.with_blocks_of(edit.new, blocks).text
        return Variant(frozenset(files), tuple(texts.items()))

    def _needed_words(self) -> set[str]:
        """Returns the words of the tests, of the new definitions that those name, and so on."""
        needed = set(self.words_of_tests)
        while True:
            additions = (edit.new.only(self._additions(edit, needed)) for edit in self.code)
            if not (more := {word for addition in additions for word in words(addition.text)} - needed):
                return needed
            needed |= more

    def _additions(self, edit: Edit, needed: set[str]) -> list[range]:
        """Returns the new definitions and imports of a file that give it a needed name."""
        new = edit.new
        heads = [index for index, name in new.definitions.items() if name in needed and name in self.new_names]
        missing = needed - words(edit.old.text)
        imports = new.blocks(index for index, line in enumerate(new.lines) if is_import(line))
        heads += [block.start for block in imports if words(new.only([block]).text) & missing]
        return new.blocks(heads)


async def read(
    mirror: Mirror, repo: Repo, before: str, commit: str, changes: Sequence[Change], named_tests: Iterable[str] = ()
) -> Patch:
    """Reads a change. A file counts as a test if the repository's patterns say so, or if it is among `named_tests`."""
    readable = [change.path for change in changes if not change.binary][:_MOST_FILES_READ]
    sizes = [await mirror.sizes(side, readable) for side in (before, commit)]
    readable = [path for path in readable if all(side.get(path, 0) <= MOST_BYTES_READ for side in sizes)]
    old, new = [await mirror.texts(side, readable) for side in (before, commit)]
    edits = [
        Edit(change, *(SourceFile(change.path, side.get(change.path, "")) for side in (old, new))) for change in changes
    ]
    return await asyncio.to_thread(divide, repo, before, commit, edits, named_tests)


def divide(repo: Repo, before: str, commit: str, edits: Iterable[Edit], named_tests: Iterable[str] = ()) -> Patch:
    named = tuple(f"{test.partition('::')[0]}/" for test in named_tests)
    patch = Patch(before, commit, [], [], [], {})
    for edit in edits:
        if matches(edit.path, repo.test_paths):
            patch.tests.append(edit)
        elif _is_doc(edit.change):
            patch.docs.append(edit)
        elif _changes_inline_tests(edit):
            patch.inline[edit.path] = edit
            sides = (edit.old, edit.new)
            patch.tests.append(Edit(edit.change, *(side.only(side.inline_tests) for side in sides)))
            code = Edit(edit.change, *(side.without(side.inline_tests) for side in sides))
            if code.old.text.split() != code.new.text.split():
                patch.code.append(code)
        elif f"{edit.path}/".startswith(named):
            patch.tests.append(edit)
        else:
            patch.code.append(edit)
    return patch


def _is_doc(change: Change) -> bool:
    is_old_page = change.path.endswith((".md", ".rst")) and not change.is_new
    return is_old_page or bool(matches(change.path, _CHANGELOGS) and _PROSE.search(change.path))


def _changes_inline_tests(edit: Edit) -> bool:
    old = edit.old
    new = edit.new
    return bool(old.text and new.text) and old.only(old.inline_tests).text != new.only(new.inline_tests).text


def _lines_only_in(file: SourceFile, other: SourceFile) -> list[str]:
    """Returns the lines, but no empty ones, that a file has more often than its other version."""
    unmatched = Counter(other.lines)
    found = []
    for line in file.lines:
        unmatched[line] -= 1
        if unmatched[line] < 0 and line.strip():
            found.append(line)
    return found
