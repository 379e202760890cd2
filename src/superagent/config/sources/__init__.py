"""Defines the `[sources]` table. Each table in it has a `type`, which picks its settings class."""

import re
from collections.abc import ItemsView
from difflib import get_close_matches
from importlib.metadata import entry_points
from typing import Annotated, Any

from pydantic import ConfigDict, PlainValidator, RootModel, SerializeAsAny, ValidationInfo, model_validator

from superagent.config.base import SourceSettings, variable_of
from superagent.config.sources.calendar import CalendarSettings
from superagent.config.sources.feishu import FeishuSettings
from superagent.config.sources.forges import GiteaSettings, GitHubSettings, GitLabSettings
from superagent.config.sources.mail import MailSettings
from superagent.config.sources.matrix import MatrixSettings
from superagent.config.sources.slack import SlackSettings
from superagent.config.sources.telegram import TelegramSettings
from superagent.config.sources.webhook import WebhookSettings
from superagent.util.credentials import describe

BUILT_IN = "api"
ENTRY_POINTS = "superagent.sources"
"""In this group another package names a type, and points to its settings class."""
OWN_TYPES: dict[str, type[SourceSettings]] = {
    "github": GitHubSettings,
    "gitea": GiteaSettings,
    "gitlab": GitLabSettings,
    "slack": SlackSettings,
    "telegram": TelegramSettings,
    "feishu": FeishuSettings,
    "matrix": MatrixSettings,
    "mail": MailSettings,
    "calendar": CalendarSettings,
    "webhook": WebhookSettings,
}

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


class BuiltInChatSettings(SourceSettings):
    messenger = True
    edits = True

    type: str = BUILT_IN


def settings_class(type_name: str) -> type[SourceSettings]:
    """Returns the settings class of one of our own types or of an installed package's, or raises `ValueError`."""
    if type_name in OWN_TYPES:
        return OWN_TYPES[type_name]
    installed = entry_points(group=ENTRY_POINTS)
    if type_name not in installed.names:
        known = [*OWN_TYPES, *sorted(installed.names)]
        similar = get_close_matches(type_name, known, n=1)
        remedy = f"Did you mean {similar[0]}?" if similar else f"Install its package, or set type to {'|'.join(known)}"
        raise ValueError(f"there is no Source of the type {type_name}. {remedy}")
    entry = installed[type_name]
    try:
        found = entry.load()
    except Exception as error:
        raise ValueError(f"{entry.value} cannot be loaded ({describe(error)}). Reinstall its package") from None
    if not (isinstance(found, type) and issubclass(found, SourceSettings) and found.connector):
        raise ValueError(f"{entry.value} is no SourceSettings with a connector. Tell the package's authors")
    return found


def type_of(name: str, table: dict[str, Any]) -> str:
    return str(table.get("type", name)).strip().lower()


def _by_its_type(table: object, info: ValidationInfo) -> SourceSettings:
    if not isinstance(table, dict):
        raise ValueError("it should be a table")
    return settings_class(table["type"]).model_validate(table, context=info.context)


class Sources(RootModel[dict[str, Annotated[SourceSettings, PlainValidator(_by_its_type), SerializeAsAny()]]]):
    """The configured Sources by name."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_tables(cls, tables: Any) -> Any:
        if not isinstance(tables, dict):
            return tables
        _check_names(list(tables))
        return {
            name: table | {"type": type_of(name, table), "source_name": name} if isinstance(table, dict) else table
            for name, table in tables.items()
        }

    def items(self) -> ItemsView[str, SourceSettings]:
        return self.root.items()

    def configured(self) -> dict[str, SourceSettings]:
        """Returns all Sources, with the built-in chat."""
        return {BUILT_IN: _BUILT_IN_CHAT, **self.root}

    def of(self, room: str) -> SourceSettings:
        return self.configured().get(source_of(room), _UNKNOWN)


_BUILT_IN_CHAT = BuiltInChatSettings()
_UNKNOWN = SourceSettings()


def _check_names(names: list[str]) -> None:
    taken = {variable_of(BUILT_IN, ""): "the built-in chat", "SUPERAGENT_": "the service itself"}
    for name in names:
        if not _NAME.fullmatch(name):
            raise ValueError(f"the name {name!r} should begin with a letter, and have only letters, digits, - and _")
        prefix = variable_of(name, "")
        if prefix in taken:
            raise ValueError(f"the name {name} is too like that of {taken[prefix]}. Rename it")
        taken[prefix] = name


def source_of(room: str) -> str:
    return room.partition(":")[0]
