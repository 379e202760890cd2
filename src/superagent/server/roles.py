"""Puts the loop together with its Roles and models. `thinking.py` imports this late, because that is slow."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from superagent.agents.reviewer.role import Reviewer
from superagent.agents.router.role import Router
from superagent.agents.screen.role import Screen
from superagent.agents.watchdog.role import Watchdog
from superagent.agents.worker.mcp_tools import McpServers
from superagent.agents.worker.role import Worker
from superagent.loop.model import connect_all
from superagent.loop.role import Role
from superagent.loop.turn import Loop
from superagent.store.database import Store


@asynccontextmanager
async def loop(store: Store, mcp: McpServers, replacements: Sequence[Role]) -> AsyncIterator[Loop]:
    models = connect_all(store.settings.models)
    async with AsyncExitStack() as clients:
        for model in {model for chain in models.values() for model in chain}:
            clients.push_async_callback(model.aclose)
        yield Loop(store, [Router(), Worker(mcp), Reviewer(), Watchdog(), Screen(), *replacements], models)
