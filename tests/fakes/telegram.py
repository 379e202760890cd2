"""Fakes Telegram's Bot API on loopback, after its documentation. Use `async with FakeTelegram(clock)`."""

import asyncio
import contextlib
import io
import itertools
import json
from urllib.parse import urlsplit

from aiohttp import web
from PIL import Image

from tests.fakes.served import Served

TOKEN = "4242:fake-bot-token"
AGENT = {"id": 4242, "is_bot": True, "first_name": "superagent", "username": "super_bot"}
ALICE = {"id": 1, "is_bot": False, "first_name": "alice"}
PASSER_BY = {"id": 2, "is_bot": False, "first_name": "passer-by"}
PUBLIC, PRIVATE, DIRECT = -1001000000001, -1001000000002, ALICE["id"]
CHATS = {
    PUBLIC: {"id": PUBLIC, "type": "supergroup", "title": "Open", "username": "acme_dev"},
    PRIVATE: {"id": PRIVATE, "type": "supergroup", "title": "Team", "is_forum": True},
    DIRECT: {"id": DIRECT, "type": "private", "username": "alice"},
}
NOT_JSON = ("text", "caption", "file_id", "document", "photo")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def entity(text, part, kind, **fields):
    return {"type": kind, "offset": units(text[: text.index(part)]), "length": units(part), **fields}


def _check_entities(text, entities):
    for entity in entities:
        if entity["offset"] + entity["length"] > units(text):
            raise Refusal(400, "Bad Request: entity ends after the end of the text")
        if entity["type"] == "text_link" and "." not in (urlsplit(entity["url"]).hostname or ""):
            raise Refusal(400, f"Bad Request: entity URL '{entity['url']}' is invalid: Wrong HTTP URL")


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.answer = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


class FakeTelegram(Served):
    def __init__(self, clock):
        self.environment = {"TELEGRAM_BOT_TOKEN": TOKEN}
        self.messages, self.reactions, self.unconfirmed = {}, {}, []
        self.members = {ALICE["id"]: ALICE}
        self.failures = {}
        """Maps a method to the Refusal that its next call gets."""
        self.privacy_mode, self.webhook = False, ""
        self.update_ids, self.polls = itertools.count(5000), 0
        self._clock, self._ids, self.files, self._news = clock, itertools.count(1), {}, asyncio.Event()

    def application(self):
        app = web.Application()
        app.router.add_post("/bot{token}/{method}", self._api)
        app.router.add_get(f"/file/bot{TOKEN}/documents/{{id}}", self._file)
        return app

    def post(self, text=None, chat=PUBLIC, user=ALICE, reply_to=None, topic=None, **fields):
        message = {"message_id": next(self._ids), "chat": CHATS[chat], "from": user, "date": int(self._clock.now())}
        message |= fields | ({"text": text} if text else {})
        if parent := self.messages.get(reply_to or topic):
            message["reply_to_message"] = {name: value for name, value in parent.items() if name != "reply_to_message"}
            if chat != DIRECT:
                message["message_thread_id"] = topic or parent.get("message_thread_id", reply_to)
        if topic:
            message["is_topic_message"] = True
        self.messages[message["message_id"]] = message
        if user != AGENT:  # A bot never hears itself.
            self.update(message=dict(message))
        return message["message_id"]

    def edit(self, message_id, text):
        self.messages[message_id] |= {"text": text, "edit_date": int(self._clock.now())}
        self.update(edited_message=dict(self.messages[message_id]))

    def store_file(self, data):
        file_id = f"file{next(self._ids)}"
        self.files[file_id] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}

    def update(self, **fields):
        self.unconfirmed.append({"update_id": next(self.update_ids), **fields})
        self._news.set()

    async def _file(self, request):
        return web.Response(body=self.files[request.match_info["id"]], content_type="application/octet-stream")

    async def _api(self, request):
        method = {name.lower(): name for name in dir(self)}["_" + request.match_info["method"].lower()][1:]
        form = await request.post()
        asked = {name: value if name in NOT_JSON else json.loads(value) for name, value in form.items()}
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            if method in self.failures:
                raise self.failures.pop(method)
            if asked.get("chat_id", PUBLIC) not in CHATS:
                raise Refusal(400, "Bad Request: chat not found")
            return web.json_response({"ok": True, "result": await getattr(self, f"_{method}")(**asked)})
        except Refusal as refusal:
            return web.json_response(refusal.answer, status=refusal.answer["error_code"])

    async def _getMe(self):
        return {**AGENT, "can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}

    async def _getWebhookInfo(self):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": len(self.unconfirmed)}

    async def _getUpdates(self, allowed_updates, offset=0, limit=100, timeout=0):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.unconfirmed = [update for update in self.unconfirmed if update["update_id"] >= offset]
        if not self.unconfirmed:
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), timeout)
        self.polls += 1
        return [u for u in self.unconfirmed if u["update_id"] >= offset and u.keys() & set(allowed_updates)][:limit]

    async def _getChatMember(self, chat_id, user_id):
        return {"status": "member", "user": ALICE} if user_id in self.members else {"status": "left", "user": PASSER_BY}

    async def _getFile(self, file_id):
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"documents/{file_id}"}

    async def _sendMessage(self, chat_id, text, entities=(), reply_parameters=None, message_thread_id=None, **rest):
        if not 0 < units(text) <= 4096:
            raise Refusal(400, "Bad Request: message is too long")
        _check_entities(text, entities)
        if message_thread_id and "forum_topic_created" not in self.messages[message_thread_id]:
            raise Refusal(400, "Bad Request: message thread not found")
        reply_to = reply_parameters and reply_parameters["message_id"]
        return self.messages[self.post(text, chat_id, AGENT, reply_to, message_thread_id, entities=entities, **rest)]

    async def _sendDocument(self, chat_id, document, caption="", caption_entities=(), reply_parameters=None):
        if units(caption) > 1024:
            raise Refusal(400, "Bad Request: message caption is too long")
        _check_entities(caption, caption_entities)
        file = {**self.store_file(document.file.read()), "file_name": document.filename}
        fields = {"caption": caption, "caption_entities": caption_entities, "document": file}
        reply_to = reply_parameters and reply_parameters["message_id"]
        return self.messages[self.post(None, chat_id, AGENT, reply_to, **fields)]

    async def _sendPhoto(self, chat_id, photo, caption="", reply_parameters=None):
        data = photo.file.read()
        short, long = sorted(Image.open(io.BytesIO(data)).size)
        if short + long > 10_000 or long > 20 * short:
            raise Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        reply_to = reply_parameters and reply_parameters["message_id"]
        return self.messages[self.post(None, chat_id, AGENT, reply_to, caption=caption, photo=[self.store_file(data)])]

    async def _editMessageText(self, chat_id, message_id, text, link_preview_options):
        if self.messages[message_id]["text"] == text:
            raise Refusal(400, "Bad Request: message is not modified")
        self.messages[message_id] |= {"text": text, "entities": []}
        return self.messages[message_id]

    async def _setMessageReaction(self, chat_id, message_id, reaction):
        self.reactions[message_id] = reaction
        return True
