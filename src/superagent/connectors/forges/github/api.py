"""Makes requests to GitHub, with a token or as an App."""

import asyncio
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import jwt

from superagent.config.sources.forges import GitHubSettings
from superagent.connectors.forges.api import Api, Query, Reply
from superagent.connectors.forges.parser import Json
from superagent.connectors.sources.base import Rejected, Unavailable
from superagent.util.clock import Clock
from superagent.util.credentials import keep_secret, secret
from superagent.util.errors import Problem

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_TOKEN_SECONDS = 45 * 60  # A token lasts an hour, and is renewed early so that no clone or push outlives it.
_APP_ROUTE = re.compile(r"app(/.*)?|repos/[^/]+/[^/]+/installation")
_PASSING_IN_GRAPHQL = re.compile("RATE_LIMIT|SERVICE_UNAVAILABLE|INTERNAL|Something went wrong")


@dataclass(frozen=True)
class Grant:
    """Holds an App's installation token."""

    token: str = field(repr=False)
    permissions: dict[str, str]
    renew_at: float


class GitHubApi(Api):
    title = "GitHub"
    full_page: ClassVar[Query] = {"per_page": 100}
    limit_for_a_minute = 900

    def __init__(self, settings: GitHubSettings, clock: Clock) -> None:
        super().__init__(settings.api_url, clock)
        self._client.http.headers.update(_HEADERS)
        self.settings = settings
        self.is_app = settings.app_id is not None
        self._key_variable = settings.variable("APP_PRIVATE_KEY")
        self._login = ""
        self._grants: dict[tuple[str, bool], Grant] = {}
        self._writing = asyncio.Lock()
        self._next_write = 0.0

    @property
    def credentials_remedy(self) -> str:
        if self.is_app:
            return f"Check app_id, {self._key_variable} and this machine's clock."
        return f"Set {self.settings.variable('TOKEN')} to a token that has not expired."

    async def login(self) -> str:
        if not self._login:
            self._login = f"{(await self.get('app'))['slug']}[bot]" if self.is_app else await self._tokens_login()
        return self._login

    async def _tokens_login(self) -> str:
        try:
            return str((await self.get("user"))["login"])
        except Rejected as error:
            if error.code == 403 and os.environ.get("GITHUB_ACTIONS"):  # A workflow's own token may not ask who it is.
                return "github-actions[bot]"
            raise

    async def token(self, repository: str, with_siblings: bool = False) -> str:
        if self.is_app:
            return (await self.grant(repository, with_siblings)).token
        return secret(self.settings.variable("TOKEN"), "a GitHub token, or set app_id to act as an App")

    async def grant(self, repository: str, with_siblings: bool = False) -> Grant:
        """Returns the App's token for a repository, or for all that the same installation covers."""
        grant = self._grants.get((repository, with_siblings))
        if grant is None or self.clock.now() >= grant.renew_at:
            installation = await self.get(f"repos/{repository}/installation")
            scope = {} if with_siblings else {"repositories": [repository.partition("/")[2]]}
            issued = await self.write("POST", f"app/installations/{installation['id']}/access_tokens", **scope)
            grant = Grant(keep_secret(issued["token"]), issued["permissions"], self.clock.now() + _TOKEN_SECONDS)
            self._grants[repository, with_siblings] = grant
        return grant

    def drop_grants(self, repository: str) -> None:
        self._grants = {key: grant for key, grant in self._grants.items() if key[0] != repository}

    async def get_for(self, repository: str, path: str, **query: str | int) -> Any:
        """Reads a path that names no repository, for which an App still needs the token of one."""
        headers = {"Authorization": f"Bearer {await self.token(repository)}"}
        return (await self._request("GET", path, query, None, headers)).json()

    async def mutate(self, repository: str, mutation: str, **variables: str) -> None:
        """Runs a GraphQL mutation, for the few changes that the REST API cannot make."""
        path = "../graphql" if self.settings.api_url.endswith("/v3") else "graphql"
        headers = {"Authorization": f"Bearer {await self.token(repository)}"}
        reply = await self._request("POST", path, {}, {"query": mutation, "variables": variables}, headers)
        if errors := reply.json().get("errors"):  # GraphQL answers 200 to a rate limit and to its own faults too.
            text = f"GitHub refused a GraphQL request: {errors[0]['message']}"
            raise Unavailable(text) if _PASSING_IN_GRAPHQL.search(str(errors[0])) else Rejected(422, text)

    async def _authorization(self, path: str) -> str:
        is_for_app = self.is_app and _APP_ROUTE.fullmatch(path)
        return f"Bearer {self._app_token() if is_for_app else await self.token(_repository_in(path))}"

    async def _exchange(
        self, method: str, path: str, query: Query, body: Json | None, headers: dict[str, str]
    ) -> Reply:
        if _APP_ROUTE.fullmatch(path):
            return await super()._exchange(method, path, query, body, headers)
        if method != "GET":
            await self._space_writes()
        reply = await super()._exchange(method, path, query, body, headers)
        if reply.status == 401 and self.is_app:
            self.drop_grants(_repository_in(path))
            return await super()._exchange(method, path, query, body, headers)
        return reply

    async def _space_writes(self) -> None:
        async with self._writing:
            await self.clock.sleep(max(self._next_write - self.clock.now(), 0))
            self._next_write = self.clock.now() + self.settings.write_gap_seconds

    def _app_token(self) -> str:
        """Signs a token by which the App names itself. GitHub asks for a start a minute ago, as clocks differ."""
        start = int(time.time()) - 60
        try:
            claims = {"iss": str(self.settings.app_id), "iat": start, "exp": start + 600}
            return jwt.encode(claims, self._private_key(), "RS256")
        except (OSError, ValueError, jwt.PyJWTError):
            raise Problem(
                f"{self._key_variable} is neither a PEM key nor a readable file of one. Set it to one."
            ) from None

    def _private_key(self) -> str:
        key = secret(self._key_variable, "the App's private key, or the path of its .pem file")
        is_key = "PRIVATE KEY-----" in key
        return keep_secret(key.replace("\\n", "\n") if is_key else Path(key).expanduser().read_text())


def _repository_in(path: str) -> str:
    return "/".join(path.split("/")[1:3])
