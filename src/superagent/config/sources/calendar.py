from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from superagent.config.base import Section, SourceSettings
from superagent.config.paths import LocalPath


class Feed(Section):
    name: str = Field(pattern=r"^[\w.-]+$")
    url: str = ""
    url_env: str = ""
    """The variable that holds a secret URL."""
    path: LocalPath | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.url, self.url_env, self.path))) != 1:
            raise ValueError("give exactly one of url, url_env and path")
        return self


class CalendarSettings(SourceSettings):
    connector = "superagent.connectors.sources.calendar.source:CalendarSource"
    speaks = False

    type: str = "calendar"
    feeds: list[Feed] = Field(min_length=1)
    lead_minutes: float = Field(default=10, ge=0, le=366 * 24 * 60)
    """How long before its start an event without an alarm fires."""
    timezone: ZoneInfo = Field(default_factory=lambda: ZoneInfo("UTC"))
    """The zone of all-day events and of times without a zone, unless the calendar names its own."""
    refresh_seconds: float = Field(default=300, ge=1, le=86_400)

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        if len({feed.name for feed in self.feeds}) < len(self.feeds):
            raise ValueError("give each feed a name of its own")
        return self
