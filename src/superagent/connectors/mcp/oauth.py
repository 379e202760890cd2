"""Signs in to an MCP server by OAuth. The SDK does the protocol, and this keeps its tokens."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata, OAuthToken
from pydantic import AnyUrl, BaseModel

from superagent.config.settings import McpServer
from superagent.util.credentials import keep_secret, save_secret, secret
from superagent.util.errors import Problem

REDIRECT_URL = "http://localhost:8788/callback"
"""Nothing listens there. The person copies the address from the browser, which so may be on another machine."""

Consent = Callable[[str], Awaitable[str]]
"""Has a person open a URL, and returns the address at which the browser ends."""


def provider(server: McpServer, state_dir: Path, consent: Consent | None) -> OAuthClientProvider:
    """Returns what answers a server's demand to sign in. With `consent`, it starts afresh."""
    storage = _Storage(server, state_dir / "secrets" / f"mcp.{server.name}.json", afresh=bool(consent))
    if server.client_secret_env and not (consent or storage.file.exists()):
        storage.file_is_used = False
        client_secret = _client_secret(server)
        return ClientCredentialsOAuthProvider(
            server.url, storage, server.client_id, client_secret, scope=server.scope or None, issuer=server.issuer
        )

    endings = []

    async def open_in_browser(url: str) -> None:
        if not consent:
            raise Problem(f"It asks for a sign-in. Run `superagent mcp-login {server.name}`, or set its token_env.")
        endings.append(await consent(url))

    async def read_code() -> AuthorizationCodeResult:
        answer = dict(parse_qsl(urlsplit(endings.pop().strip()).query))
        if "code" not in answer:
            cause = answer.get("error_description") or answer.get("error") or "that address has no code"
            raise Problem(f"The sign-in failed ({cause}). Try again, and paste the whole address.")
        return AuthorizationCodeResult(code=answer["code"], state=answer.get("state"), iss=answer.get("iss"))

    metadata = OAuthClientMetadata(
        client_name="superagent", redirect_uris=[AnyUrl(REDIRECT_URL)], scope=server.scope or None
    )
    return OAuthClientProvider(server.url, metadata, storage, open_in_browser, read_code)


def _client_secret(server: McpServer) -> str:
    return secret(server.client_secret_env, f"the OAuth client secret for the MCP server {server.name}")


class _Saved(BaseModel):
    url: str
    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None


class _Storage:
    """The SDK's `TokenStorage`, in a file that only the service's user can read."""

    def __init__(self, server: McpServer, file: Path, afresh: bool) -> None:
        self.file = file
        self.file_is_used = True
        self._server = server
        self._saved = _Saved(url=server.url)
        if file.exists() and not afresh:
            saved = _Saved.model_validate_json(file.read_text())
            if saved.url == server.url:  # A token is never shown to another server of the same name.
                self._saved = saved

    async def get_tokens(self) -> OAuthToken | None:
        return _masked(self._saved.tokens)

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._saved.tokens = _masked(tokens)
        if self.file_is_used:
            save_secret(self.file, self._saved.model_dump_json())

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        server = self._server
        if not server.client_id:
            return self._saved.client
        return OAuthClientInformationFull(
            client_id=server.client_id,
            issuer=server.issuer or None,
            client_secret=_client_secret(server) if server.client_secret_env else None,
            token_endpoint_auth_method="client_secret_post" if server.client_secret_env else "none",
            redirect_uris=[AnyUrl(REDIRECT_URL)],
        )

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._saved.client = client_info


def _masked(tokens: OAuthToken | None) -> OAuthToken | None:
    if tokens:
        keep_secret(tokens.access_token)
        keep_secret(tokens.refresh_token or "")
    return tokens
