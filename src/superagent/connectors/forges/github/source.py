from collections.abc import Sequence
from urllib.parse import quote

from superagent.config.sources.forges import GitHubSettings
from superagent.connectors.forges.base import ListedRepository
from superagent.connectors.forges.github.api import GitHubApi
from superagent.connectors.forges.github.repository import GitHubRepository
from superagent.connectors.forges.hosted import HostedSource
from superagent.util.clock import Clock
from superagent.util.errors import Problem


class GitHubSource(HostedSource):
    event_header = "x-github-event"
    proof_header = "x-hub-signature-256"

    def __init__(self, settings: GitHubSettings, clock: Clock, repositories: Sequence[str]) -> None:
        api = GitHubApi(settings, clock)
        super().__init__(settings, api, [GitHubRepository(api, name, settings) for name in repositories])
        self._is_app = api.is_app

    async def repositories_of(self, owner: str) -> list[ListedRepository]:
        if self._is_app:
            raise Problem(f"An App gets a token for one repository at a time. List them with `gh repo list {owner}`.")
        listed = await self._api.all(f"orgs/{quote(owner, safe='')}/repos")
        in_use = [repo for repo in listed if not repo["archived"]]
        return [ListedRepository(repo["html_url"], repo["description"] or "") for repo in in_use]

    def _expected_proof(self, secret: str, body: bytes) -> str:
        return f"sha256={super()._expected_proof(secret, body)}"
