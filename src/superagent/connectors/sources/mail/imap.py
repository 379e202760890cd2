"""Reads one IMAP folder without changing it. The IMAP client blocks, so it runs in a thread of its own."""

import asyncio
import contextlib
import imaplib
import selectors
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Self

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from superagent import network
from superagent.config.sources.mail import MailSettings
from superagent.connectors.sources.mail.endpoint import TIMEOUT_SECONDS, Endpoint, Security
from superagent.connectors.sources.mail.login import Credential, Login
from superagent.util.errors import Problem

BEGINNING_BYTES = 1_000_000


@dataclass(frozen=True)
class Fetched:
    arrived: datetime
    whole: bool
    data: bytes = field(repr=False)


class _Connection(imaplib.IMAP4):
    def __init__(self, host: str, connected: socket.socket) -> None:
        self._connected = connected
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._connected


class _Client(IMAPClient):  # type: ignore[misc]
    """An IMAP client on a socket that is given to it, which the library has no parameter for."""

    def __init__(self, server: Endpoint) -> None:
        tls = network.tls("mail")
        self._connected = server.connect()
        try:
            if server.security is Security.TLS:
                self._connected = tls.wrap_socket(self._connected, server_hostname=server.host)
            super().__init__(server.host, ssl=server.security is Security.TLS, timeout=TIMEOUT_SECONDS)
            if server.security is Security.STARTTLS:
                self.starttls(tls)
        except BaseException:
            self._connected.close()
            raise

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return _Connection(self.host, self._connected)


class Folder:
    validity: int
    """The folder's UIDVALIDITY. When it changes, the UIDs that were read before no longer name the same mails."""
    can_idle: bool
    renew_at: float
    """When to open the folder anew, because Microsoft 365 and Gmail end a session whose access token has expired."""

    def __init__(self, settings: MailSettings, login: Login) -> None:
        self._settings = settings
        self._server = Endpoint.of(settings.imap_url)
        self._login = login
        self._thread = ThreadPoolExecutor(1, "imap")
        self._client: Any = None

    async def __aenter__(self) -> Self:
        try:
            credential = await self._login.credential()
            self.renew_at = credential.renew_at
            await self._run(self._connect)
            await self._run(lambda: self._open(credential))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._client:
            with contextlib.suppress(OSError):
                self._client.socket().shutdown(socket.SHUT_RDWR)  # This wakes the thread from IDLE.
        self._thread.submit(self._close)
        self._thread.shutdown(wait=False)

    async def uids(self, *, after: int = 0, since: date | None = None) -> list[int]:
        criteria = ["UID", f"{after + 1}:*", *(["SINCE", since] if since else [])]
        await self._run(self._client.noop)  # Some servers show new mail only after another command.
        # The range `n:*` holds the last mail even when its UID is below n.
        return sorted(uid for uid in await self._run(lambda: self._client.search(criteria)) if uid > after)

    async def fetch(self, uid: int, max_bytes: int = BEGINNING_BYTES) -> Fetched | None:
        """Returns the mail, only its beginning if it is over `max_bytes`, or None if it has been deleted."""
        facts = await self._items(uid, "RFC822.SIZE", "INTERNALDATE")
        if b"RFC822.SIZE" not in facts:
            return None
        whole = facts[b"RFC822.SIZE"] <= max_bytes
        parts = await self._items(uid, "BODY.PEEK[]" if whole else f"BODY.PEEK[]<0.{BEGINNING_BYTES}>")
        data = parts.get(b"BODY[]" if whole else b"BODY[]<0>")
        return Fetched(facts[b"INTERNALDATE"], whole, data) if data else None

    async def idle(self, seconds: float) -> None:
        """Waits until the server reports a change, but no longer than `seconds`."""
        await self._run(self._client.idle)
        # The client's own `idle_check` fails on a line that arrives in two packets.
        await self._run(lambda: self._await_input(seconds))
        await self._run(self._client.idle_done)

    async def _items(self, uid: int, *names: str) -> dict[bytes, Any]:
        return dict((await self._run(lambda: self._client.fetch([uid], names))).get(uid, {}))

    async def _run(self, call: Callable[[], Any]) -> Any:
        with self._server.reaching(IMAPClientError):
            return await asyncio.wrap_future(self._thread.submit(call))

    def _connect(self) -> None:
        self._client = _Client(self._server)

    def _open(self, credential: Credential) -> None:
        settings = self._settings
        try:
            if credential.is_token:
                # A server that refuses the token sends a challenge, and gives its reason after an empty answer.
                bearer = f"user={credential.username}\1auth=Bearer {credential.secret}\1\1"
                answers = iter([bearer])
                self._client.sasl_login("XOAUTH2", lambda challenge: next(answers, ""))
            else:
                self._client.login(credential.username, credential.secret)
        except IMAPClientError as error:
            raise self._login.refused(settings.imap_url, str(error)) from None
        try:
            self.validity = self._client.select_folder(settings.folder, readonly=True)[b"UIDVALIDITY"]
        except IMAPClientError as error:
            # Microsoft 365 accepts the token of an app that may not read the mailbox, and refuses only here.
            remedy = "Check folder, and that the OAuth app may read this mailbox" if settings.oauth else "Check folder"
            raise Problem(f"Cannot open the mail folder {settings.folder} ({error}). {remedy}.") from None
        self._client.normalise_times = False
        self.can_idle = self._client.has_capability("IDLE")

    def _await_input(self, seconds: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._client.socket(), selectors.EVENT_READ)
            selector.select(seconds)

    def _close(self) -> None:
        if self._client:
            with contextlib.suppress(OSError):
                self._client.shutdown()
