from enum import StrEnum, auto

from pydantic import Field

from superagent.config.base import SourceSettings


class Delivery(StrEnum):
    """Names the ways in which Feishu can deliver events."""

    CONNECTION = auto()
    WEBHOOK = auto()


class FeishuSettings(SourceSettings):
    connector = "superagent.connectors.sources.feishu.source:FeishuSource"
    messenger = True
    reactions = True
    edits = True

    type: str = "feishu"
    app_id: str
    api_url: str = "https://open.feishu.cn"
    """A Lark app needs `https://open.larksuite.com`."""
    receive: Delivery = Delivery.CONNECTION
    reaction: str = "OnIt"
    lookback_days: float = Field(3, gt=0)
    """After downtime, topics and messages this old are searched for new replies and edits, at one call a topic."""
    heartbeat_seconds: int = Field(30, ge=1, le=50)
    """The connection is tested this often. After twice this long without an answer it is made anew."""
