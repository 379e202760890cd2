"""Fakes Feishu's open API and long connection on loopback, after its docs. Use `async with FakeFeishu(clock)`."""

import asyncio
import base64
import hashlib
import itertools
import json
import os

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from superagent.connectors.sources.feishu.frames import Frame
from tests.fakes.served import Served

APP_ID, APP_SECRET = "cli_fake", "fake-app-secret"
ENCRYPT_KEY, VERIFICATION_TOKEN = "fake-encrypt-key", "fake-verification-token"
AGENT, ALICE = "ou_agent", "ou_alice"
PUBLIC, PRIVATE, EXTERNAL, DIRECT = "oc_public", "oc_private", "oc_external", "oc_direct"
PAGE, FRAME_BYTES = 20, 2_000
SCOPES = {"im:chat:readonly", "im:message:readonly", "im:message:send_as_bot", "im:message.reactions:write_only"}
SCOPES |= {"im:message.group_at_msg:readonly", "im:message.p2p_msg:readonly", "im:message.group_msg"}
SCOPES |= {"im:resource"}


def webhook_request(event, key=ENCRYPT_KEY):
    """Returns the headers and body with which Feishu would deliver an event."""
    iv = os.urandom(16)
    plain = json.dumps(event).encode()
    padding = 16 - len(plain) % 16
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(iv)).encryptor()
    encrypted = base64.b64encode(iv + cipher.update(plain + bytes([padding]) * padding)).decode()
    body = json.dumps({"encrypt": encrypted}).encode()
    signature = hashlib.sha256(f"1700000000n0nce{key}".encode() + body).hexdigest()
    headers = {"x-lark-request-timestamp": "1700000000", "x-lark-request-nonce": "n0nce", "x-lark-signature": signature}
    return headers, body


class FakeFeishu(Served):
    def __init__(self, clock):
        self.environment = {"FEISHU_APP_SECRET": APP_SECRET}
        self.scopes, self.tokens = set(SCOPES), set()
        self.messages, self.reactions, self.events = {}, {}, []
        self.acknowledged, self.pings = [], 0
        self.next_send_gets = None
        self.published, self.quota, self.connections = True, 10_000, 0
        self.metered = []
        """Holds the path of each call that counts towards the tenant's monthly quota."""
        self.public = {PUBLIC}
        self.members = {ALICE: "alice", "ou_owner": "owner"}
        self._forwarded, self._openers = {}, {}
        self._clock, self._last_time, self._ids = clock, 0, itertools.count(1)
        self._files, self._uuids, self._outgoing = {}, {}, None

    def application(self):
        app = web.Application(middlewares=[self._authorise])
        messages, chats = "/open-apis/im/v1/messages", "/open-apis/im/v1/chats"
        app.router.add_post("/open-apis/auth/v3/tenant_access_token/internal", self._token)
        app.router.add_post("/callback/ws/endpoint", self._endpoint)
        app.router.add_get("/ws", self._socket)
        app.router.add_get("/open-apis/bot/v3/info", self._bot)
        app.router.add_get("/open-apis/application/v6/scopes", self._scopes)
        app.router.add_get(chats, self._chats)
        app.router.add_get(chats + "/{id}", self._chat)
        app.router.add_get(chats + "/{id}/members", self._members)
        app.router.add_get(messages, self._history)
        app.router.add_post(messages, self._send)
        app.router.add_get(messages + "/{id}", self._message)
        app.router.add_put(messages + "/{id}", self._replace)
        app.router.add_post(messages + "/{id}/reply", self._send)
        app.router.add_post(messages + "/{id}/reactions", self._react)
        app.router.add_get(messages + "/{id}/resources/{key}", self._file)
        app.router.add_post("/open-apis/im/v1/{kind:image|file}s", self._upload)
        return app

    def post(self, content, kind="text", chat=PUBLIC, user=ALICE, reply_to=None, in_topic=False, event_lacks=()):
        """Writes a message and returns its id. `@_user_1` in the content mentions the agent."""
        message = {"message_id": f"om_{next(self._ids)}", "chat_id": chat, "msg_type": kind, "create_time": self._now()}
        message["body"] = {"content": json.dumps(content)}
        message["sender"] = (
            {"id": APP_ID, "sender_type": "app"} if user == AGENT else {"id": user, "sender_type": "user"}
        )
        _with_mentions(message)
        if parent := self.messages.get(reply_to):
            if in_topic and "thread_id" not in parent:
                parent["thread_id"] = f"omt_{next(self._ids)}"
                self._openers[parent["thread_id"]] = reply_to
            message |= {"parent_id": reply_to, "root_id": parent.get("root_id", reply_to)}
            if "thread_id" in parent:  # In a topic, every message replies to the first.
                message |= {"thread_id": parent["thread_id"], "parent_id": self._openers[parent["thread_id"]]}
        self.messages[message["message_id"]] = message
        if user != AGENT:  # A bot never hears itself.
            self._announce({name: value for name, value in message.items() if name not in event_lacks})
        return message["message_id"]

    def forward(self, *items):
        """Writes a merged forward. An item is an author's name, a type and a content, or a list for a nested one."""

        def inside(upper, items):
            for item in items:
                name, kind, content = ("", "merge_forward", None) if isinstance(item, list) else item
                message = {"message_id": f"om_{next(self._ids)}", "upper_message_id": upper, "msg_type": kind}
                message |= {"create_time": self._now(), "body": {"content": json.dumps(content)}}
                message["sender"] = {"id": f"ou_{name}", "sender_type": "user", "sender_name": name}
                yield _with_mentions(message)
                yield from inside(message["message_id"], item if content is None else ())

        key = self.post("Merged and Forwarded Message", "merge_forward")
        self._forwarded[key] = sorted(inside(key, items), key=lambda item: item["upper_message_id"] != key)
        return key

    def edit(self, message_id, text):
        """Changes a message's text. As on Feishu, no event is sent."""
        content = json.dumps({"text": text})
        self.messages[message_id] |= {"body": {"content": content}, "updated": True, "update_time": self._now()}

    def recall(self, message_id):
        self.messages[message_id]["deleted"] = True
        event = {"message_id": message_id, "chat_id": self.messages[message_id]["chat_id"], "recall_time": self._now()}
        self._push_event("im.message.recalled_v1", event)

    def remove_member(self, chat, user):
        self._push_event("im.chat.member.user.deleted_v1", {"chat_id": chat, "users": [{"user_id": {"open_id": user}}]})

    def _push_event(self, kind, event):
        header = {"event_id": f"ev_{next(self._ids)}", "event_type": kind, "app_id": APP_ID, "create_time": self._now()}
        self.push(json.dumps({"schema": "2.0", "header": header, "event": event}).encode(), header["event_id"])

    def store_file(self, media_type, data):
        key = f"file_{next(self._ids)}"
        self._files[key] = (media_type, data)
        return key

    def _now(self):
        self._last_time = max(int(self._clock.now() * 1000), self._last_time + 1)
        return str(self._last_time)

    def _announce(self, message):
        sender = {"sender_id": {"open_id": message.pop("sender")["id"]}, "sender_type": "user"}
        message |= {"message_type": message.pop("msg_type"), **message.pop("body")}
        message["chat_type"] = "p2p" if message["chat_id"] == DIRECT else "group"
        message["mentions"] = [{**each, "id": {"open_id": each["id"]}} for each in message.get("mentions", ())]
        header = {"event_id": f"ev_{next(self._ids)}", "event_type": "im.message.receive_v1", "app_id": APP_ID}
        self.events.append({"schema": "2.0", "header": header, "event": {"sender": sender, "message": message}})
        if self._outgoing:
            self.push(json.dumps(self.events[-1]).encode(), header["event_id"])

    def push_raw(self, data):
        self._outgoing.put_nowait(data)

    def push(self, payload, event_id):
        parts = [payload[start : start + FRAME_BYTES] for start in range(0, len(payload), FRAME_BYTES)]
        for number, part in enumerate(parts):
            frame = Frame(SeqID=next(self._ids), LogID=1, service=7, method=1, payload=part)
            headers = {"type": "event", "message_id": event_id, "sum": len(parts), "seq": number}
            for key, value in headers.items():
                frame.headers.add(key=key, value=str(value))
            self.push_raw(frame.SerializeToString())

    async def _socket(self, request):
        socket, outgoing = web.WebSocketResponse(), asyncio.Queue()
        self._outgoing = outgoing
        self.connections += 1
        await socket.prepare(request)

        async def forward():
            while True:
                await socket.send_bytes(await outgoing.get())

        forwarding = asyncio.create_task(forward())
        try:
            async for received in socket:
                frame = Frame.FromString(received.data)
                headers = {header.key: header.value for header in frame.headers}
                if headers["type"] == "ping" and frame.service == 7:
                    self.pings += 1
                elif json.loads(frame.payload)["code"] == 200:
                    self.acknowledged.append(headers["message_id"])
        finally:
            forwarding.cancel()
        return socket

    @web.middleware
    async def _authorise(self, request, handler):
        needs_token = request.path.startswith("/open-apis") and "/auth/" not in request.path
        if needs_token and request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return refusal(99991663, "Invalid access token for authorization")
        if needs_token:
            self.metered.append(request.path)
            if len(self.metered) > self.quota:
                return refusal(99991403, "This month's API call quota has been exceeded", status=429)
            if not self.published and "/bot/" in request.path:
                return refusal(11205, "app do not have bot")
            if not self.published:
                return refusal(232025, "Bot ability is not activated.")
        response = await handler(request)
        response.force_close()  # A kept connection that goes half open would cost a test the whole time-out.
        return response

    async def _token(self, request):
        if await request.json() != {"app_id": APP_ID, "app_secret": APP_SECRET}:
            return refusal(10014, "app secret invalid", status=200)
        self.tokens.add(token := f"t-fake-token-{next(self._ids)}")
        return web.json_response({"code": 0, "tenant_access_token": token, "expire": 7200})

    async def _endpoint(self, request):
        if await request.json() != {"AppID": APP_ID, "AppSecret": APP_SECRET}:
            return refusal(1000040345, "app_id or app_secret is invalid", status=200)
        return _data(URL=self.url.replace("http", "ws") + "/ws?device_id=1&service_id=7")

    async def _bot(self, _):
        return web.json_response({"code": 0, "bot": {"app_name": "superagent", "open_id": AGENT}})

    async def _scopes(self, _):
        return _data(scopes=[{"scope_name": name, "grant_status": 1 if name in self.scopes else 2} for name in SCOPES])

    async def _chats(self, request):
        return _page(request, [{"chat_id": chat} for chat in (PUBLIC, PRIVATE, EXTERNAL)])

    async def _chat(self, request):
        chat = request.match_info["id"]
        return _data(chat_type="public" if chat in self.public else "private", external=chat == EXTERNAL)

    async def _members(self, request):
        return _page(request, [{"member_id": member, "name": name} for member, name in self.members.items()])

    async def _history(self, request):
        container = request.query["container_id"]
        if container != DIRECT and "im:message.group_msg" not in self.scopes:
            return refusal(230027, "Lack of necessary permissions")
        if request.query["container_id_type"] == "thread":
            items = [m for m in self.messages.values() if m.get("thread_id") == container]
        else:
            in_chat = [m for m in self.messages.values() if m["chat_id"] == container]
            items = [m for m in in_chat if "thread_id" not in m or m["message_id"] in self._openers.values()]
        items = [_as_asked(request, item) for item in items]
        return _page(request, items[::-1] if request.query.get("sort_type") == "ByCreateTimeDesc" else items)

    async def _message(self, request):
        key = request.match_info["id"]
        return _data(items=[_as_asked(request, item) for item in (self.messages[key], *self._forwarded.get(key, ()))])

    async def _send(self, request):
        if (answer := self.next_send_gets) is not None:
            self.next_send_gets = None
            return answer
        asked, parent = await request.json(), request.match_info.get("id")
        if request.content_length > 30_000:
            return refusal(230025, "The length of the message content reaches its limit")
        if not parent and request.query.get("receive_id_type") != "chat_id":
            return refusal(99992402, "field validation failed")
        chat = self.messages[parent]["chat_id"] if parent else asked["receive_id"]
        if chat not in (PUBLIC, PRIVATE, EXTERNAL, DIRECT):
            return refusal(230002, "The bot can not be outside the group")
        message_id, sent_at = self._uuids.get(asked["uuid"], (None, 0))
        if self._clock.now() - sent_at > 3600:
            content = json.loads(asked["content"])
            content = content["zh_cn"] if asked["msg_type"] == "post" else content
            message_id = self.post(content, asked["msg_type"], chat, AGENT, parent, asked.get("reply_in_thread"))
            self._uuids[asked["uuid"]] = (message_id, self._clock.now())
        return _data(**self.messages[message_id])

    async def _upload(self, request):
        if "im:resource" not in self.scopes:
            return refusal(99991672, "Access denied. One of the following scopes is required: [im:resource]")
        kind = request.match_info["kind"]
        form = await request.post()
        if form.keys() != ({"image", "image_type"} if kind == "image" else {"file", "file_type", "file_name"}):
            return refusal(234001, "Invalid request param.")
        return _data(**{f"{kind}_key": self.store_file("application/octet-stream", form[kind].file.read())})

    def stored(self, key):
        return self._files[key][1]

    async def _replace(self, request):
        message = self.messages[request.match_info["id"]]
        content = json.loads((await request.json())["content"])
        message["body"] = {"content": json.dumps(content["zh_cn"])}
        return _data(**message)

    async def _react(self, request):
        emoji = (await request.json())["reaction_type"]["emoji_type"]
        self.reactions.setdefault(request.match_info["id"], set()).add(emoji)
        return _data(reaction_id="1")

    async def _file(self, request):
        media_type, data = self._files[request.match_info["key"]]
        return web.Response(body=data, content_type=media_type)


def refusal(code, reason, status=400, headers=None):
    return web.json_response({"code": code, "msg": reason}, status=status, headers=headers)


def _with_mentions(message):
    if "@_user_1" in message["body"]["content"]:
        message["mentions"] = [{"key": "@_user_1", "id": AGENT, "name": "superagent"}]
    return message


def _as_asked(request, message):
    """Withholds a sender's name and a card's text, unless the request asks for them."""
    if request.query.get("with_sender_name") != "true":
        message = {**message, "sender": {k: v for k, v in message["sender"].items() if k != "sender_name"}}
    if message["msg_type"] == "interactive" and request.query.get("card_msg_content_type") != "user_card_content":
        notice = {"title": None, "elements": [[{"tag": "text", "text": "请升级至最新版本客户端，以查看内容"}]]}
        message = {**message, "body": {"content": json.dumps(notice)}}
    return message


def _data(**data):
    return web.json_response({"code": 0, "msg": "success", "data": data})


def _page(request, items):
    start = int(request.query.get("page_token", 0))
    return _data(items=items[start : start + PAGE], has_more=len(items) > start + PAGE, page_token=str(start + PAGE))
