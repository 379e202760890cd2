"""Fakes Slack's Web API and Socket Mode on loopback, after its documentation. Use `async with FakeSlack(clock)`."""

import asyncio
import itertools
from types import SimpleNamespace

from aiohttp import web

from tests.fakes.served import Served

AGENT, ALICE, BOB, OUTSIDER = "UAGENT", "UALICE", "UBOB", "UOUTSIDER"
PUBLIC, PRIVATE, DIRECT = "CPUBLIC", "CPRIVATE", "DALICE"
BOT_TOKEN, APP_TOKEN = "xoxb-fake-bot-token", "xapp-fake-app-token"
PAGE = 20
SCOPES = {f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("history", "read")}
SCOPES |= {"chat:write", "reactions:write", "users:read", "files:read", "files:write"}


class FakeSlack(Served):
    def __init__(self, clock):
        self.environment = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
        self.scopes = set(SCOPES)
        self.messages = {PUBLIC: [], PRIVATE: [], DIRECT: []}
        self.failures = {}
        """Maps a method to the HTTP response that its next call gets."""
        self.sent_envelopes, self.acknowledged = [], []
        self.connections = 0
        self.uploads = {}
        """Maps a file's id to its name, the length that was announced, and its bytes once they have come."""
        self.deaf = False
        self._clock, self._last_ts, self._ids = clock, 0, itertools.count(1)
        self._files, self._outgoing = {}, None

    def application(self):
        app = web.Application()
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/link", self._socket)
        app.router.add_get("/files/{id}", self._file)
        app.router.add_post("/upload/{id}", self._upload)
        return app

    def post(self, text, channel=PUBLIC, user=ALICE, thread_ts=None, **fields):
        message = {"type": "message", "user": user, "text": text, "ts": self._ts(), **fields}
        if thread_ts:
            root = self.find(channel, thread_ts)
            root |= {"thread_ts": thread_ts, "latest_reply": message["ts"]}
            message |= {"thread_ts": thread_ts, "parent_user_id": root["user"]}
        self.messages[channel].append(message)
        if f"<@{AGENT}>" in text:
            self.event({**message, "type": "app_mention", "channel": channel})
        self.event({**message, "channel": channel})
        return message["ts"]

    def change(self, channel, ts, **fields):
        message = self.find(channel, ts)
        before = dict(message)
        message |= fields
        event = {"type": "message", "subtype": "message_changed", "hidden": True, "channel": channel, "ts": self._ts()}
        self.event({**event, "message": dict(message), "previous_message": before})

    def edit(self, channel, ts, text):
        self.change(channel, ts, text=text, edited={"user": ALICE, "ts": self._ts()})

    def delete(self, channel, ts):
        """Deletes a message. If it has replies, a tombstone takes its place."""
        if any(each.get("thread_ts") == ts != each["ts"] for each in self.messages[channel]):
            self.change(channel, ts, subtype="tombstone", user="USLACKBOT", text="This message was deleted.")
            return
        self.messages[channel].remove(before := self.find(channel, ts))
        event = {"type": "message", "subtype": "message_deleted", "hidden": True, "channel": channel, "ts": self._ts()}
        self.event({**event, "deleted_ts": ts, "previous_message": before})

    def store_file(self, name, media_type, data):
        file_id = f"F{next(self._ids)}"
        self._files[file_id] = web.Response(body=data, content_type=media_type)
        url = f"{self.url}/files/{file_id}"
        return {"id": file_id, "name": name, "mimetype": media_type, "size": len(data), "url_private_download": url}

    def find(self, channel, ts):
        return next((message for message in self.messages[channel] if message["ts"] == ts), None)

    def event(self, event):
        """Sends an event over the socket. The event is lost if none is open."""
        if self._outgoing and not self.deaf:
            self.sent_envelopes.append(f"envelope-{next(self._ids)}")
            payload = {"type": "event_callback", "team_id": "TOURS", "event": event}
            self.push({"type": "events_api", "envelope_id": self.sent_envelopes[-1], "payload": payload})

    def push(self, frame):
        self._outgoing.put_nowait(frame)

    def throttle(self, method, seconds):
        body = {"ok": False, "error": "ratelimited"}
        self.failures[method] = web.json_response(body, status=429, headers={"Retry-After": str(seconds)})

    def _ts(self):
        self._last_ts = max(self._clock.now(), self._last_ts + 0.00001)
        return f"{self._last_ts:.6f}"

    async def _socket(self, request):
        socket, outgoing = web.WebSocketResponse(), asyncio.Queue()
        self._outgoing, self.deaf = outgoing, False
        self.connections += 1
        self.push({"type": "hello", "num_connections": 1})
        await socket.prepare(request)

        async def forward():
            while True:
                await socket.send_json(await outgoing.get())

        forwarding = asyncio.create_task(forward())
        try:
            async for frame in socket:
                self.acknowledged.append(frame.json()["envelope_id"])
        finally:
            forwarding.cancel()
        return socket

    async def _file(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in to Slack</html>", content_type="text/html")
        stored = self._files[request.match_info["id"]]
        return web.Response(body=stored.body, content_type=stored.content_type)

    async def _api(self, request):
        method = request.match_info["method"]
        if method in self.failures:
            return self.failures.pop(method)
        arguments = {
            **request.query,
            **await (request.json() if request.content_type == "application/json" else request.post()),
        }
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers.get("Authorization") != f"Bearer {token}":
            answer = {"error": "invalid_auth"}
        elif arguments.get("channel", PUBLIC) not in self.messages:
            answer = {"error": "channel_not_found"}
        else:
            answer = getattr(self, "_" + method.replace(".", "_"))(SimpleNamespace(**arguments))
        return web.json_response(
            {"ok": "error" not in answer, **answer}, headers={"X-OAuth-Scopes": ",".join(self.scopes)}
        )

    def _auth_test(self, _):
        team = {"team": "Acme", "team_id": "TOURS", "url": "https://acme.slack.com/"}
        return {**team, "user": "superagent", "user_id": AGENT, "bot_id": "BAGENT"}

    def _apps_connections_open(self, _):
        return {"url": self.url.replace("http", "ws") + "/link?ticket=1"}

    def _users_info(self, asked):
        name = "superagent" if asked.user == AGENT else asked.user[1:].lower()
        team = "TOTHERS" if asked.user == OUTSIDER else "TOURS"
        return {"user": {"id": asked.user, "team_id": team, "profile": {"display_name": name}}}

    def _users_conversations(self, asked):
        return _page("channels", [_channel(channel) for channel in self.messages], asked)

    def _conversations_info(self, asked):
        return {"channel": _channel(asked.channel)}

    def _conversations_history(self, asked):
        return _page("messages", [m for m in self._after(asked) if m.get("thread_ts", m["ts"]) == m["ts"]][::-1], asked)

    def _conversations_replies(self, asked):
        return _page("messages", [m for m in self._after(asked) if asked.ts in (m["ts"], m.get("thread_ts"))], asked)

    def _after(self, asked):
        hidden = None if vars(asked).get("include_all_metadata") in ("1", "true") else "metadata"
        return [
            {field: value for field, value in message.items() if field != hidden}
            for message in self.messages[asked.channel]
            if float(vars(asked).get("oldest", 0)) < float(message["ts"]) < float(vars(asked).get("latest", "inf"))
        ]

    def _chat_postMessage(self, asked):
        if len(asked.text) > 4_000:
            return {"error": "msg_too_long"}
        for attachment in vars(asked).get("attachments", ()):
            attachment["text"] = attachment["text"].encode()[:8_000].decode(errors="ignore")
        return {"ts": self.post(**vars(asked), user=AGENT, bot_id="BAGENT")}

    def _files_getUploadURLExternal(self, asked):
        if "files:write" not in self.scopes:
            return {"error": "missing_scope"}
        file_id = f"F{next(self._ids)}"
        self.uploads[file_id] = SimpleNamespace(name=asked.filename, length=int(asked.length), data=None)
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    async def _upload(self, request):
        self.uploads[request.match_info["id"]].data = await request.read()
        return web.Response(text="OK")

    def _files_completeUploadExternal(self, asked):
        shared = []
        for file in asked.files:
            upload = self.uploads[file["id"]]
            if len(upload.data or b"") != upload.length:
                return {"error": "file_not_found"}
            shared.append(self.store_file(upload.name, "application/octet-stream", upload.data) | file)
        self.post("", asked.channel_id, AGENT, vars(asked).get("thread_ts"), files=shared, bot_id="BAGENT")
        return {"files": asked.files}

    def _chat_update(self, asked):
        self.change(asked.channel, asked.ts, text=asked.text, edited={"user": AGENT, "ts": self._ts()})
        return {"ts": asked.ts}

    def _reactions_add(self, asked):
        reactions = self.find(asked.channel, asked.timestamp).setdefault("reactions", [])
        if {"name": asked.name} in reactions:
            return {"error": "already_reacted"}
        reactions.append({"name": asked.name})
        return {}


def _channel(channel):
    return {"id": channel, "is_im": True} if channel == DIRECT else {"id": channel, "is_private": channel == PRIVATE}


def _page(field, items, asked):
    start = int(vars(asked).get("cursor", 0))
    following = str(start + PAGE) if items[start + PAGE :] else ""
    return {field: items[start : start + PAGE], "response_metadata": {"next_cursor": following}}
