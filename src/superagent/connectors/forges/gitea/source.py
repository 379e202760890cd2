from collections.abc import Sequence

from superagent.config.sources.forges import GiteaSettings
from superagent.connectors.forges.base import ListedRepository
from superagent.connectors.forges.gitea.api import GiteaApi
from superagent.connectors.forges.gitea.repository import GiteaRepository
from superagent.connectors.forges.hosted import HostedSource
from superagent.util.clock import Clock


class GiteaSource(HostedSource):
    event_header = "x-gitea-event"
    proof_header = "x-gitea-signature"

    def __init__(self, settings: GiteaSettings, clock: Clock, repositories: Sequence[str]) -> None:
        api = GiteaApi(settings, clock)
        super().__init__(settings, api, [GiteaRepository(api, name, settings) for name in repositories])

    async def repositories_of(self, owner: str) -> list[ListedRepository]:
        # The organisation's own listing would need the scope `read:organization`, which nothing else does.
        found = await self._api.all("repos/search", "data", q=f"{owner}/", archived="false")
        owned = [repo for repo in found if repo["owner"]["login"].lower() == owner.lower()]
        return [ListedRepository(repo["html_url"], repo["description"]) for repo in owned]
