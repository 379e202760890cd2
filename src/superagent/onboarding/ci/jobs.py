"""A CI job, in the same shape whichever system runs it, and helpers for reading one from YAML."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from superagent.onboarding.recipes import Table

CHECKOUT = "/task/repo"
"""Where the sandbox has the repository."""
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-?])([^}]*))?\})")


@dataclass(frozen=True, kw_only=True)
class Step:
    script: str = ""
    folder: str = "."
    env: dict[str, str] = field(default_factory=dict)
    action: str = ""
    """The name of the ready-made action that it uses in place of a script, without its version."""
    inputs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Container:
    name: str
    image: str
    env: dict[str, str] = field(default_factory=dict)
    ports: tuple[str, ...] = ()
    """Each as Docker has it: `5432`, or `5433:5432`."""
    arguments: str = ""
    health_check: str = ""


@dataclass(frozen=True, kw_only=True)
class Job:
    file: str
    name: str
    title: str = ""
    """What the CI shows in place of its name. Several jobs may have the same."""
    steps: tuple[Step, ...]
    env: dict[str, str] = field(default_factory=dict)
    services: tuple[Container, ...] = ()
    image: str = ""
    secrets: tuple[str, ...] = ()
    """The variables that it takes from the CI's secrets."""
    is_for_changes: bool = True
    """Whether it runs for ordinary changes, and not only for releases or by the clock."""


class _TextLoader(yaml.SafeLoader):
    """Reads every value as text, so that Python 3.10 stays 3.10. It leaves out what has a tag of the CI's own."""


_TextLoader.yaml_implicit_resolvers = {"<": [("tag:yaml.org,2002:merge", re.compile("^<<$"))]}
_TextLoader.add_multi_constructor("!", lambda *_: None)


def load(source: str) -> Table:
    """Raises `ValueError` if it is not YAML."""
    try:
        return table(yaml.load(source, _TextLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None


def table(value: object) -> Table:
    return value if isinstance(value, dict) else {}


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def items(value: object) -> list[Any]:
    """Returns a list as it is, and a single value as a list of one."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def variables(value: object) -> dict[str, str]:
    """Reads a table of variables, or a list of `NAME=value`."""
    if isinstance(value, list):
        value = dict(line.split("=", 1) for line in map(text, value) if "=" in line)
    return {name: item for name, item in table(value).items() if text(name).isidentifier() and isinstance(item, str)}


def expand(value: str, known: Mapping[str, str]) -> str:
    """Fills in `$NAME`, `${NAME}` and `${NAME:-default}`. A name that is not known stays as it is."""

    def filled(match: re.Match[str]) -> str:
        default = match[4] if match[3] == "-" else match[0]
        return known.get(match[1] or match[2], default)

    return _VARIABLE.sub(filled, value)
