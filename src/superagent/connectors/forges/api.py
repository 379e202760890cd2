"""Makes requests to any forge, with paging and conditional reads, and decides which faults pass and which last."""

import base64
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

from superagent.connectors.forges.logs import end_of_log
from superagent.connectors.forges.pacing import LANE, Lane, Pace
from superagent.connectors.forges.parser import MALFORMED, Json
from superagent.connectors.records import Attachment
from superagent.connectors.sources.base import Rejected, RetryLater, Unavailable, Unreachable
from superagent.connectors.sources.client import ServiceClient, is_passing, retry_after
from superagent.connectors.sources.lookups import with_retries
from superagent.util.clock import Clock
from superagent.util.credentials import describe, keep_secret, redact
from superagent.util.errors import Problem

Query = dict[str, str | int]

GONE = (404, 410)
"""A forge answers with one of these statuses for what has been deleted or never existed."""
_CACHED_BYTES = 32_000_000
_USUAL_PAUSE_SECONDS = 60
_RESERVE = 0.2
"""When only this share of a quota is left, it is kept for conversations and for the agent's work."""
_NEXT_PAGE = re.compile(r'<([^>]+)>;\s*rel="next"')
_LIMIT_WORDS = re.compile("rate limit|abuse detection|submitted too quickly", re.IGNORECASE)
_REMEDIES = {
    403: " Check the role of the agent's account and the permissions of its token.",
    404: " Check that it exists, and that the agent's account has been given access to it.",
}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    content: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.content) if self.content else None
        except ValueError:
            remedy = "Check api_url, and that no sign-in page stands in front of the API."
            raise Unreachable(f"The forge's answer is not JSON. {remedy}") from None

    def complaint(self) -> str:
        """Returns the reason that an error's body gives."""
        try:
            body = json.loads(self.content)
            details = [error.get("message") if isinstance(error, dict) else error for error in body.get("errors") or ()]
            reason = body.get("message") or body.get("error_description") or body["error"]
            return redact("; ".join(map(str, filter(None, [reason, *details])))).rstrip(".")[:400]
        except MALFORMED:
            return "no reason given"


def explain(error: Exception) -> str:
    """Returns a line for a person about any error that a forge's connector raised."""
    if isinstance(error, Problem):
        return redact(str(error))
    return f"The forge's answer was not understood ({describe(error)}). Check that api_url names this kind of forge."


def basic_authorization(user: str, token: str) -> str:
    encoded = keep_secret(base64.b64encode(f"{user}:{token}".encode()).decode())
    return keep_secret(f"Basic {encoded}")


def _encoded(body: Json | None) -> dict[str, Any]:
    """Returns the option of httpx that sends a body: as a form if it holds files, and otherwise as JSON."""
    files = {
        field: (file.name, file.data, file.media_type)
        for field, file in (body or {}).items()
        if isinstance(file, Attachment)
    }
    return {"files": files} if files else {"json": body}


class Api(ABC):
    title: ClassVar[str]
    full_page: ClassVar[Query]
    """This query asks for the longest page that the forge gives."""
    limit_for_a_minute: ClassVar[int | None] = None
    """This is set if the limit in the forge's headers is for a longer time."""

    def __init__(self, url: str, clock: Clock) -> None:
        self.clock = clock
        self._client = ServiceClient(self.title, url, "api_url")
        self.server_time = 0.0
        """This is the forge's time at its latest answer. The forge's timestamps are never compared with our clock."""
        self._answered_at = 0.0
        self.pace = Pace(clock)
        self._cache: dict[str, Reply] = {}
        self._cached_bytes = 0

    @abstractmethod
    async def login(self) -> str:
        """Returns the name of the account that the agent acts as."""

    @property
    @abstractmethod
    def credentials_remedy(self) -> str: ...

    @abstractmethod
    async def _authorization(self, path: str) -> str:
        """Returns the `Authorization` header for a request."""

    async def aclose(self) -> None:
        await self._client.aclose()

    def second_at(self, moment: float) -> float:
        """Returns the second on the forge's clock at a moment on ours before its latest answer."""
        return self.server_time - math.floor(self._answered_at - moment)

    async def get(self, path: str, **query: str | int) -> Any:
        return (await self.read(path, query)).json()

    async def all(self, path: str, field: str = "", most: int | None = None, /, **filters: str | int) -> list[Json]:
        """Returns all items of a listing, or the first `most`. If a page is an object, `field` names its list."""
        items: list[Json] = []
        query: Query | None = self.full_page | filters
        while query is not None and (most is None or len(items) < most):
            reply = await self.read(path, query)
            page = (reply.json()[field] if field else reply.json()) or []
            items += page
            query = self._next_page(reply, query, len(items)) if page else None
        return items[:most]

    async def write(self, method: str, path: str, **body: Any) -> Any:
        return (await self._request(method, path, {}, body, {})).json()

    async def upload(self, path: str, field: str, file: Attachment) -> Any:
        """Posts a file as one field of a form."""
        return (await self._request("POST", path, {}, {field: file}, {})).json()

    async def read(self, path: str, query: Query) -> Reply:
        """Makes a GET request, and reuses the last answer if its ETag still holds. On GitHub that costs no quota."""
        key = f"{path} {sorted(query.items())}"
        known = self._cache.get(key)
        reply = await self._request("GET", path, query, None, {"If-None-Match": known.headers["etag"]} if known else {})
        if known and reply.status == 304:
            reply = known
        # A full last page is not cached: it stays the same when a further page appears, and would lack the link to it.
        if "etag" in reply.headers and not self._is_full_last_page(reply, query):
            self._remember(key, reply)
        return reply

    async def job_log(self, path: str) -> str:
        """Returns the end of a log. It may be behind a redirect to another host, where httpx sends no token."""
        headers = {"Authorization": await self._authorization(path)}
        url = f"{self._client.url}/{path}"
        with self._client.reaching():
            async with self._client.http.stream("GET", url, headers=headers, follow_redirects=True) as response:
                if not response.is_success:
                    raise Rejected(response.status_code, f"{self.title} answered {response.status_code} for /{path}")
                return await end_of_log(response.aiter_bytes())

    def _next_page(self, reply: Reply, query: Query, read: int) -> Query | None:
        # Only the link's query is taken, so that the token never follows it to another host.
        link = _NEXT_PAGE.search(reply.headers.get("link", ""))
        return dict(parse_qsl(urlsplit(link[1]).query)) if link else None

    def _is_full_last_page(self, reply: Reply, query: Query) -> bool:
        (size,) = self.full_page
        if size not in query or _NEXT_PAGE.search(reply.headers.get("link", "")):
            return False
        page = reply.json()
        return isinstance(page, list) and len(page) >= int(self.full_page[size])

    def _remember(self, key: str, reply: Reply) -> None:
        if earlier := self._cache.pop(key, None):
            self._cached_bytes -= len(earlier.content)
        self._cache[key] = reply
        self._cached_bytes += len(reply.content)
        while self._cached_bytes > _CACHED_BYTES:
            self._cached_bytes -= len(self._cache.pop(next(iter(self._cache))).content)

    async def _request(self, method: str, path: str, query: Query, body: Json | None, headers: dict[str, str]) -> Reply:
        if not (lane := LANE.get()):
            return await self._attempt(method, path, query, body, headers)

        async def in_turn() -> Reply:
            await self.pace.wait_for_turn(lane)
            return await self._attempt(method, path, query, body, headers)

        return await with_retries(self.clock, in_turn)

    async def _attempt(self, method: str, path: str, query: Query, body: Json | None, headers: dict[str, str]) -> Reply:
        if self.pace.pause_left:
            raise self._limited(self.pace.pause_left)
        self.pace.count_request()
        reply = await self._exchange(method, path, query, body, headers)
        self._answered_at = self.clock.now()
        date = reply.headers.get("date")
        self.server_time = parsedate_to_datetime(date).timestamp() if date else math.floor(self._answered_at)
        self._note_quota(reply.headers)
        if reply.status < 300 or reply.status == 304:
            return reply
        raise self._fault(f"{method} /{path}", body, reply)

    async def _exchange(
        self, method: str, path: str, query: Query, body: Json | None, headers: dict[str, str]
    ) -> Reply:
        if "Authorization" not in headers:
            headers = headers | {"Authorization": await self._authorization(path)}
        response = await self._client.request(
            method, path, params=query, headers=headers, follow_redirects=method == "GET", **_encoded(body)
        )
        # After any other redirect a write would arrive as a read, and seem to have succeeded.
        if response.status_code in (307, 308) and response.next_request:
            with self._client.reaching():
                response = await self._client.http.send(response.next_request)
        return Reply(response.status_code, response.headers, response.content)

    def _note_quota(self, headers: Mapping[str, str]) -> None:
        """Reads what an answer says of the rate limit. GitLab's headers are about a minute, and GitHub's an hour."""
        prefix = "ratelimit-" if "ratelimit-limit" in headers else "x-ratelimit-"
        figures = [headers.get(prefix + name, "") for name in ("limit", "remaining", "reset")]
        if not all(map(str.isdecimal, figures)) or headers.get("x-ratelimit-resource", "core") != "core":
            return
        limit, remaining, reset = map(int, figures)
        self.pace.stated_limit = self.limit_for_a_minute or max(limit, 1)
        if remaining < _RESERVE * limit:
            self.pace.hold_back(Lane.BACKGROUND, min(reset - self.server_time, 3600))

    def _fault(self, request: str, body: Json | None, reply: Reply) -> Problem:
        """Returns the error for an answer that is no success. Only `Rejected` lasts."""
        if pause := self._pause_asked_by(reply):
            if reply.headers.get("x-ratelimit-resource") != "search":  # GitHub counts searches apart from the rest.
                self.pace.pause(pause)
            return self._limited(pause)
        if reply.status == 401:
            return Problem(f"{self.title} refused the credentials ({reply.complaint()}). {self.credentials_remedy}")
        if reply.status == 403 and "html" in reply.headers.get("content-type", ""):
            return self._client.unusable("a web page with status 403")
        text = f"{self.title} answered {reply.status} to {request}: {reply.complaint()}."
        if is_passing(reply.status):
            return Unavailable(f"{text} If that lasts, look at the forge's status or logs.")
        return Rejected(reply.status, text + _REMEDIES.get(reply.status, ""))

    def _pause_asked_by(self, reply: Reply) -> float:
        if reply.status not in (403, 422, 429):
            return 0
        if "retry-after" in reply.headers:
            return max(retry_after(reply.headers, _USUAL_PAUSE_SECONDS), 1)
        if reply.headers.get("x-ratelimit-remaining") == "0" and (reset := reply.headers.get("x-ratelimit-reset")):
            return max(int(reset) - self.server_time, 1)
        return _USUAL_PAUSE_SECONDS if reply.status == 429 or _LIMIT_WORDS.search(reply.complaint()) else 0

    def _limited(self, seconds: float) -> RetryLater:
        return RetryLater(seconds, f"{self.title}'s rate limit holds for another {seconds:.0f} s")
