"""Edits the settings file, and leaves all that an edit does not concern as it was written, comments included.

tomlkit writes and changes single tables. It is never given the whole file: it takes a comment for the end of the table
above it, and gathers scattered `[[people]]` tables in one place, and both would part comments from their tables.
"""

import fcntl
import os
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import tomlkit

from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.util.errors import Problem

Table = Mapping[str, Any]
_BOM = "\ufeff"


@dataclass
class _Section:
    """A heading with its keys, and the comments above it. The file's first section has no heading."""

    above: str
    body: str

    def holds(self, key: str) -> object:
        return tomllib.loads(self.body).get(key)


class Draft:
    """The text of a settings file that is being edited. A `key` is the name of a list of tables, such as `people`."""

    def __init__(self, text: str, file: Path) -> None:
        self._file = file
        self._sections = _split(text)

    @property
    def text(self) -> str:
        return "".join(section.above + section.body for section in self._sections)

    def settings(self) -> Settings:
        """Returns what the file would say now, or raises `Problem` if that is wrong."""
        return SettingsFile.of(self._file, self.text).settings()

    def append(self, key: str, table: Table) -> None:
        if self._is_inline(key):
            with _changing(self._sections[0]) as document:
                document[key].append(_inline(table))
            return
        own = [place for place, section in enumerate(self._sections) if section.holds(key) is not None]
        self._insert(own[-1] + 1 if own else len(self._sections), _written(key, table))

    def add_source(self, name: str, table: Table) -> None:
        self._insert(len(self._sections), tomlkit.dumps({"sources": {name: table}}))

    def remove(self, key: str, index: int) -> None:
        """Removes a table with its inner tables. The comments above it stay, as they may be about others too."""
        if self._is_inline(key):
            with _changing(self._sections[0]) as document:
                del document[key][index]
            return
        for section in self._tables(key)[index]:
            section.above = section.above if section.above.strip() else ""
            section.body = ""

    @contextmanager
    def change(self, key: str, index: int) -> Iterator[MutableMapping[str, Any]]:
        """Gives a table whose own keys may be changed."""
        if self._is_inline(key):
            with _changing(self._sections[0]) as document:
                yield document[key][index]
        else:
            with _changing(self._tables(key)[index][0]) as document:
                yield document[key][0]

    def _is_inline(self, key: str) -> bool:
        """Whether the list is written as `people = [{...}]`."""
        return self._sections[0].holds(key) is not None

    def _tables(self, key: str) -> list[list[_Section]]:
        """Returns for each table of a list its section, followed by those of its inner tables."""
        tables: list[list[_Section]] = []
        for section in self._sections:
            match section.holds(key):
                case list():
                    tables.append([section])
                case dict():
                    tables[-1].append(section)
        return tables

    def _insert(self, place: int, text: str) -> None:
        self._sections.insert(place, _Section("\n" if self.text else "", text))


@contextmanager
def editing(file: Path) -> Iterator[Draft]:
    """Saves the draft if the block ends well and the settings are valid. Edits take turns."""
    SettingsFile.read(file)  # This explains a file that is missing, or is no TOML.
    try:
        stream = file.open("r+b", buffering=0)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}. Run this as the file's owner.") from None
    with stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        before = stream.read()
        text = before.decode()
        draft = Draft(text.removeprefix(_BOM).replace("\r\n", "\n"), file)
        yield draft
        draft.settings()
        edited = draft.text.replace("\n", "\r\n") if "\r\n" in text else draft.text
        try:
            _overwrite(stream, (_BOM + edited if text.startswith(_BOM) else edited).encode())
        except OSError as error:
            _overwrite(stream, before)
            raise Problem(f"Cannot write {file}: {error.strerror}. It is as it was.") from None


def _overwrite(stream: IO[bytes], content: bytes) -> None:
    """Writes in place, since a container that has the file mounted would never see a new file of the same name."""
    stream.seek(0)
    while content:
        content = content[stream.write(content) :]
    stream.truncate()
    os.fsync(stream.fileno())


@contextmanager
def _changing(section: _Section) -> Iterator[Any]:
    document = tomlkit.parse(section.body)
    yield document
    section.body = document.as_string()


def _split(text: str) -> list[_Section]:
    sections = []
    above = ""
    lines: list[str] = []
    for line in text.removesuffix("\n").split("\n") if text else ():
        # A line that looks like a heading may be inside a long string or list.
        if line.lstrip().startswith("[") and _is_toml("".join(lines)):
            body, comments = _without_last_comments(lines)
            sections.append(_Section(above, body))
            above = comments
            lines = []
        lines.append(f"{line}\n")
    return [*sections, _Section(above, "".join(lines))]


def _without_last_comments(lines: list[str]) -> tuple[str, str]:
    """Splits off the comments that belong to the next heading: those after a blank line or, with none, all of them."""
    end = len(lines)
    while end and lines[end - 1].lstrip()[:1] in ("", "#") and _is_toml("".join(lines[: end - 1])):
        end -= 1
    blank = next((place for place in range(end, len(lines)) if not lines[place].strip()), end)
    return "".join(lines[:blank]), "".join(lines[blank:])


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True


def _written(key: str, table: Table) -> str:
    """Writes a list of tables in it as `[[repos.services]]`, and everything else in one line each."""
    inner = {name: value for name, value in table.items() if _is_list_of_tables(value)}
    own = {name: _inline(value) for name, value in table.items() if name not in inner}
    parts = [f"[[{key}]]\n{tomlkit.dumps(own)}"]
    parts += [_written(f"{key}.{name}", item) for name, items in inner.items() for item in items]
    return "\n".join(parts)


def _is_list_of_tables(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, Mapping) for item in value)


def _inline(value: object) -> object:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({name: _inline(item) for name, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
