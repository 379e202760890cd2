"""Makes requests to GitLab."""

import re
from typing import Any, ClassVar

from superagent.config.sources.forges import GitLabSettings
from superagent.connectors.forges.api import Api, Query, Reply
from superagent.connectors.forges.markup import ZERO_WIDTH_SPACE
from superagent.connectors.forges.parser import Json
from superagent.connectors.sources.base import RetryLater
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

_PURPOSE = "a personal, group or project access token that has the scope api and has not expired"
_QUICK_ACTION = re.compile(r"^[^\S\n]*(?=/\w+(?:\s|$))", re.MULTILINE)
_UNSEEN_BRANCH = re.compile(r"source.branch.*does not exist", re.IGNORECASE)
_SOON_SECONDS = 5
_BRANCH_LAG_SECONDS = 300
"""A pushed branch can take most of a minute to reach the API. After this long it is taken to be gone."""


class GitLabApi(Api):
    title = "GitLab"
    full_page: ClassVar[Query] = {"per_page": 100}

    def __init__(self, settings: GitLabSettings, clock: Clock) -> None:
        super().__init__(f"{settings.web_url}/api/v4", clock)
        self.settings = settings
        self._login = ""
        self._branch_unseen_since: dict[str, float] = {}

    @property
    def credentials_remedy(self) -> str:
        return f"Set {self.settings.variable('TOKEN')} to {_PURPOSE}."

    def token(self) -> str:
        return secret(self.settings.variable("TOKEN"), _PURPOSE)

    async def login(self) -> str:
        self._login = self._login or (await self.get("user"))["username"]
        return self._login

    async def write(self, method: str, path: str, **body: Any) -> Any:
        """Breaks every line such as `/merge` first, which GitLab would carry out with the agent's rights."""
        texts = {name: without_quick_actions(body[name]) for name in ("body", "description", "note") if name in body}
        return await super().write(method, path, **body | texts)

    async def _authorization(self, path: str) -> str:
        return f"Bearer {self.token()}"

    def _fault(self, request: str, body: Json | None, reply: Reply) -> Problem:
        if reply.status == 409 and "resource lock" in reply.complaint().lower():
            return RetryLater(_SOON_SECONDS, "GitLab is busy with another change to the same item")
        if reply.status == 400 and body and _UNSEEN_BRANCH.search(reply.complaint()):
            since = self._branch_unseen_since.setdefault(f"{request} {body.get('source_branch')}", self.clock.now())
            if self.clock.now() - since < _BRANCH_LAG_SECONDS:
                return RetryLater(_SOON_SECONDS, "GitLab does not see the pushed branch yet")
        return super()._fault(request, body, reply)


def without_quick_actions(text: str) -> str:
    """Changes code blocks too, since versions of GitLab differ in what they take for one."""
    return _QUICK_ACTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text.replace("\r", ""))
