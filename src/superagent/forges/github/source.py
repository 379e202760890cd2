from collections.abc import Mapping, Sequence

from superagent.clock import Clock
from superagent.config.sources.forges import GitHubSettings
from superagent.forges.github.api import GitHubApi
from superagent.forges.github.repository import GitHubRepository
from superagent.forges.hosted import HostedSource


class GitHubSource(HostedSource):
    name = "github"
    event_header = "x-github-event"

    def __init__(self, settings: GitHubSettings, clock: Clock, repositories: Sequence[str]) -> None:
        api = GitHubApi(settings, clock)
        super().__init__(settings, api, [GitHubRepository(api, name, settings) for name in repositories])

    def _signature(self, headers: Mapping[str, str]) -> str:
        algorithm, _, signature = headers.get("x-hub-signature-256", "").partition("=")
        return signature if algorithm == "sha256" else ""
