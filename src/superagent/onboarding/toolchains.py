"""Finds the language versions that this machine has, and installs package managers into the sandbox."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from superagent.onboarding.recipes import Language

FROM_PYPI = ("uv", "poetry", "pdm", "pipenv", "hatch", "tox", "nox")
FROM_NPM = ("pnpm", "yarn", "bun")


@dataclass(frozen=True)
class _Kind:
    program: str
    others: str
    """A pattern for the names by which other versions of it are on PATH."""
    question: tuple[str, str]
    """The arguments with which it prints its version and then its folder."""
    managed: tuple[str, ...]
    """Where version managers put it, from the home folder."""


_KINDS = {
    Language.PYTHON: _Kind(
        "python3",
        r"python3\.\d+",
        ("-c", "import platform, sys; print(platform.python_version(), sys.base_prefix)"),
        (".pyenv/versions/3*", ".local/share/uv/python/cpython*", ".local/share/mise/installs/python/*"),
    ),
    Language.NODE: _Kind(
        "node",
        "node",
        ("-p", "process.versions.node + ' ' + path.resolve(process.execPath, '../..')"),
        (".nvm/versions/node/*", ".volta/tools/image/node/*", ".local/share/mise/installs/node/*"),
    ),
}


@dataclass(frozen=True)
class Toolchain:
    version: str
    home: str
    program: str
    """The name by which a command starts it, once `home` is mounted."""


def find(language: Language, wanted: str) -> Toolchain | None:
    """Returns an installed Python or Node for `3.12`, `>=3.12` or `^20 || ^22`. The one on PATH is preferred."""
    ranges = [_range(language, choice.strip()) for choice in wanted.split("||")]
    fitting = (found for found in installed(language) if any(found.version in versions for versions in ranges))
    return next(fitting, None)


def installed(language: Language) -> Iterator[Toolchain]:
    kind = _KINDS[language]
    return filter(None, (_ask(program, kind) for program in _programs(kind)))


def mounts_for(*homes: str | Path) -> tuple[str, ...]:
    """Returns those of the folders that the sandbox does not show anyway."""
    paths = dict.fromkeys(Path(home) for home in homes if home)
    return tuple(str(path) for path in paths if path != Path("/") and not path.is_relative_to("/usr"))


def home_of(program: str) -> str:
    """Returns the folder that a program is installed in, which holds its `bin`."""
    found = shutil.which(program)
    home = Path(found).resolve().parent.parent if found else None
    return str(home) if home and home != Path.home() else ""


def from_pypi(program: str, requirement: str = "") -> str:
    """Returns a command that puts a Python program on the sandbox's PATH, apart from the project's own packages."""
    venv = f"~/.tools/{program}"
    install = f"python3 -m venv {venv} && {venv}/bin/pip install -q {shlex.quote(requirement or program)}"
    return f"{install} && mkdir -p ~/.local/bin && ln -sf {venv}/bin/{program} ~/.local/bin"


def from_npm(program: str, package: str) -> str:
    return f"[ -e ~/.local/bin/{program} ] || npm install -g --prefix ~/.local {shlex.quote(package)}"


def _range(language: Language, wanted: str) -> SpecifierSet:
    """Reads a range as pip, Poetry or npm write it. Any version will do for another text, such as `lts/*`."""
    if exact := re.fullmatch(r"[v~]?(\d+)(\.\d+)?(?:\.[\dx*]+)*", wanted):
        minor = exact[2] if language is Language.PYTHON and exact[2] else ""
        return SpecifierSet(f"=={exact[1]}{minor}.*")
    without_carets = re.sub(r"\^(\d+)([\d.]*)", r">=\1\2,==\1.*", wanted.replace(".x", ""))
    with_commas = re.sub(r"(?<=\d) +(?=[<>])", ",", without_carets)
    try:
        return SpecifierSet(with_commas)
    except InvalidSpecifier:
        return SpecifierSet()


def _programs(kind: _Kind) -> Iterator[str]:
    yield from filter(None, [shutil.which(kind.program)])
    for pattern in kind.managed:
        yield from map(str, sorted(Path.home().glob(f"{pattern}/bin/{kind.program}")))
    for folder in map(Path, os.get_exec_path()):
        if folder.name != "shims":  # Those are slow to ask, and stand for the managed ones.
            yield from (str(path) for path in sorted(folder.glob("*")) if re.fullmatch(kind.others, path.name))


@cache
def _ask(program: str, kind: _Kind) -> Toolchain | None:
    # In the project's folder, a version manager or the program itself might run the project's code.
    with suppress(OSError):
        printed = subprocess.run([program, *kind.question], cwd="/", capture_output=True, text=True).stdout
        if answer := re.fullmatch(r"((\d+\.\d+)\.\d+)\S* (.+)\n", printed):
            is_another_python = kind.program == "python3" and program != shutil.which("python3")
            return Toolchain(answer[1], answer[3], f"python{answer[2]}" if is_another_python else kind.program)
    return None
