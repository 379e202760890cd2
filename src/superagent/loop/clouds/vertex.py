import os
from types import SimpleNamespace
from typing import Any

import google.auth
import httpx2
from google.auth import credentials, exceptions
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from superagent import network
from superagent.config.models import ModelSettings
from superagent.loop.failures import Fault, ModelFailure
from superagent.network import http
from superagent.util.credentials import describe, keep_secret, optional_secret, secret
from superagent.util.errors import Problem

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_ACCOUNT = "GOOGLE_APPLICATION_CREDENTIALS"
_REMEDY = f"Set {_ACCOUNT} to the key file of a service account."


def provider(settings: ModelSettings, client: httpx2.AsyncClient) -> GoogleCloudProvider:
    url = settings.base_url or None
    if settings.api_key_env:
        key: str | None = secret(settings.api_key_env, "an API key for Vertex AI")
    else:
        key = None if os.environ.get(_ACCOUNT) else optional_secret("GOOGLE_API_KEY")
    if key:
        return GoogleCloudProvider(api_key=key, base_url=url, http_client=client)
    try:
        account, own_project = google.auth.default(scopes=[_SCOPE])
    except exceptions.GoogleAuthError as error:
        raise Problem(f"Cannot sign in to Google Cloud for {settings.name} ({describe(error)}). {_REMEDY}") from None
    project = os.environ.get("GOOGLE_CLOUD_PROJECT") or own_project
    if not project:
        raise Problem(f"{settings.name} has no project. Set GOOGLE_CLOUD_PROJECT.")
    return GoogleCloudProvider(credentials=_Renewed(account), project=project, base_url=url, http_client=client)


class _Renewed(credentials.Credentials):
    """Renews an account's token by the network's policy, where the SDK would use an HTTP client of its own."""

    def __init__(self, account: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._account = account
        self._quota_project_id = account.quota_project_id

    def refresh(self, request: object) -> None:
        try:
            self._account.refresh(_request)
        except exceptions.GoogleAuthError as error:
            if error.retryable or isinstance(error.__cause__ or error, exceptions.TransportError):
                raise ModelFailure(f"Google Cloud gave no token. {error}") from None
            raise ModelFailure(
                f"Google Cloud refused to sign in ({describe(error)}). {_REMEDY}", Fault.ACCOUNT
            ) from None
        self.token = keep_secret(self._account.token)
        self.expiry = self._account.expiry


def _request(url: str, method: str = "GET", body: bytes | None = None, headers: Any = None, **_: Any) -> object:
    """Makes a request for google-auth, in the shape of its `transport.Request`."""
    try:
        response = httpx2.request(method, url, content=body, headers=headers, timeout=30, **http.route(url))
    except http.FAILURES as error:
        raise exceptions.TransportError(network.explain(error, "its token service", url)) from None  # type: ignore[no-untyped-call]
    return SimpleNamespace(status=response.status_code, headers=response.headers, data=response.content)
