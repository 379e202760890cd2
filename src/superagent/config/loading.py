"""From a file and the environment to `Settings`, or to one line that says what is wrong."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from superagent.config.settings import Settings
from superagent.config.sources import settings_class, type_of
from superagent.util.errors import Problem

FILE_NAME = "superagent.toml"
MAX_FILE_BYTES = 1_000_000


def find_file(given: Path | None) -> Path | None:
    if named := given or os.environ.get("SUPERAGENT_CONFIG"):
        return Path(named)
    return Path(FILE_NAME) if Path(FILE_NAME).exists() else None


def load(
    file: Path | None, defaults: Mapping[str, Any] | None = None, flags: Mapping[str, Any] | None = None
) -> Settings:
    """Flags win over the environment, that over the file, and the file over `defaults`."""
    tables = merged(defaults or {}, _read(file) if file else {})
    return parse(
        merged(merged(tables, _from_environment(tables)), flags or {}),
        file.parent if file else Path.cwd(),
        str(file or "Settings"),
    )


def parse(tables: Mapping[str, Any], folder: Path, origin: str = "Settings") -> Settings:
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


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise Problem(f"{file} is larger than {MAX_FILE_BYTES:,} bytes. Is it the settings file?")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Problem(f"Cannot read {file}: {error.strerror}. Check the path, or run `superagent init`.") from None
    except UnicodeDecodeError:
        raise Problem(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Problem(f"{file} is not valid TOML: {error}. Fix that line.") from None


def _from_environment(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Reads the variables twice, since a Source's type says which of its settings are JSON, and may itself be one."""
    fields: dict[str, Any] = {name: (field.annotation, None) for name, field in Settings.model_fields.items()}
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
