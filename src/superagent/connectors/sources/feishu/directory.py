"""Looks up the agent, chats and people's names on Feishu, and caches them for long because every call is metered."""

from contextlib import suppress

from superagent.connectors.sources.base import Rejected
from superagent.connectors.sources.feishu.api import BOT, CHATS, FeishuApi
from superagent.connectors.sources.feishu.parser import Agent, Chat
from superagent.connectors.sources.lookups import FRESH_SECONDS, Lookup
from superagent.util.clock import Clock

_HOUR, _DAY = 3_600, 86_400


class Directory:
    def __init__(self, api: FeishuApi, app_id: str, clock: Clock) -> None:
        self._api = api
        self._app_id = app_id
        self._agent = Lookup(self._ask_agent, clock, lambda _: _DAY)
        # Only a public chat is asked about often, because it is taking a private one for public that does harm.
        self._chat = Lookup(self._ask_chat, clock, lambda chat: _HOUR if chat.private else FRESH_SECONDS)
        self._members = Lookup(self._ask_members, clock, lambda _: _DAY)
        self._name = Lookup(self._ask_name, clock, lambda _: _DAY)

    async def agent(self) -> Agent:
        return await self._agent(self._app_id)

    async def chat(self, chat: str) -> Chat:
        return await self._chat(chat)

    async def name(self, chat: str, person: str) -> str:
        return await self._name((chat, person))

    async def has_left(self, chat: str, person: str) -> bool:
        """Goes by a list that is up to a day old, and by a new one before it says yes. A refusal proves nothing."""
        if await self._lacks(chat, person):
            self._members.forget(chat)
        return await self._lacks(chat, person)

    async def _lacks(self, chat: str, person: str) -> bool:
        members = await self._members(chat)
        return bool(members) and person not in members

    async def _ask_agent(self, app_id: str) -> Agent:
        bot = (await self._api.read(BOT))["bot"]
        return Agent(app_id, bot["open_id"], bot["app_name"])

    async def _ask_chat(self, chat: str) -> Chat:
        with suppress(Rejected):
            found = await self._api.read(f"{CHATS}/{chat}")
            is_internal = found.get("external") is False
            return Chat(private=found.get("chat_type") != "public", internal=is_internal, name=found.get("name") or "")
        return Chat()

    async def _ask_members(self, chat: str) -> dict[str, str]:
        with suppress(Rejected):
            return {member["member_id"]: member["name"] async for member in self._api.pages(f"{CHATS}/{chat}/members")}
        return {}

    async def _ask_name(self, who: tuple[str, str]) -> str:
        chat, person = who
        if person not in await self._members(chat):
            # The person has just joined, and may have made the chat an external one by that.
            self._members.forget(chat)
            self._chat.forget(chat)
        return (await self._members(chat)).get(person, "")
