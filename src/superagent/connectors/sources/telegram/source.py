"""Listens and speaks on Telegram."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from superagent.config.sources.telegram import TelegramSettings
from superagent.connectors.records import Address, Attachment, CheckResult, Message, Reaction
from superagent.connectors.sources import markup
from superagent.connectors.sources.base import (
    Accept,
    Cursor,
    Rejected,
    Source,
    Undeliverable,
)
from superagent.connectors.sources.checks import results
from superagent.connectors.sources.telegram import entities
from superagent.connectors.sources.telegram.albums import Albums, count_parts, without_last_album
from superagent.connectors.sources.telegram.api import Migrated, TelegramApi
from superagent.connectors.sources.telegram.parser import Agent, Json, key_of
from superagent.connectors.sources.telegram.reader import TelegramReader, is_in_chat
from superagent.util.clock import Clock

_PAGE = 100
_ALBUM_SECONDS = 1.5


class TelegramSource(Source):
    finds_what_it_sent = False

    def __init__(self, settings: TelegramSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._api = TelegramApi(settings, clock)

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        """Polls for updates. Telegram holds each one until a later poll's offset confirms it.

        The offset is not stored, and is sent only once. After an idle week the numbering starts anywhere, and an old
        offset would confirm updates that nobody has seen.
        """
        me = await self._api.read("getMe")
        reader = TelegramReader(self._api, Agent(self._settings.source_name, me["id"], me["username"]), self._clock)
        history = cursor is None or cursor["history"]
        updates = await self._poll(offset=None, wait=0)
        albums = Albums()
        while True:
            updates = await self._with_whole_albums(updates)
            is_full = len(updates) == _PAGE
            if is_full:
                updates = without_last_album(updates)
            for update in albums.join(updates):
                if trigger := await reader.update(update, history):
                    await accept([trigger], {"history": history})
            history = history and is_full
            await accept([], {"history": history})
            offset = updates[-1]["update_id"] + 1 if updates else None
            updates = await self._poll(offset, wait=0 if history else self._settings.heartbeat_seconds)

    async def _with_whole_albums(self, updates: list[Json]) -> list[Json]:
        """Asks again, confirming nothing, until no more parts of an album come. Nothing marks the last one."""
        parts = 0
        while parts < count_parts(updates) and len(updates) < _PAGE:
            parts = count_parts(updates)
            await self._clock.sleep(_ALBUM_SECONDS)
            updates = await self._poll(offset=None, wait=0)
        return updates

    async def _poll(self, offset: int | None, wait: int) -> list[Json]:
        updates = await self._api.read(
            "getUpdates",
            seconds=wait + self._settings.heartbeat_seconds,
            offset=offset,
            limit=_PAGE,
            timeout=wait,
            allowed_updates=["message", "edited_message"],
        )
        return list(updates)

    async def send(self, message: Message, uncertain: bool) -> str:
        """Sends a message. An uncertain one may appear twice: a bot has no idempotency key and cannot read history."""
        try:
            return await self._post(_chat_of(message.room), message, _address_of(message), plain=False)
        except Migrated as moved:  # The supergroup numbers its messages afresh, so there is none to reply to.
            return await self._post(moved.chat, message, {}, plain=False)

    async def _post(self, chat: int, message: Message, address: Address, plain: bool) -> str:
        folded = entities.render_folded(message.text, message.details, plain) if message.details.strip() else None
        as_file = bool(message.details.strip()) and not folded
        limit = entities.MAX_CAPTION_UNITS if as_file else entities.MAX_UNITS
        text, formatting = folded or entities.render(message.text, limit, plain)
        place = _place(chat, address)
        if message.is_status:
            place["disable_notification"] = True
        try:
            if as_file:
                files = {"document": (markup.DETAILS_FILE, markup.details_file(message.text, message.details))}
                sent = await self._api.call("sendDocument", files, caption=text, caption_entities=formatting, **place)
            else:
                place["link_preview_options"] = {"is_disabled": True}
                sent = await self._api.call("sendMessage", text=text, entities=formatting, **place)
        except Rejected as refusal:
            if plain or not formatting or isinstance(refusal, Migrated):
                raise
            # One entity that Telegram dislikes costs the whole message, and its errors have no codes to tell that by.
            return await self._post(chat, message, address, plain=True)
        return key_of(chat, sent["message_id"])

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        """Sends a picture as a photo, unless Telegram refuses its shape or type, and all else as a document."""
        chat = _chat_of(message.room)
        place = _place(chat, _address_of(message))
        upload = (file.name, file.data, file.media_type)
        sent = None
        if file.media_type.startswith("image/"):
            with suppress(Rejected):
                sent = await self._api.call("sendPhoto", {"photo": upload}, caption=file.name, **place)
        sent = sent or await self._api.call("sendDocument", {"document": upload}, **place)
        return key_of(chat, sent["message_id"])

    async def edit(self, sent: str, message: Message) -> None:
        chat, _, number = sent.partition(":")
        text, _ = entities.render(message.text, entities.MAX_UNITS, plain=True)
        place: Json = {"chat_id": int(chat), "message_id": int(number), "link_preview_options": {"is_disabled": True}}
        try:
            await self._api.call("editMessageText", text=text, **place)
        except Rejected as refusal:
            if "message is not modified" not in str(refusal):
                raise

    async def react(self, reaction: Reaction) -> None:
        chat = _chat_of(reaction.room)
        message = reaction.address["message"]
        emoji = {"type": "emoji", "emoji": self._settings.reaction}
        await self._api.call("setMessageReaction", chat_id=chat, message_id=message, reaction=[emoji])

    async def who_has_left(self, room: str, accounts: Sequence[str]) -> list[str]:
        leavers = []
        for account in accounts:
            with suppress(Rejected):  # Telegram may refuse to say, unless the bot is an admin.
                if not await is_in_chat(self._api, _chat_of(room), int(account.partition(":")[2])):
                    leavers.append(account)
        return leavers

    async def check(self) -> list[CheckResult]:
        return await results("Telegram", self._checks())

    async def _checks(self) -> AsyncIterator[CheckResult]:
        me = await self._api.read("getMe")
        yield CheckResult(True, f"{self._api.token_variable} signs in as @{me['username']}.")
        if (await self._api.read("getWebhookInfo"))["url"]:
            yield CheckResult(False, "The bot has a webhook, which blocks long polling. Call deleteWebhook.")
        if not me.get("can_join_groups"):
            yield CheckResult(False, "The bot cannot join groups. Send /setjoingroups to @BotFather.")
        if me.get("can_read_all_group_messages"):
            yield CheckResult(True, "Privacy mode is off, so unmentioned messages arrive.")
        else:
            yield CheckResult(
                False,
                "Privacy mode is on, so unmentioned messages arrive only from groups where the bot is an admin. "
                "Turn it off with /setprivacy at @BotFather, then add the bot to its groups again.",
            )

    async def aclose(self) -> None:
        await self._api.aclose()


def _address_of(message: Message) -> Address:
    return message.address or ({"message": int(message.thread.partition(":")[2])} if message.thread else {})


def _place(chat: int, address: Address) -> Json:
    """Returns the arguments that put a message into a chat's topic, as a reply."""
    place: Json = {"chat_id": chat, "message_thread_id": address.get("topic")}
    if address:
        place["reply_parameters"] = {"message_id": address["message"], "allow_sending_without_reply": True}
    return place


def _chat_of(room: str) -> int:
    try:
        return int(room.partition(":")[2])
    except ValueError:
        raise Undeliverable(
            f"{room} is not a Telegram chat. Name the room by the chat's id, which is a number."
        ) from None
