"""Makes requests to Gitea."""

from typing import ClassVar

from superagent.config.sources.forges import GiteaSettings
from superagent.connectors.forges.api import Api, Query, Reply
from superagent.connectors.forges.parser import Json
from superagent.util.clock import Clock
from superagent.util.credentials import secret

_PURPOSE = "an access token of the agent's Gitea account"


class GiteaApi(Api):
    title = "Gitea"
    full_page: ClassVar[Query] = {"limit": 50}

    def __init__(self, settings: GiteaSettings, clock: Clock) -> None:
        super().__init__(f"{settings.web_url}/api/v1", clock)
        self.settings = settings
        self._login = ""

    @property
    def credentials_remedy(self) -> str:
        return f"Set {self.settings.variable('TOKEN')} to {_PURPOSE}."

    def token(self) -> str:
        return secret(self.settings.variable("TOKEN"), _PURPOSE)

    async def login(self) -> str:
        self._login = self._login or (await self.get("user"))["login"]
        return self._login

    async def profile(self, login: str) -> Json:
        """Returns an account as a visitor sees it, if visitors may. Only they are shown its no-reply address."""
        reply = await self._exchange("GET", f"users/{login}", {}, None, {"Authorization": ""})
        profile: Json = reply.json() if reply.status == 200 else await self.get(f"users/{login}")
        return profile

    async def _authorization(self, path: str) -> str:
        return f"token {self.token()}"

    def _next_page(self, reply: Reply, query: Query, read: int) -> Query | None:
        # Several listings give a total and no link.
        if read < int(reply.headers.get("x-total-count", 0)):
            return query | {"page": int(query.get("page", 1)) + 1}
        return super()._next_page(reply, query, read)
