"""Makes HTTP requests to an outside service, and sorts the faults that mean the same at every service."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from superagent import network
from superagent.connectors.sources.base import Unavailable, Unreachable
from superagent.network import http
from superagent.network.policy import place_of

_SOURCES_URL = "the Source's URL"
_PASSING_STATUSES = (407, 408, 425)
_IDLE_SECONDS = 1  # A request on a connection that has silently died would leave open whether it arrived.


class ServiceClient:
    """Talks to one service. `setting` names where its URL is set, for the remedy of a fault."""

    def __init__(self, service: str, url: str, setting: str = _SOURCES_URL) -> None:
        self.url = url.rstrip("/")
        self.http = http.client(idle_seconds=_IDLE_SECONDS, headers={"User-Agent": "superagent"})
        self._service = service
        self._setting = setting

    async def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """Makes one request with the options of httpx, and returns the answer whatever its status."""
        with self.reaching():
            return await self.http.request(method, f"{self.url}/{path.lstrip('/')}", **options)

    def json_of(self, response: httpx2.Response) -> Any:
        """Returns the service's own answer. Raises `Unavailable` if it failed, or something else answered for it."""
        if not is_passing(response.status_code):
            with suppress(ValueError):
                return response.json()
        raise self.unusable(f"status {response.status_code}")

    def unusable(self, what: object) -> Unavailable:
        return Unavailable(
            f"No usable answer came from {self._service} at {place_of(self.url)} ({what}). "
            f"Wait if it has an outage, or else check {self._setting}, and any proxy or sign-in page before it."
        )

    def reaching(self) -> AbstractContextManager[None]:
        return reaching(self._service, self.url, setting=self._setting)

    async def aclose(self) -> None:
        await self.http.aclose()


@contextmanager
def reaching(service: str, url: str, *library_errors: type[Exception], setting: str = _SOURCES_URL) -> Iterator[None]:
    """Turns a failed connection into `Unreachable`, with its cause and a remedy."""
    failures: tuple[type[Exception], ...] = (*http.FAILURES, *library_errors)
    try:
        yield
    except failures as error:
        raise Unreachable(network.explain(error, service, url, setting)) from error


def is_passing(status: int) -> bool:
    """Tells whether a status says that the service, or a proxy before it, could not deal with the request just now."""
    return status >= 500 or status in _PASSING_STATUSES


def retry_after(headers: Mapping[str, str], default: float) -> float:
    """Returns the seconds that `Retry-After` asks for, as a number or as a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value) if value.isdecimal() else max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return default
