"""Makes the HTTP clients, for our own requests and for the SDKs that make theirs through one."""

import ssl
from importlib import import_module
from types import ModuleType
from typing import Any

import httpx2

from superagent.network.policy import Misconfigured, proxy_for, tls

TIMEOUT_SECONDS = 30
FAILURES = (OSError, httpx2.RequestError, httpx2.InvalidURL)
"""A request that gets no answer raises one of these."""


def client(idle_seconds: float = 5, **options: Any) -> httpx2.AsyncClient:
    """Returns a client that follows the policy for each request, redirects included. Making one does no I/O."""
    options.setdefault("timeout", TIMEOUT_SECONDS)
    return httpx2.AsyncClient(transport=_ByPolicy(httpx2, idle_seconds), trust_env=False, **options)


def older_client(**options: Any) -> Any:
    """Returns such a client of `httpx`, for an SDK that takes no other and has brought that package along."""
    httpx = import_module("httpx")
    return httpx.AsyncClient(transport=_ByPolicy(httpx), trust_env=False, **options)


def route(url: str) -> dict[str, Any]:
    """Returns the arguments that make a client or transport of httpx follow the policy for the host of one URL."""
    return _route(httpx2, proxy_for(url), tls())


def _route(httpx: ModuleType, proxy: str | None, context: ssl.SSLContext) -> dict[str, Any]:
    through = httpx.Proxy(proxy, ssl_context=context if proxy.startswith("https:") else None) if proxy else None
    return {"proxy": through, "verify": context, "trust_env": False}


class _ByPolicy(httpx2.AsyncBaseTransport):
    def __init__(self, httpx: ModuleType, idle_seconds: float = 5) -> None:
        self._httpx = httpx
        self._limits = httpx.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=idle_seconds)
        self._pools: dict[tuple[str | None, ssl.SSLContext], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        httpx = self._httpx
        try:
            way = (proxy_for(str(request.url)), tls())
        except Misconfigured as error:  # An SDK takes only httpx's own errors for a failed connection.
            raise httpx.ConnectError(str(error), request=request) from error
        if way not in self._pools:
            self._pools[way] = httpx.AsyncHTTPTransport(limits=self._limits, **_route(httpx, *way))
        return await self._pools[way].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
