"""Asks the Sources who has left their rooms, since a service does not tell of every departure."""

import logging

import sqlalchemy as sa

from superagent.config.sources import source_of
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.sources.registry import Sources
from superagent.domain import presence
from superagent.messaging.intake import private_rooms
from superagent.store.database import Store
from superagent.store.kinds import WakeKind
from superagent.store.tables import Presence, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
_EVERY_SECONDS = 3600
_IS_ONLY_A_MEMBER = Trigger.person == Trigger.sender
_READS_A_PRIVATE_ROOM = sa.exists().where(
    Presence.person == Trigger.person, Presence.circle == Trigger.room, ~Presence.alone
)


async def take(store: Store, sources: Sources, _: str) -> None:
    await store.write(_schedule)
    for room, accounts in (await store.read(_members)).items():
        asked = store.clock.now()
        try:
            leavers = await sources[source_of(room)].who_has_left(room, accounts)
        except Exception as error:  # No answer removes nobody, and must not keep the other rooms from being asked.
            log.warning("Cannot ask who is still in %s: %s", room, describe(error))
            continue
        for account in leavers:
            await store.write(private_rooms.note_departure, room, account, asked)


def _schedule(tx: Tx) -> None:
    tx.wake(WakeKind.ROLL_CALL, at=tx.now + _EVERY_SECONDS)


def _members(tx: Reader) -> dict[str, list[str]]:
    """Returns for each room the accounts that may read it, or make requests, only because they are in it."""
    query = sa.select(Trigger.room, Trigger.sender, _IS_ONLY_A_MEMBER).distinct()
    query = query.where(~Trigger.bot, _IS_ONLY_A_MEMBER | _READS_A_PRIVATE_ROOM, presence.SHOWS_MEMBERSHIP)
    members: dict[str, list[str]] = {}
    for room, account, is_only_a_member in tx.connection.execute(query):
        source = tx.settings.sources.configured().get(source_of(room))
        # A forge tells who may write, and a person who is listed by name needs no such right to read there.
        if source and (is_only_a_member or not isinstance(source, ForgeSettings)):
            members.setdefault(room, []).append(account)
    return members
