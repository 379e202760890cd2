"""The commands that may install and test a project, as candidates that `init` tries in order."""

import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Runner:
    check: str
    test: str = ""


@dataclass
class Recipe:
    """Covers one ecosystem in one folder of a repository."""

    name: str
    test_files: tuple[str, ...]
    """Patterns for the files that its `test` can be given."""
    setups: list[str]
    runners: dict[str, list[Runner]]
    """The candidates for each folder that has tests, by its path from `path`."""
    mounts: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    path: str = "."
    written_tests: int = field(default=0, compare=False)
    """About how many tests its files hold, or 0 if that is not known."""


@dataclass(frozen=True)
class Project:
    """A folder of a checkout, with the files that git tracks in it."""

    folder: Path
    files: frozenset[str]

    def text(self, name: str) -> str:
        return (self.folder / name).read_text("utf-8-sig", "replace") if (self.folder / name).is_file() else ""

    def inside(self, path: str) -> "Project":
        prefix = "" if path == "." else f"{path}/"
        return Project(
            self.folder / path, frozenset(one[len(prefix) :] for one in self.files if one.startswith(prefix))
        )

    def ask(self, program: str, *arguments: str) -> str:
        """Returns what a program of this machine prints, or nothing if it is missing or fails."""
        if not shutil.which(program):
            return ""
        result = subprocess.run(
            [program, *arguments], cwd=self.folder, capture_output=True, text=True, errors="replace"
        )
        return "" if result.returncode else result.stdout.strip()


def mounts_for(*toolchains: str | Path) -> list[str]:
    """Returns those of the folders that the sandbox does not show anyway."""
    paths = (Path(one) for one in toolchains if one)
    return [str(one) for one in dict.fromkeys(paths) if one != Path("/") and not one.is_relative_to("/usr")]


def home_of(program: str) -> str:
    """Returns the folder that a program is installed in, which holds its `bin`."""
    found = shutil.which(program)
    home = Path(found).resolve().parent.parent if found else None
    return str(home) if home and home != Path.home() else ""
