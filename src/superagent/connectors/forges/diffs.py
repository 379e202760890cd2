"""Finds the lines of a file's new version that a diff shows. Only those take a review's comments."""

import re
from dataclasses import dataclass

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_NEW_PATH = re.compile(r'^\+\+\+ (?:b/(?P<plain>.+?)|"b/(?P<quoted>.+)")\t?$', re.MULTILINE)


@dataclass(frozen=True)
class FileDiff:
    old_path: str
    lines: dict[int, int | None]
    """This maps each line that is shown to its number in the old version, or to None if it was added."""

    def shows(self, first: int, last: int) -> bool:
        return first <= last and all(line in self.lines for line in range(first, last + 1))


def file_diff(old_path: str, patch: str) -> FileDiff:
    lines: dict[int, int | None] = {}
    old = new = 0
    for line in patch.split("\n"):
        if hunk := _HUNK.match(line):
            old = int(hunk[1])
            new = int(hunk[2])
        elif new and line.startswith(("+", "-", " ")):
            if line[0] != "-":
                lines[new] = old if line[0] == " " else None
                new += 1
            if line[0] != "+":
                old += 1
    return FileDiff(old_path, lines)


def file_diffs(diff: str) -> dict[str, FileDiff]:
    """Splits the output of `git diff` by each file's new path. It does not follow renames."""
    found = {}
    for patch in _FILE.split(diff):
        if header := _NEW_PATH.search(patch.partition("\n@@")[0]):
            path = header["plain"] or _unquoted(header["quoted"])
            found[path] = file_diff(path, patch)
    return found


def _unquoted(path: str) -> str:
    """Undoes the escapes in which git writes the bytes of an unusual path."""
    return path.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
