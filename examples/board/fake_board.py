"""Fakes Board on loopback."""

import asyncio
import contextlib
import time

from aiohttp import web
from aiohttp.test_utils import RawTestServer

TOKEN = "a-token-for-the-board"


class FakeBoard:
    def __init__(self):
        self.messages = []
        self.server = RawTestServer(self._answer)
        self._news = asyncio.Event()

    def post(self, author, text, parent=0, key=None):
        earlier = self.messages[parent - 1] if parent else None
        number = len(self.messages) + 1
        message = {"id": number, "key": key, "room": "dev", "author": author, "text": text, "time": time.time()}
        message["thread"] = earlier["thread"] if earlier else number
        message["replies_to"] = earlier and {name: earlier[name] for name in ("id", "author", "text")}
        self.messages.append(message)
        self._news.set()
        return message

    async def _answer(self, request):
        if request.headers["Authorization"] != TOKEN:
            return web.Response(status=401)
        if request.method == "GET":
            return web.json_response(await self._after(int(request.query["after"]), float(request.query["wait"])))
        body = await request.json()
        if body["room"] != "dev":
            return web.Response(status=404)
        known = next((message for message in self.messages if message["key"] == body["key"]), None)
        return web.json_response(known or self.post("superagent", body["text"], body["parent"], body["key"]))

    async def _after(self, number, seconds):
        if number == len(self.messages):
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), seconds)
        return self.messages[number:]
