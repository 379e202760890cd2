"""Turns Telegram's updates into Triggers, and looks up whether each sender is in the group."""

from superagent.connectors.records import Incoming
from superagent.connectors.sources.base import Rejected
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.lookups import Lookup
from superagent.connectors.sources.parsed import Parsed
from superagent.connectors.sources.telegram import parser
from superagent.connectors.sources.telegram.api import TelegramApi
from superagent.connectors.sources.telegram.parser import Agent, Json
from superagent.util.clock import Clock

_REMEMBERED_TEXTS = 2_000


class TelegramReader:
    def __init__(self, api: TelegramApi, agent: Agent, clock: Clock) -> None:
        self._api = api
        self._agent = agent
        self._belongs: Lookup[tuple[int, int], bool] = Lookup(lambda who: self._ask_membership(*who), clock)
        self._texts: dict[str, str] = {}

    async def update(self, update: Json, history: bool) -> Incoming | None:
        with skipping_unreadable("Telegram"):
            return await self._read(update, history)
        return None

    async def _read(self, update: Json, history: bool) -> Incoming | None:
        message = update.get("message") or update.get("edited_message")
        if message and (departure := parser.departure_in(message, self._agent)):
            return departure
        if not message or not (parsed := parser.parse(message, self._agent, await self._is_member(message))):
            return None
        changed = self._note_text(parsed)
        if "edited_message" in update:
            # Link previews and reactions also come as edits.
            if not changed or "edit_date" not in message:
                return None
            parsed = parser.as_edit(parsed, message)
        return await parsed.as_history(history).with_files(self._api.fetch)

    def _note_text(self, parsed: Parsed) -> bool:
        """Remembers a message's text, and tells whether it differs from the one remembered before."""
        before = self._texts.pop(parsed.trigger.key, None)
        self._texts[parsed.trigger.key] = parsed.words
        if len(self._texts) > _REMEMBERED_TEXTS:
            del self._texts[next(iter(self._texts))]
        return before != parsed.words

    async def _is_member(self, message: Json) -> bool:
        """Tells whether the sender is in the group. People can comment on a channel's posts without joining it."""
        if not (author := parser.author_of(message)):
            return False
        return message["chat"]["type"] != "supergroup" or await self._belongs((message["chat"]["id"], author))

    async def _ask_membership(self, chat: int, user: int) -> bool:
        try:
            return await is_in_chat(self._api, chat, user)
        except Rejected:
            return False


async def is_in_chat(api: TelegramApi, chat: int, user: int) -> bool:
    member = await api.read("getChatMember", chat_id=chat, user_id=user)
    return bool(member.get("is_member", member["status"] not in ("left", "kicked")))
