"""From a file and the environment to `Settings`, or to one line that says what is wrong."""

import fcntl
import hashlib
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from superagent.config import contradictions
from superagent.config.settings import Settings
from superagent.config.sources import settings_class, type_of
from superagent.util.errors import Problem

FILE_NAME = "superagent.toml"
MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class SettingsFile:
    """What a settings file held when it was read."""

    path: Path
    tables: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_SH)  # This waits for an edit that is being saved.
                content = stream.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise Problem(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Is it the settings file?")
            return cls.of(path, content.decode("utf-8-sig"))
        except OSError as error:
            raise Problem(f"Cannot read {path}: {error.strerror}. Check the path, or run `superagent init`.") from None
        except UnicodeDecodeError:
            raise Problem(f"{path} is not UTF-8. Save it as UTF-8.") from None

    @classmethod
    def of(cls, path: Path, text: str) -> Self:
        try:
            return cls(path, tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Problem(f"{path} is not valid TOML: {error}. Fix that line.") from None

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.tables).encode()).hexdigest()

    def settings(self, flags: Mapping[str, Any] | None = None) -> Settings:
        """Flags win over the environment, and that over the file."""
        tables = merged(merged(self.tables, _from_environment(self.tables)), flags or {})
        return parse(tables, self.path.parent, str(self.path) if self.path.exists() else "Settings")


def find_file(given: Path | None) -> Path | None:
    if named := given or os.environ.get("SUPERAGENT_CONFIG"):
        return Path(named)
    return Path(FILE_NAME) if Path(FILE_NAME).exists() else None


def load(file: Path | None, flags: Mapping[str, Any] | None = None) -> Settings:
    return (SettingsFile.read(file) if file else SettingsFile(Path(FILE_NAME), {})).settings(flags)


def parse(tables: Mapping[str, Any], folder: Path, origin: str = "Settings") -> Settings:
    settings = parse_excerpt(tables, folder, origin)
    if contradiction := next(contradictions.find(settings), None):
        raise Problem(f"{origin}: {contradiction}")
    return settings


def parse_excerpt(tables: Mapping[str, Any], folder: Path, origin: str = "Settings") -> Settings:
    """Parses a part of the settings, which may name Sources that it leaves out."""
    try:
        return Settings.model_validate({"server": {}, **tables}, context={"folder": folder})
    except ValidationError as error:
        raise Problem(f"{origin}: {_explain(error.errors()[0], tables)}") from None


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {
        key: merged(under[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(under.get(key), dict)
    }
    return {**under, **over, **both}


def _from_environment(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Reads the variables twice, since a Source's type says which of its settings are JSON, and may itself be one."""
    fields: dict[str, Any] = {name: (field.annotation, None) for name, field in Settings.model_fields.items()}
    prefixes = tuple(f"superagent_{name}" for name in fields)
    if not any(variable.lower().startswith(prefixes) for variable in os.environ):
        return {}
    sources: dict[str, Any] = {}
    with suppress(AttributeError, ValueError):  # `parse` explains what is wrong with the table.
        for name, table in merged(tables, _variables(fields)).get("sources", {}).items():
            sources[f"source_{name}"] = (settings_class(type_of(name, table)), Field(None, alias=name))
    return _variables(fields | {"sources": (create_model("Sources", **sources), None)})


def _variables(fields: dict[str, Any]) -> dict[str, Any]:
    shape = create_model("Environment", __base__=BaseSettings, **fields)
    try:
        return EnvSettingsSource(shape, env_prefix="SUPERAGENT_", env_nested_delimiter="__", env_ignore_empty=True)()
    except SettingsError as error:
        raise Problem(f"A SUPERAGENT_ variable is wrong: {error}. Write lists and tables as JSON.") from None


def _explain(error: ErrorDetails, tables: Mapping[str, Any]) -> str:
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "extra_forbidden":
        *table, key = error["loc"]
        similar = get_close_matches(str(key).lower(), _keys_of(table, tables), n=1)
        return f"unknown setting {place}. " + (f"Did you mean {similar[0]}?" if similar else "Remove it.")
    if error["type"] == "missing":
        return f"{place} is missing. Add it."
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    ending = "" if cause.endswith("?") else "."
    return f"{place} is wrong: {cause}{ending}" if place else f"{cause}{ending}"


def _keys_of(table: list[int | str], tables: Mapping[str, Any]) -> list[str]:
    section: type[BaseModel] = Settings
    match table:
        case ["sources", str(name), *table]:
            section = settings_class(type_of(name, tables["sources"][name]))
    for part in table:
        if field := section.model_fields.get(str(part)):
            options = (field.annotation, *get_args(field.annotation))
            section = next(
                (kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel)), section
            )
    return list(section.model_fields)
