"""Who counts as listed now. The Gate records who did when a Trigger arrived."""

import sqlalchemy as sa

from superagent.config.settings import Admit, Settings
from superagent.config.sources.forges import ForgeSettings
from superagent.domain import presence
from superagent.store.tables import Trigger
from superagent.store.transaction import Reader


def is_listed(tx: Reader, name: str) -> bool:
    """Whether the `person` of some Trigger may still make requests.

    Someone who is listed only as the member of a room has their account for a name, and is listed until they leave it.
    """
    if tx.settings.person_named(name) or tx.settings.person(name):
        return True
    as_a_member = (Trigger.sender == name, Trigger.person == name, presence.SHOWS_MEMBERSHIP)
    rooms = sa.select(Trigger.room).where(*as_a_member).distinct()
    return any(_admits_members(tx.settings, room) for room in tx.connection.scalars(rooms).all())


def _admits_members(settings: Settings, room: str) -> bool:
    admit = settings.room(room).admit
    return admit is Admit.MEMBERS or (admit is Admit.ANYONE and isinstance(settings.sources.of(room), ForgeSettings))
