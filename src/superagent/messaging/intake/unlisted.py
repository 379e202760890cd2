"""What happens when someone who is not listed addresses the agent: maintainers get the line that admits them."""

import itertools
import re
import shlex

from superagent.config.settings import Settings
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.records import Incoming
from superagent.domain import effects, incidents
from superagent.store.kinds import IncidentKind
from superagent.store.tables import Incident, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line, some

_KEY = "unlisted "
_MOST_OPEN = 100
_TOLD_IN_AN_HOUR = 60


def note(tx: Tx, incoming: Incoming, trigger: Trigger) -> None:
    """Makes one item for each account, however often it writes, and tells the sender once whom to ask."""
    if not incoming.addressed or incoming.bot or incoming.history:
        return
    key = _KEY + trigger.sender
    item = incidents.ongoing(tx, key)
    if not item:
        # As it counts as alerted, it waits in the panel, and no stranger can make the agent write to the maintainers.
        item_id = tx.insert(Incident, kind=IncidentKind.UNLISTED, key=key, text=_text(tx, trigger), alerted=True)
        item = tx.get(Incident, item_id)
        for oldest in _open_items(tx)[:-_MOST_OPEN]:
            tx.update(Incident, oldest.id, ended=tx.now)
    lately = tx.count(Incident, Incident.created > tx.now - 3600, kind=IncidentKind.UNLISTED)
    if _is_set_up(tx.settings, incoming) and not item.dismissed and lately <= _TOLD_IN_AN_HOUR:
        maintainers = [person.name for person in tx.settings.people if person.maintainer]
        whom = f"a maintainer ({some(maintainers)})" if maintainers else "whoever runs me"
        text = f"I work only for people who are listed, and you are not. Ask {whom} to add you, and then write again."
        effects.say(tx, f"{_KEY}{item.id}", trigger, text)


def follow_settings(tx: Tx) -> None:
    """Ends the items of those who are listed now, and keeps the names that the others suggest unused."""
    for item in _open_items(tx):
        account = item.key.removeprefix(_KEY)
        last = tx.last(Trigger, sender=account)
        if tx.settings.person(account) or not last:
            tx.update(Incident, item.id, ended=tx.now)
        else:
            tx.update(Incident, item.id, text=_text(tx, last))


def _open_items(tx: Reader) -> list[Incident]:
    return tx.find(Incident, Incident.ended.is_(None), kind=IncidentKind.UNLISTED)


def _is_set_up(settings: Settings, incoming: Incoming) -> bool:
    """Whether the room has a table, or is one of the team's repositories and the sender may write to it."""
    on_a_forge = isinstance(settings.sources.of(incoming.room), ForgeSettings)
    return settings.room(incoming.room) in settings.rooms or (on_a_forge and incoming.member)


def _text(tx: Reader, trigger: Trigger) -> str:
    account = one_line(trigger.sender, 200)
    place = "in private" if trigger.circle else f"in {one_line(trigger.room)}"
    command = shlex.join(["superagent", "people", "add", _unused_name(tx.settings, trigger), account])
    return f"{account} has written to the agent {place}, and is not listed. To admit them:\n{command}"


def _unused_name(settings: Settings, trigger: Trigger) -> str:
    """Anyone can choose their display name. With a listed person's, the command would give them that one's rights."""
    words = re.findall(r"\w+", trigger.sender_name or trigger.sender.partition(":")[2])
    name = "-".join(words).lower()[:30] or "someone"
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if not settings.person_named(candidate))
