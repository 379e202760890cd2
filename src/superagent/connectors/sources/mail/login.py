"""Supplies what the mail servers are logged in to with: a password, or an OAuth access token that is kept fresh."""

import asyncio
import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from superagent.config.sources.mail import Grant, MailSettings, OAuth
from superagent.connectors.sources.client import reaching
from superagent.network import http
from superagent.util.clock import Clock
from superagent.util.credentials import keep_secret, save_secret, secret
from superagent.util.errors import Problem

_USUAL_LIFETIME_SECONDS = 3600
_USED_SHARE_OF_LIFETIME = 0.9


@dataclass(frozen=True)
class Credential:
    username: str
    secret: str = field(repr=False)
    is_token: bool = False
    renew_at: float = math.inf
    """When to stop using it, which is shortly before it expires."""


class Login:
    def __init__(self, settings: MailSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._username = settings.username or settings.address
        self._token: Credential | None = None
        self._renewing = asyncio.Lock()
        self.folder: Path | None = None
        """Holds the refresh token that the provider has issued in place of the configured one."""

    async def credential(self) -> Credential:
        settings = self._settings
        if not settings.oauth:
            return Credential(self._username, secret(settings.password_variable, f"the password of {settings.address}"))
        async with self._renewing:
            if not self._token or self._clock.now() >= self._token.renew_at:
                self._token = await self._new_token(settings.oauth)
            return self._token

    def refused(self, server: object, answer: str) -> Problem:
        """Forgets the token, which may have been revoked, and returns the Problem to report."""
        self._token = None
        if self._settings.oauth:
            remedy = "Check username, that the OAuth app may use this mailbox, and that IMAP and SMTP are on for it"
        else:
            remedy = (
                f"Check username and {self._settings.password_variable}. "
                "Gmail needs an app password or the table oauth, and Microsoft 365 the latter"
            )
        return Problem(f"{server} refused the login of {self._username} ({answer}). {remedy}.")

    async def _new_token(self, oauth: OAuth) -> Credential:
        form = {
            "grant_type": oauth.grant.value,
            "client_id": oauth.client_id,
            "client_secret": secret(
                self._settings.client_secret_variable, "the client secret of the mailbox's OAuth app"
            ),
        }
        if oauth.scope:
            form["scope"] = oauth.scope
        if oauth.grant is Grant.REFRESH_TOKEN:
            file = self._token_file()
            form["refresh_token"] = (
                keep_secret(file.read_text()) if file.exists() else _configured_token(self._settings)
            )

        asked_at = self._clock.now()
        answer = await _request_token(self._settings, oauth, form)
        if oauth.grant is Grant.REFRESH_TOKEN and answer.get("refresh_token"):
            save_secret(self._token_file(), keep_secret(answer["refresh_token"]))
        renew_at = asked_at + float(answer.get("expires_in") or _USUAL_LIFETIME_SECONDS) * _USED_SHARE_OF_LIFETIME
        return Credential(self._username, keep_secret(answer["access_token"]), is_token=True, renew_at=renew_at)

    def _token_file(self) -> Path:
        """Names the file after the configured token, so that a new one in the variable takes effect."""
        assert self.folder
        return self.folder / hashlib.sha256(_configured_token(self._settings).encode()).hexdigest()[:16]


def _configured_token(settings: MailSettings) -> str:
    return secret(
        settings.refresh_token_variable, "the mailbox's OAuth refresh token; docs/sources/mail.md says how to get one"
    )


async def _request_token(settings: MailSettings, oauth: OAuth, form: dict[str, str]) -> dict[str, Any]:
    url = str(oauth.token_url)
    with reaching("the token service", url, setting="oauth.token_url"):
        async with http.client() as client:
            response = await client.post(url, data=form)
    try:
        answer = dict(response.json())
    except (ValueError, TypeError):
        answer = {}
    if answer.get("access_token"):
        return answer

    match answer.get("error"):
        case "invalid_grant" if oauth.grant is Grant.REFRESH_TOKEN:
            remedy = f"The refresh token has expired or was revoked: put a new one in {settings.refresh_token_variable}"
        case "invalid_client" | "unauthorized_client":
            remedy = f"Check oauth.client_id, and that the secret in {settings.client_secret_variable} has not expired"
        case _:
            remedy = "If this lasts, check token_url, grant and scope in the table oauth"
    said = str(answer.get("error_description") or answer.get("error") or f"HTTP {response.status_code}")
    raise Problem(f"{oauth.token_url.host} gave no access token ({said[:250]}). {remedy}.")
