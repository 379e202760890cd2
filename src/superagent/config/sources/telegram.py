from pydantic import Field

from superagent.config.base import SourceSettings


class TelegramSettings(SourceSettings):
    connector = "superagent.connectors.sources.telegram.source:TelegramSource"
    messenger = True
    reactions = True
    edits = True

    type: str = "telegram"
    api_url: str = "https://api.telegram.org"
    reaction: str = "👀"
    heartbeat_seconds: int = Field(30, ge=1, le=50)
    """One poll waits this long. After twice this long without an answer the connection is made anew."""
