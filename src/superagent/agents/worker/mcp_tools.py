"""Tools from MCP servers. The servers run beside the service, so their secrets never enter a sandbox."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from superagent.agents.worker.tools import await_job
from superagent.config.settings import McpServer
from superagent.connectors.mcp import Answer, require_sdk
from superagent.domain import ids, jobs
from superagent.domain.job_arguments import CallMcpTool
from superagent.loop.tool import Await, Context, Tool
from superagent.store.database import Store
from superagent.store.documents import Pins
from superagent.store.kinds import JobResult, JobState
from superagent.store.tables import Image, Job
from superagent.store.transaction import Tx
from superagent.util.concurrency import first_of, in_background
from superagent.util.credentials import redact
from superagent.util.errors import Problem
from superagent.util.text import clip

if TYPE_CHECKING:
    from superagent.connectors.mcp.connection import Connection

log = logging.getLogger(__name__)
_KEPT_CHARS = 200_000


class McpServers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._connections: dict[McpServer, Connection] = {}
        self._tried: defaultdict[McpServer, asyncio.Event] = defaultdict(asyncio.Event)

    def tools(self, quiet: bool) -> dict[str, Tool]:
        offered = (server for server in self._store.settings.mcp if server.quiet or not quiet)
        return {
            name: Tool(name, tool.description, tool.schema, partial(_start, server.name, tool.own_name))
            for server in offered
            if server in self._connections
            for name, tool in self._connections[server].tools.items()
        }

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        store = self._store
        async with in_background(store.run_for_each("An MCP server", lambda: store.settings.mcp, self._stay_connected)):
            await asyncio.gather(*(self._tried[server].wait() for server in store.settings.mcp))
            yield

    async def run_job(self, key: str) -> None:
        store = self._store
        with store.signals.listen(ids.name(Job, int(key))) as stopped:
            job = await store.write(_claim, int(key))
            answer = await first_of(self._call(CallMcpTool.of(job)), stopped.wait()) if job else None
            if job and answer:
                await store.write(_finish, job.id, answer)

    async def _call(self, call: CallMcpTool) -> Answer:
        for server, connection in self._connections.items():
            if server.name == call.server:
                return await connection.call(call.tool, call.arguments)
        return Answer(f"The MCP server {call.server} is down.", failed=True)

    async def _stay_connected(self, server: McpServer) -> None:
        try:
            require_sdk()
        except Problem as problem:
            log.warning("The MCP server %s is down: %s", server.name, problem)
            self._tried[server].set()
            return
        from superagent.connectors.mcp.connection import Connection

        connection = Connection(server, self._store.settings.server.state_dir, self._store.clock)
        self._connections[server] = connection
        try:
            async with in_background(connection.keep()) as (keeping,):
                await connection.settled.wait()
                self._tried[server].set()
                await keeping
        finally:
            del self._connections[server]


def _start(server: str, tool: str, context: Context, arguments: dict[str, Any]) -> Await:
    return await_job(context, CallMcpTool(server, tool, arguments), f"{server} {tool}")


def _finish(tx: Tx, job_id: int, answer: Answer) -> None:
    for number, picture in enumerate(answer.pictures):
        tx.put(Image, job_id=job_id, number=number, media_type=picture.media_type, data=picture.data)
    text = clip(redact(answer.text), _KEPT_CHARS)
    jobs.finish(tx, job_id, text, JobResult.FAILED if answer.failed else JobResult.SUCCEEDED)


def _claim(tx: Tx, job_id: int) -> Job | None:
    job = tx.first(Job, id=job_id, state=JobState.ELSEWHERE)
    if job and job.pinned.called:
        jobs.finish(
            tx, job.id, "It was interrupted by a restart, and may have done part of its work.", JobResult.INTERRUPTED
        )
        return None
    if job:
        tx.update(Job, job.id, pinned=Pins(called=tx.now))
    return job
