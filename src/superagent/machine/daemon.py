"""The daemon: dials out to the server and runs its commands, within what its owner's flags allow."""

import asyncio
import contextlib
import fcntl
import ipaddress
import itertools
import json
import logging
import time
from collections.abc import Sequence
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from superagent import network
from superagent.machine import wire
from superagent.machine.grants import Grants
from superagent.machine.local import LocalMachine
from superagent.machine.protocol import Command, Denied
from superagent.machine.sandbox import Sandbox, find_sandbox

log = logging.getLogger(__name__)
_PING_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 10
_KEEP_DAYS = 7
_LOG_BYTES = 10_000_000
_OLD_LOGS = 4


async def run(servers: Sequence[str], token: str, state_dir: Path, grants: Grants, confined: bool = True) -> None:
    """Serves until it is cancelled. Raises `Denied` if trying again would be of no use."""
    urls = [socket_url(server) for server in servers]
    sandbox = find_sandbox("pass --no-sandbox to run them unconfined") if confined else Sandbox()
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    record = RotatingFileHandler(
        state_dir / "commands.log",
        maxBytes=_LOG_BYTES,
        backupCount=_OLD_LOGS,
        encoding="utf-8",
        errors="backslashreplace",
    )
    with contextlib.closing(record), (state_dir / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Denied(f"Another daemon is using {state_dir}. Stop it, or give another --state-dir.") from None
        machine = LocalMachine(state_dir / "machine", sandbox, grants, (state_dir,), partial(_write_down, record))
        sweeping = asyncio.create_task(machine.sweep_daily(_KEEP_DAYS))
        try:
            await _keep_dialling(urls, token, machine)
        finally:
            sweeping.cancel()
            await machine.aclose()


def socket_url(server: str) -> str:
    parts = urlsplit(server)
    scheme = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}.get(parts.scheme)
    if not scheme or not parts.hostname:
        raise Denied(f"{server} is not a URL. Write --server as https://host.")
    if scheme == "ws" and not _is_loopback(parts.hostname):
        raise Denied(f"{server} would carry your code and token in the clear. Use https://, or a tunnel to localhost.")
    return f"{scheme}://{parts.netloc}{parts.path.rstrip('/')}{wire.PATH}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _keep_dialling(urls: list[str], token: str, machine: LocalMachine) -> None:
    failures = 0
    for url in itertools.cycle(urls):
        began = time.monotonic()
        is_secure = url.startswith("wss:")
        try:
            async with connect(
                url,
                additional_headers={"Authorization": f"Bearer {token}"},
                max_size=wire.MAX_MESSAGE_BYTES,
                open_timeout=_PING_SECONDS,
                ping_interval=_PING_SECONDS,
                ping_timeout=2 * _PING_SECONDS,
                close_timeout=1,
                proxy=network.proxy_for(url) if is_secure else None,
                ssl=network.tls() if is_secure else None,
            ) as socket:
                await _serve(socket, machine)
        except (OSError, WebSocketException) as error:
            if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == wire.REFUSED:
                raise Denied(error.rcvd.reason) from None
            failures = 1 if time.monotonic() - began > 2 * _LONGEST_PAUSE_SECONDS else failures + 1
            if failures <= len(urls):
                cause = network.explain(error, "the server", url, "--server")
                log.warning("%s Jobs go on, and it is tried again.", cause)
        await asyncio.sleep(min(_LONGEST_PAUSE_SECONDS, 0.2 * failures / len(urls)))


async def _serve(socket: ClientConnection, machine: LocalMachine) -> None:
    async def respond(text: str) -> None:
        with contextlib.suppress(ConnectionClosed):
            await socket.send(await wire.answer(machine, text))

    with contextlib.suppress(ConnectionClosed):  # The `recv` below raises again, with the reason.
        await socket.send(wire.hello(machine.traits))
    log.info("Connected as %s, with the sandbox %s.", await socket.recv(), machine.traits.sandbox)
    calls: set[asyncio.Task[None]] = set()
    while True:
        call = asyncio.create_task(respond(str(await socket.recv())))
        calls.add(call)
        call.add_done_callback(calls.discard)


def _write_down(record: logging.Handler, command: Command) -> None:
    line = {"time": time.strftime("%FT%T%z"), "id": command.id, "area": command.area, "script": command.script}
    text = json.dumps({**line, "file": command.env.get("FILE")}, ensure_ascii=False)
    record.handle(logging.makeLogRecord({"msg": text}))
