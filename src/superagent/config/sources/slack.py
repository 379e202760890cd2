from pydantic import Field

from superagent.config.base import SourceSettings


class SlackSettings(SourceSettings):
    connector = "superagent.connectors.sources.slack.source:SlackSource"
    messenger = True
    reactions = True
    edits = True

    type: str = "slack"
    api_url: str = "https://slack.com/api"
    reaction: str = "eyes"
    lookback_days: float = Field(14, gt=0)
    """After downtime, threads and messages this old are searched for new replies and edits."""
    heartbeat_seconds: int = Field(30, ge=1, le=50)
    """The connection is tested this often. After twice this long without an answer it is made anew."""
