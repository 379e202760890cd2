"""Fakes an MCP server over HTTP that has sessions and, if asked to, OAuth. Use `async with FakeMcp()`."""

import asyncio
import base64
import hashlib
import inspect
import json
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from aiohttp import web

from tests.fakes.served import Served

CLIENT_ID, CLIENT_SECRET = "the-mcp-client", "a-secret-for-the-mcp-client"


def tool(name, **schema):
    return {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object", **schema}}


class FakeMcp(Served):
    def __init__(self, oauth=False):
        self.tools = [tool("look")]
        self.answer = lambda call: {"content": [{"type": "text", "text": "Seen."}]}
        self.calls, self.sessions, self.tokens, self.grants = [], set(), set(), []
        self._oauth, self._refresh_token, self._challenge = oauth, "", ""
        self.streams = []

    def application(self):
        app = web.Application()
        app.router.add_route("*", "/mcp", self._mcp)
        app.router.add_get("/.well-known/oauth-protected-resource/mcp", self._resource)
        app.router.add_get("/.well-known/oauth-authorization-server", self._issuer)
        app.router.add_post("/register", self._register)
        app.router.add_post("/oauth/token", self._token)
        return app

    async def __aexit__(self, *_):
        for stream in self.streams:
            stream.put_nowait(None)
        await super().__aexit__()

    def announce(self, *tools):
        self.tools += tools
        self.streams[-1].put_nowait({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})

    async def consent(self, url):
        """Plays the person in the browser."""
        asked = dict(parse_qsl(urlsplit(url).query))
        self._challenge = asked["code_challenge"]
        return f"{asked['redirect_uri']}?{urlencode({'code': 'the-code', 'state': asked['state']})}"

    async def _mcp(self, request):
        if self._oauth and request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        message = await request.json() if request.method == "POST" else {}
        headers = {}
        session = request.headers.get("Mcp-Session-Id")
        if message.get("method") == "initialize":
            headers["Mcp-Session-Id"] = secrets.token_hex()
            self.sessions.add(headers["Mcp-Session-Id"])
        elif session not in self.sessions:
            return web.Response(status=404 if session else 400)
        if request.method == "GET":
            return await self._stream(request)
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(
            {"jsonrpc": "2.0", "id": message["id"], "result": await self._result(message)}, headers=headers
        )

    async def _result(self, message):
        match message["method"]:
            case "initialize":
                about = {"serverInfo": {"name": "fake", "version": "1"}, "protocolVersion": "2025-06-18"}
                return about | {"capabilities": {"tools": {"listChanged": True}}}
            case "tools/list":
                return {"tools": self.tools}
        self.calls.append(message["params"]["name"])
        answer = self.answer(message["params"])
        return await answer if inspect.isawaitable(answer) else answer

    async def _stream(self, request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.streams.append(stream := asyncio.Queue())
        while message := await stream.get():
            await response.write(f"data: {json.dumps(message)}\n\n".encode())
        return response

    async def _resource(self, _):
        return web.json_response({"resource": f"{self.url}/mcp", "authorization_servers": [self.url]})

    async def _issuer(self, _):
        paths = {"authorization": "authorize", "token": "oauth/token", "registration": "register"}
        endpoints = {f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()}
        return web.json_response({"issuer": self.url, "code_challenge_methods_supported": ["S256"], **endpoints})

    async def _register(self, request):
        return web.json_response(await request.json() | {"client_id": "registered"}, status=201)

    async def _token(self, request):
        form = await request.post()
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
        login = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        is_valid = {
            "authorization_code": proof.decode().rstrip("=") == self._challenge,
            "refresh_token": form.get("refresh_token") == self._refresh_token,
            "client_credentials": request.headers.get("Authorization") == f"Basic {login}",
        }
        if not is_valid[form["grant_type"]]:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.grants.append(form["grant_type"])
        answer = {"access_token": secrets.token_hex(), "token_type": "Bearer", "expires_in": 3600}
        if form["grant_type"] != "client_credentials":
            self._refresh_token = answer["refresh_token"] = secrets.token_hex()
        self.tokens.add(answer["access_token"])
        return web.json_response(answer)
