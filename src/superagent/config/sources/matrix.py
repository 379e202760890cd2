from pydantic import Field

from superagent.config.base import SourceSettings


class MatrixSettings(SourceSettings):
    connector = "superagent.connectors.sources.matrix.source:MatrixSource"
    messenger = True
    reactions = True
    edits = True

    type: str = "matrix"
    homeserver: str
    """The URL of the homeserver's client API, such as `https://matrix.example.org`."""
    invites_from: tuple[str, ...] | None = None
    """The agent accepts invitations from these user ids and server names, or by default from its own server."""
    reaction: str = "👀"
    heartbeat_seconds: int = Field(30, ge=1, le=50)
    """One sync waits this long. After twice this long without an answer the connection is made anew."""
