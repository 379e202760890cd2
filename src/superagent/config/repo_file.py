"""Reads `.superagent.toml`, in which a repository holds its own commands."""

import tomllib
from dataclasses import dataclass
from functools import lru_cache

from pydantic import ValidationError

from superagent.config.repos import Repo, RepoFile
from superagent.util.errors import Problem

NAME = ".superagent.toml"
MAX_CHARS = 100_000
_GRANTS = Repo.model_fields.keys() - RepoFile.model_fields.keys()


@dataclass(frozen=True)
class Parsed:
    commands: RepoFile
    warnings: tuple[str, ...]
    """A sentence about each key that is ignored, because only the operator may set it."""


@lru_cache(maxsize=100)
def parse(text: str) -> Parsed:
    if len(text) > MAX_CHARS:
        raise Problem(f"{NAME} has more than {MAX_CHARS:,} characters. Move its commands into scripts.")
    try:
        table = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Problem(f"{NAME} is not valid TOML in UTF-8: {error}. Fix it on the base branch.") from None
    # As a list, `env` would pass on the Machine's own variables.
    ignored = [key for key, value in table.items() if key in _GRANTS or (key == "env" and isinstance(value, list))]
    try:
        commands = RepoFile.model_validate({key: value for key, value in table.items() if key not in ignored})
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        cause = "there is no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise Problem(f"In {NAME}, `{key}` is wrong: {cause}. Fix it on the base branch.") from None
    return Parsed(commands, tuple(f"{NAME} cannot grant anything, so its `{key}` is ignored." for key in ignored))


def apply(repo: Repo, text: str) -> Repo:
    """Returns the operator's settings for a repository, completed by the text of its file."""
    return repo.with_file(parse(text).commands) if text else repo
