"""The Machine protocol as JSON messages: the daemon says hello, then answers the server's calls in any order."""

import asyncio
import itertools
import json
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from superagent.machine.protocol import VERSION, Command, Denied, Ending, Executor, Progress, Service, Traits

PATH = "/api/machines/connect"
MAX_MESSAGE_BYTES = 16_000_000
REFUSED = 4000
"""The close code for a daemon that need not try again. The reason says why."""


def hello(traits: Traits) -> str:
    return json.dumps({"version": VERSION, "traits": asdict(traits)})


def read_hello(text: str) -> Traits:
    try:
        message = json.loads(text)
        version = message["version"]
        if version == VERSION:
            return Traits(**message["traits"])
    except (ValueError, KeyError, TypeError):
        version = "unknown"
    raise Denied(f"The daemon speaks protocol {str(version)[:10]} and the server {VERSION}. Upgrade the older one.")


async def answer(machine: Executor, text: str) -> str:
    call = json.loads(text)
    try:
        return json.dumps({"id": call["id"], "result": await _perform(machine, call["method"], call["params"])})
    except (Denied, OSError) as error:
        return json.dumps({"id": call["id"], "denied": str(error)})


async def _perform(machine: Executor, method: str, params: list[Any]) -> Any:
    match method, params:
        case "start", [command]:
            await machine.start(
                Command(**command | {"services": [Service(**service) for service in command["services"]]})
            )
        case "watch", [id, offset, seconds]:
            progress = await machine.watch(id, offset, seconds)
            return progress and asdict(progress) | {"output": b64encode(progress.output).decode()}
        case "stop", [job]:
            await machine.stop(job)
        case "close", [sandbox]:
            await machine.close(sandbox)
        case "remove", [workspace]:
            await machine.remove(workspace)
        case "put", [area, name, offset, data]:
            await machine.put(area, name, offset, b64decode(data))
        case "get", [area, name, offset]:
            return b64encode(await machine.get(area, name, offset)).decode()
    return None


class RemoteMachine:
    """A call that loses its connection never returns. Whoever holds the connection cancels it, and resumes it later."""

    def __init__(self, traits: Traits, send: Callable[[str], Awaitable[None]]) -> None:
        self.traits = traits
        self._send = send
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}

    def receive(self, text: str) -> None:
        message = json.loads(text)
        waiting = self._waiting.get(message["id"])
        if waiting and not waiting.done():
            waiting.set_result(message)

    async def start(self, command: Command) -> None:
        await self._call("start", asdict(command))

    async def watch(self, id: str, offset: int, seconds: float) -> Progress | None:
        result = await self._call("watch", id, offset, seconds)
        if not result:
            return None
        ending = result["ending"] and Ending(result["ending"])
        return Progress(**result | {"output": b64decode(result["output"]), "ending": ending})

    async def stop(self, job: str) -> None:
        await self._call("stop", job)

    async def close(self, sandbox: str) -> None:
        await self._call("close", sandbox)

    async def remove(self, workspace: str) -> None:
        await self._call("remove", workspace)

    async def put(self, area: str, name: str, offset: int, data: bytes) -> None:
        await self._call("put", area, name, offset, b64encode(data).decode())

    async def get(self, area: str, name: str, offset: int) -> bytes:
        return b64decode(await self._call("get", area, name, offset))

    async def _call(self, method: str, *params: object) -> Any:
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            await self._send(json.dumps({"id": number, "method": method, "params": params}))
            message = await self._waiting[number]
        finally:
            del self._waiting[number]
        if "denied" in message:
            raise Denied(message["denied"])
        return message["result"]
