from urllib.parse import urlsplit

from superagent.config.base import SourceSettings


class ForgeSettings(SourceSettings):
    reactions = True

    api_url: str
    poll_seconds: float = 30

    @property
    def host(self) -> str:
        """The host in the URLs of this forge's repositories."""
        return (urlsplit(self.api_url).hostname or "").removeprefix("api.")


class GitHubSettings(ForgeSettings):
    api_url: str = "https://api.github.com"


class GiteaSettings(ForgeSettings):
    pass
