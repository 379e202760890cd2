from collections.abc import Sequence
from urllib.parse import quote

from superagent.config.sources.forges import GitLabSettings
from superagent.connectors.forges.base import ListedRepository
from superagent.connectors.forges.gitlab.api import GitLabApi
from superagent.connectors.forges.gitlab.repository import GitLabRepository
from superagent.connectors.forges.hosted import HostedSource
from superagent.connectors.forges.parser import Json
from superagent.util.clock import Clock


class GitLabSource(HostedSource):
    event_header = "x-gitlab-event"
    proof_header = "x-gitlab-token"

    def __init__(self, settings: GitLabSettings, clock: Clock, repositories: Sequence[str]) -> None:
        api = GitLabApi(settings, clock)
        super().__init__(settings, api, [GitLabRepository(api, name, settings) for name in repositories])

    async def repositories_of(self, owner: str) -> list[ListedRepository]:
        path = f"groups/{quote(owner, safe='')}/projects"
        listed = await self._api.all(path, include_subgroups="true", with_shared="false", archived="false")
        return [ListedRepository(project["web_url"], project["description"] or "") for project in listed]

    def _expected_proof(self, secret: str, body: bytes) -> str:
        """Returns the secret itself, which GitLab sends in place of a signature."""
        return secret

    def _repository_named_in(self, payload: Json) -> str:
        return str((payload.get("project") or {}).get("path_with_namespace", ""))
