"""Tools from MCP servers. The servers run beside the service, so their secrets never enter a sandbox."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx2

from superagent.agents.worker.tools import await_job
from superagent.config.settings import McpServer
from superagent.domain import ids, jobs
from superagent.domain.job_arguments import CallMcpTool
from superagent.loop.tool import Await, Context, Tool
from superagent.store.database import Store
from superagent.store.documents import Pins
from superagent.store.kinds import JobResult, JobState
from superagent.store.tables import Job
from superagent.store.transaction import Tx
from superagent.util.concurrency import backoff, first_of, in_background
from superagent.util.credentials import describe, redact, secret
from superagent.util.errors import Problem
from superagent.util.text import clip

if TYPE_CHECKING:
    from mcp import Client

log = logging.getLogger(__name__)
_START_SECONDS = 20
_KEPT_CHARS = 200_000


class McpServers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tools: dict[McpServer, dict[str, Tool]] = {}
        self._clients: dict[McpServer, Client] = {}
        self._tried: defaultdict[McpServer, asyncio.Event] = defaultdict(asyncio.Event)
        self._suspect: defaultdict[McpServer, asyncio.Event] = defaultdict(asyncio.Event)

    def tools(self, quiet: bool) -> dict[str, Tool]:
        offered = (self._tools.get(server, {}) for server in self._store.settings.mcp if server.quiet or not quiet)
        return {name: tool for tools in offered for name, tool in tools.items()}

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
            if job and (result := await first_of(self._call(CallMcpTool.of(job)), stopped.wait())):
                await store.write(jobs.finish, job.id, *result)

    async def _call(self, call: CallMcpTool) -> tuple[str, JobResult]:
        server = next((server for server in self._clients if server.name == call.server), None)
        if not server:
            return f"The MCP server {call.server} is down.", JobResult.FAILED
        try:
            async with asyncio.timeout(server.timeout_seconds):
                result = await self._clients[server].call_tool(call.tool, call.arguments)
        except Exception as error:
            self._suspect[server].set()
            return f"The call failed: {describe(error)}", JobResult.FAILED
        text = "\n".join(getattr(part, "text", f"[{part.type}]") for part in result.content)
        return clip(redact(text), _KEPT_CHARS), JobResult.FAILED if result.is_error else JobResult.SUCCEEDED

    async def _stay_connected(self, server: McpServer) -> None:
        failures = 0
        while True:
            try:
                async with connect(server) as client:
                    self._clients[server] = client
                    while True:
                        self._tools[server] = await list_tools(server, client)
                        self._tried[server].set()
                        failures = 0
                        await self._suspect[server].wait()
                        self._suspect[server].clear()
            except Exception as error:
                log.warning("The MCP server %s is down: %s", server.name, describe(error))
            finally:
                self._clients.pop(server, None)
            self._tried[server].set()
            failures += 1
            await asyncio.sleep(backoff(failures, longest=600))


@asynccontextmanager
async def connect(server: McpServer) -> AsyncIterator["Client"]:
    try:
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client
    except ImportError:
        raise Problem("mcp is not installed. Install superagent with its extra `mcp`.") from None
    purpose = f"what the MCP server {server.name} needs"
    async with AsyncExitStack() as stack:
        if server.command:
            env = {name: secret(name, purpose) for name in server.env}
            client = Client(StdioServerParameters(command=server.command[0], args=list(server.command[1:]), env=env))
        else:
            headers = {"Authorization": f"Bearer {secret(server.token_env, purpose)}"} if server.token_env else {}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=server.timeout_seconds))
            client = Client(streamable_http_client(server.url, http_client=http))
        async with asyncio.timeout(_START_SECONDS):
            await stack.enter_async_context(client)
        yield client


async def list_tools(server: McpServer, client: "Client") -> dict[str, Tool]:
    async with asyncio.timeout(_START_SECONDS):
        page = await client.list_tools()
        listed = page.tools
        while page.next_cursor:
            listed += (page := await client.list_tools(cursor=page.next_cursor)).tools
    named = {re.sub(r"[^\w-]", "_", f"{server.name}__{one.name}", flags=re.ASCII)[:64]: one for one in listed}
    return {
        name: Tool(name, one.description or "", one.input_schema, partial(_start, server.name, one.name))
        for name, one in named.items()
    }


def _start(server: str, tool: str, context: Context, arguments: dict[str, Any]) -> Await:
    return await_job(context, CallMcpTool(server, tool, arguments), f"{server} {tool}")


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
