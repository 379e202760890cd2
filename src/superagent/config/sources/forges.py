from urllib.parse import urlsplit

from pydantic import Field, field_validator

from superagent.config.base import SourceSettings


class ForgeSettings(SourceSettings):
    reactions = True
    edits = True

    api_url: str
    poll_seconds: float = Field(default=30, gt=0)
    history_hours: float = Field(default=24, ge=0)
    """A first start reads this far back, and uses what it finds only as context."""
    watched_pull_requests: int = Field(default=20, ge=0)
    """Polling follows CI and conflicts on this many of the open pull requests last updated, and on the agent's own."""
    bots: tuple[str, ...] = ()
    """These logins are treated as bots, although the forge takes them for people."""

    @field_validator("api_url")
    @classmethod
    def _is_plain_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError("must be an http(s) URL without credentials")
        return url.rstrip("/")

    @property
    def host(self) -> str:
        """Returns the host name that the URLs of this forge's repositories have."""
        return (urlsplit(self.api_url).hostname or "").removeprefix("api.")

    @property
    def web_url(self) -> str:
        raise NotImplementedError

    def repository_name(self, path: str) -> str:
        """Returns the name on this forge of the repository whose URL has this path, such as `/acme/shop.git`."""
        return "/".join(_parts(path)[-2:])


class GitHubSettings(ForgeSettings):
    connector = "superagent.connectors.forges.github.source:GitHubSource"

    type: str = "github"
    api_url: str = "https://api.github.com"
    app_id: int | str | None = None
    """This is a GitHub App's id or client id. With it, GITHUB_APP_PRIVATE_KEY takes the place of GITHUB_TOKEN."""
    write_gap_seconds: float = Field(default=1, ge=0)
    """Two writes are at least this far apart. GitHub asks for one second."""

    @property
    def web_url(self) -> str:
        if self.api_url.endswith("/api/v3"):
            return self.api_url.removesuffix("/api/v3")
        return self.api_url.replace("://api.", "://", 1)


class GiteaSettings(ForgeSettings):
    connector = "superagent.connectors.forges.gitea.source:GiteaSource"

    type: str = "gitea"

    @property
    def web_url(self) -> str:
        return self.api_url.removesuffix("/api/v1")


class GitLabSettings(ForgeSettings):
    connector = "superagent.connectors.forges.gitlab.source:GitLabSource"

    type: str = "gitlab"
    api_url: str = "https://gitlab.com/api/v4"

    @property
    def web_url(self) -> str:
        return self.api_url.removesuffix("/api/v4")

    def repository_name(self, path: str) -> str:
        """Keeps all nested groups, and leaves out the folder under which a self-hosted GitLab may be served."""
        parts = _parts(path)
        folder = _parts(urlsplit(self.web_url).path)
        in_folder = parts[: len(folder)] == folder and len(parts) >= len(folder) + 2
        return "/".join(parts[len(folder) :] if in_folder else parts)


def _parts(path: str) -> list[str]:
    return [part for part in path.rstrip("/").removesuffix(".git").split("/") if part]
