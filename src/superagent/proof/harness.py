"""Finds the files that a repository's check seems to run or read in order to start its tests."""

import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress

from superagent.execution.git import Mirror
from superagent.proof.commands import Invocation
from superagent.proof.source import words

_DEPTH = 4
_MOST_FILES = 200
_MOST_BYTES = 100_000
_IS_RUN = re.compile(
    r"""(?=(?:\b(?:(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|tsx|source|exec|run|then|do)\s|\s\.\s|^|[;&|(])"""
    r"""[ \t]*@?(?:\w+=\S*[ \t]+|-\S+[ \t]+)*["']?(?:\$\{?\w+\}?/)?([\w./-]+))""",
    re.MULTILINE,
)
_SETTINGS = re.compile(r"(?<![\w./-])[\w./-]+\.(?:txt|lst|list|json|ya?ml|toml|ini|cfg|mk)\b")
_READ_BY = {"make": "Makefile", "just": "justfile", "tox": "tox.ini"} | dict.fromkeys(
    ("npm", "pnpm", "yarn"), "package.json"
)
_SHELL_SCRIPT = re.compile(r"(?:^|/)[^./]+$|\.(?:sh|bash|ini)$")


async def files_of(mirror: Mirror, commit: str, check: Invocation) -> set[str]:
    """Returns the scripts that the check runs, directly or through other scripts, and the lists that they name."""
    found: set[str] = set()
    for folder, command in check.parts:
        commands = named = command
        for _ in range(_DEPTH):
            programs = {name for word in _IS_RUN.findall(commands) for name in _files_behind(word)}
            paths = {posixpath.normpath(f"{folder}/{name}") for name in (*programs, *_SETTINGS.findall(named))}
            inside = sorted(path for path in paths - found if not path.startswith(".."))[:_MOST_FILES]
            sizes = await mirror.sizes(commit, inside) if inside else {}
            texts = await mirror.texts(commit, [path for path, size in sizes.items() if size <= _MOST_BYTES])
            if not texts:
                break
            found |= texts.keys()
            commands = "\n".join(_commands_in(path, text, words(commands)) for path, text in texts.items())
            named = "\n".join([commands, *(text for path, text in texts.items() if not _SETTINGS.fullmatch(path))])
    return found


def _files_behind(program: str) -> tuple[str, ...]:
    return program, _READ_BY.get(program, program), f"{program.replace('.', '/')}.py"


def _commands_in(path: str, text: str, asked: Collection[str]) -> str:
    if path.endswith("package.json"):
        with suppress(ValueError, KeyError, AttributeError, TypeError):
            return _package_scripts(json.loads(text)["scripts"], set(asked))
    if path.endswith(("Makefile", ".mk")):
        return "\n".join(re.findall(r"^\t(.*)", text, re.MULTILINE))
    return text if _SHELL_SCRIPT.search(path) else ""


def _package_scripts(scripts: dict[str, str], asked: set[str]) -> str:
    """Returns the scripts of a package that are asked for, and those that they call."""
    text = ""
    for _ in range(_DEPTH):
        names = [name for name in scripts if words(re.sub("^(?:pre|post)", "", name)) <= asked | words(text)]
        text = "\n".join(scripts[name] for name in names)
    return text
