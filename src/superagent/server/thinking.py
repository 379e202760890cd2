"""Loads the Roles and the models' clients after the service has begun to answer, since that is half of its start."""

import asyncio
import importlib
from collections.abc import Sequence
from contextlib import AsyncExitStack

from superagent.agents.worker.mcp_tools import McpServers
from superagent.loop.role import Role
from superagent.store.database import Store
from superagent.store.engine import Handler


class Thinking:
    def __init__(self, store: Store, mcp: McpServers, replacements: Sequence[Role]) -> None:
        self._store = store
        self._mcp = mcp
        self._replacements = replacements
        self._loaded = asyncio.Event()
        self._turn: Handler
        self._stack = AsyncExitStack()

    async def turn(self, key: str) -> None:
        """Runs `Loop.turn`. Triggers that arrive before `load` has ended are stored, and their turns wait here."""
        await self._loaded.wait()
        await self._turn(key)

    async def load(self) -> None:
        await asyncio.to_thread(importlib.import_module, "superagent.server.roles")
        from superagent.server import roles

        loop = await self._stack.enter_async_context(roles.loop(self._store, self._mcp, self._replacements))
        self._turn = loop.turn
        self._loaded.set()

    async def aclose(self) -> None:
        await self._stack.aclose()
