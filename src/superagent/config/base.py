from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """A table of `superagent.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class SourceSettings(Section):
    """A table under `[sources]`. The class variables say what the rest of the service must know of that Source."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # A variable's value has no quotes to say that it is text.

    type: str = ""
    source_name: str = Field(default_factory=lambda table: table.get("type", ""))
    """The table's name, with which the Source's rooms, accounts and variables begin."""

    connector: ClassVar[str] = ""
    """The Source's class, as `module:Class`. It is imported only if the Source is configured."""
    messenger: ClassVar[bool] = False
    """Replies must be short."""
    reactions: ClassVar[bool] = False
    """A request is acknowledged with a reaction, and never in words."""
    edits: ClassVar[bool] = False
    """It can change a message that it has sent, so a long Task gets a status line."""
    speaks: ClassVar[bool] = True
    """It can send, which a calendar cannot."""
    private_threads: ClassVar[bool] = False
    """Whoever is on one thread of a room may not read the others, as in a mailbox."""

    def qualified(self, name: object) -> str:
        """Returns the id of a room or an account of this Source, such as `slack:C024BE91L`."""
        return f"{self.source_name}:{name}"

    def variable(self, ending: str) -> str:
        """Returns the name of one of this Source's environment variables, such as `SLACK_BOT_TOKEN`."""
        return variable_of(self.source_name, ending)


def variable_of(source_name: str, ending: str) -> str:
    return f"{source_name.upper().replace('-', '_')}_{ending}"
