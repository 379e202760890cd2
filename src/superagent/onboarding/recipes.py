"""The commands that may install and test a project, as candidates that `init` tries in order."""

import posixpath
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

Table = dict[str, Any]
_MOST_BYTES = 1_000_000


class Language(StrEnum):
    PYTHON = "Python"
    NODE = "Node"
    GO = "Go"
    RUST = "Rust"
    JAVA = "Java"
    C = "C"
    OTHER = "Other"


# These are patterns for the files that a `test` command can be given.
TEST_FILES: dict[Language, tuple[str, ...]] = {
    Language.PYTHON: ("test_*.py", "*_test.py", "tests.py"),
    Language.NODE: (
        *("*.test.*[jt]s", "*.spec.*[jt]s", "*.test.[jt]sx", "*.spec.[jt]sx", "test.js"),
        *("*_test.[jt]s", "*_test.[jt]sx", "*_spec.[jt]s", "*_spec.[jt]sx"),
        *("**/test/*.*[jt]s", "test/*.*[jt]s", "*__tests__/*.[jt]s*"),
    ),
    Language.GO: ("*_test.go",),
    Language.RUST: ("*tests/*.rs",),
    Language.JAVA: ("*Test.java", "*Tests.java", "*Test.kt"),
    Language.C: (),
}
TEST_FILES[Language.OTHER] = tuple(pattern for patterns in TEST_FILES.values() for pattern in patterns)


@dataclass(frozen=True)
class Runner:
    check: str
    test: str = ""
    paths: tuple[str, ...] = ()
    """The files and folders that `check` is limited to."""


@dataclass(frozen=True)
class Tests:
    """Tests that one command runs, with the candidates for that command."""

    language: Language
    runners: tuple[Runner, ...]
    path: str = "."
    """The folder that they run in, from the repository's root."""

    def covers(self, other: "Tests") -> bool:
        is_around = "." in (self.path, other.path) or f"{other.path}/".startswith(f"{self.path}/")
        return self.language is other.language and is_around


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One way to install and test a repository, or a part of one."""

    source: str
    """Says to people where it comes from."""
    path: str = "."
    """The folder that `setup` runs in."""
    setup: tuple[str, ...] = ()
    tests: tuple[Tests, ...] = ()
    suites: tuple[Table, ...] = ()
    image: str = ""
    mounts: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    services: tuple[tuple[Table, ...], ...] = ()
    """For each service, the tables that may start it."""
    left_out: tuple[str, ...] = ()
    """What its source does and it does not, each with the reason."""
    lacks_a_service: bool = False
    is_from_ci: bool = False


@dataclass(frozen=True)
class Project:
    """A folder of a checkout, with the files that git tracks in it."""

    folder: Path
    files: frozenset[str]

    def text(self, name: str) -> str:
        path = posixpath.normpath(name)
        if path not in self.files or not (self.folder / path).is_file():
            return ""
        with (self.folder / path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MOST_BYTES)

    def inside(self, path: str) -> "Project":
        prefix = "" if path == "." else f"{path}/"
        files = frozenset(file.removeprefix(prefix) for file in self.files if file.startswith(prefix))
        return Project(self.folder / path, files)

    def ask(self, program: str, *arguments: str) -> str:
        """Returns what a program of this machine prints, or nothing if it is missing or fails."""
        if not shutil.which(program):
            return ""
        result = subprocess.run(
            [program, *arguments], cwd=self.folder, capture_output=True, text=True, errors="replace"
        )
        return "" if result.returncode else result.stdout.strip()


def in_turn(commands: Iterable[str]) -> str:
    """Returns a script that runs commands until one fails."""
    commands = list(commands)
    return commands[0] if len(commands) == 1 else " &&\n".join(map(as_one, commands))


def as_one(command: str) -> str:
    """Puts braces around a command that could not otherwise follow or lead `&&`."""
    if "\n" in command or "#" in command or command.endswith(("&", ";")):
        return f"{{ {command}\n}}"
    return f"{{ {command}; }}" if ";" in command or "||" in command else command


def in_folder(path: str, command: str) -> str:
    return command if path == "." else f"(cd {shlex.quote(path)} && {as_one(command)})"
