"""Talking to a running service."""

import os
from pathlib import Path
from typing import Any

import httpx2

from superagent.cli.common import load_settings
from superagent.config import operator
from superagent.network import http
from superagent.network.policy import Misconfigured
from superagent.util.errors import Problem


class NoService(Problem):
    """No service seems to run."""


class Client:
    def __init__(self, config: Path | None, url: str = "") -> None:
        server = load_settings(config).server
        own = server.own_url
        self.url = (url or os.environ.get("SUPERAGENT_URL") or own).rstrip("/")
        self._announced = operator.find_address(server.state_dir) if self.url == own else ""
        self.public_url = server.public_url.rstrip("/") or self.url
        token = operator.find_token(server.state_dir)
        if not token:
            raise NoService(
                f"There is no token in {server.state_dir}. Start `superagent serve`, or set SUPERAGENT_TOKEN."
            )
        self.token = token
        try:
            route: dict[str, Any] = {"trust_env": False} if self.url == own else http.route(self.url)
        except Misconfigured as error:
            raise Problem(str(error)) from None
        self._http = httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=30, **route)

    def call(self, method: str, path: str, **body: Any) -> Any:
        try:
            response = self._request(method, f"{self.url}/api/{path}", body or None)
        except NoService:
            if self._announced in ("", self.url):
                raise
            response = self._request(method, f"{self._announced}/api/{path}", body or None)
        return response.json() if response.content else None

    def download(self, path: str) -> httpx2.Response:
        return self._request("GET", f"{self.url}/api/{path}", None)

    def list(self, path: str, **query: str) -> list[Any]:
        found = []
        address = httpx2.URL(f"{self.url}/api/{path}", params=query)
        while True:
            response = self._request("GET", address, None)
            found += response.json()
            if "next" not in response.links:
                return found
            address = address.copy_with(query=httpx2.URL(response.links["next"]["url"]).query)

    def _request(self, method: str, url: str | httpx2.URL, body: object) -> httpx2.Response:
        try:
            response = self._http.request(method, url, json=body)
        except httpx2.HTTPError as error:
            kind = NoService if isinstance(error, httpx2.ConnectError) else Problem
            raise kind(f"Cannot reach {self.url} ({error}). Start `superagent serve`, or pass --server.") from None
        if response.is_success:
            return response
        ours = response.headers.get("content-type") == "application/json" and "detail" in response.json()
        raise Problem(
            response.json()["detail"] if ours else f"{self.url} answered {response.status_code}. Check --server."
        )
