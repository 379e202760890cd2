from typing import Annotated

from pydantic import Field, StringConstraints

from superagent.config.base import SourceSettings, variable_of

HookName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]


class WebhookSettings(SourceSettings):
    connector = "superagent.connectors.sources.webhook.source:WebhookSource"
    speaks = False

    type: str = "webhook"
    hooks: dict[HookName, str] = Field(
        default_factory=lambda table: {"alerts": variable_of(table["source_name"], "SECRET")}, min_length=1
    )
    """Each hook's name, and the variable that holds its secret. The secret that a request uses picks its room."""
