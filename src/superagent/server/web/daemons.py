"""The socket that daemons dial."""

import asyncio
import contextlib

import sqlalchemy as sa
from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from superagent.domain.tokens import digest
from superagent.execution.dispatch import Link
from superagent.machine import wire
from superagent.machine.protocol import Denied, Traits
from superagent.server.web.access import Running, bearer
from superagent.store.tables import Machine
from superagent.store.transaction import Reader
from superagent.util.concurrency import first_of

router = APIRouter()
_HELLO_SECONDS = 10


@router.websocket(wire.PATH)
async def connect(socket: WebSocket, runtime: Running) -> None:
    async def send(text: str) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # `listen` notices too, and ends the Link.
            await socket.send_text(text)

    async def listen(machine: wire.RemoteMachine) -> None:
        while True:
            machine.receive(await socket.receive_text())

    store = runtime.store
    token_hash = digest(bearer(socket))
    await socket.accept()  # It is accepted first, because a refused handshake could not carry the reason.
    with contextlib.suppress(WebSocketDisconnect, TimeoutError):
        try:
            await store.read(_admit, token_hash, None)
            async with asyncio.timeout(_HELLO_SECONDS):
                traits = wire.read_hello(await socket.receive_text())
            name = await store.read(_admit, token_hash, traits)
            await send(name)
            machine = wire.RemoteMachine(traits, send)
            await first_of(Link(store, runtime.runners, name, machine, token_hash).run(), listen(machine))
            await store.read(_admit, token_hash, traits)
        except Denied as denial:
            await socket.close(wire.REFUSED, str(denial))
        except sa.exc.OperationalError:
            await socket.close(status.WS_1013_TRY_AGAIN_LATER, "The database is away.")


def _admit(tx: Reader, token_hash: str, traits: Traits | None) -> str:
    machine = tx.first(Machine, token_hash=token_hash)
    if not machine:
        raise Denied("The Machine's token is wrong or revoked. Get a new one with `superagent machines add`.")
    if traits and machine.link and machine.traits and machine.traits.identity != traits.identity:
        raise Denied("Another daemon is connected with this token. Give each Machine its own.")
    return machine.name
