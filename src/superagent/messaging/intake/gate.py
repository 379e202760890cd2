"""The Gate decides who may ask for what. Authority comes from here and never from the text of a Trigger."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

import sqlalchemy as sa

from superagent.config.settings import Admit, Mode
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.records import WRITTEN, Incoming
from superagent.domain import revisions, versions
from superagent.store.kinds import Ground, RevisionKind
from superagent.store.tables import Finding, Subscription, Trigger
from superagent.store.transaction import Reader

_BOT_RUN = 4
_BOT_RUN_SECONDS = 600
_CLOCK_SKEW_SECONDS = 30
_ON_THE_THREAD = (Trigger.room == sa.bindparam("room"), Trigger.thread == sa.bindparam("thread"))
_PAST = sa.select(
    sa.select(Trigger.id).where(Trigger.key == sa.bindparam("key")).scalar_subquery(),
    sa.select(Trigger.id)
    .where(Trigger.sender == sa.bindparam("sender"), Trigger.created > sa.bindparam("since"))
    .where(Trigger.time > sa.bindparam("earliest"), Trigger.time < sa.bindparam("latest"))
    .limit(1)
    .offset(sa.bindparam("allowed"))
    .scalar_subquery()
    .is_not(None),
    sa.select(Trigger.own)
    .where(*_ON_THE_THREAD, sa.or_(*(Trigger.kind == kind for kind in sorted(WRITTEN))))
    .order_by(Trigger.id.desc())
    .limit(1)
    .scalar_subquery(),
)


class Past(NamedTuple):
    """What the stored Triggers say about a new one. One statement finds it all, since every Trigger needs it."""

    stored_as: int | None = None
    is_beyond_the_rate: bool = False
    follows_the_agent: bool | None = False

    @classmethod
    def of(cls, tx: Reader, incoming: Incoming, key: str) -> Self:
        earliest, latest = _sent_within(tx, incoming, 60)
        sender = {
            "sender": incoming.sender,
            "since": tx.now - 60,
            "earliest": earliest,
            "latest": latest,
            "allowed": tx.settings.limits.triggers_per_minute - 1,
        }
        place = {"key": key, "room": incoming.room, "thread": incoming.thread}
        return cls(*tx.connection.execute(_PAST, sender | place).one())


@dataclass(frozen=True)
class Admission:
    person: str | None = None
    explicit: bool = False
    dropped: str = ""
    """Why the Trigger is dropped. It is empty for one that is admitted."""
    visible: bool = True
    ground: Ground | None = None
    is_excess: bool = False
    """Whether it is past the rate limit, and from no listed human. It is then counted and not stored."""


def judge(
    tx: Reader, incoming: Incoming, past: Past, original: Trigger | None, is_new_error: bool = False
) -> Admission:
    if incoming.drop:
        return Admission(dropped=incoming.drop, visible=False, is_excess=past.is_beyond_the_rate)
    if incoming.own:
        return Admission(dropped="The agent's own message")
    if is_new_error:
        excess = _too_many_errors(tx, incoming)
        return Admission(dropped=excess, is_excess=bool(excess))
    if incoming.kind not in WRITTEN and incoming.history:
        return Admission(dropped="From before the Source first started")
    if incoming.kind not in WRITTEN:
        return Admission(dropped=_flooding(tx, past), is_excess=past.is_beyond_the_rate)
    admit = tx.settings.room(incoming.room).admit
    listed = tx.settings.person(incoming.sender)
    # Being in a chat that anyone may join gives no authority, but the right to write to a repository does.
    on_forge = isinstance(tx.settings.sources.of(incoming.room), ForgeSettings)
    as_member = incoming.member and (admit is Admit.MEMBERS or (admit is Admit.ANYONE and on_forge))
    member = incoming.sender if as_member else None
    person = listed.name if listed else member
    if person is None and admit is not Admit.ANYONE:
        reason = f"{incoming.sender} is not listed, and the room does not admit them"
        return Admission(
            dropped=reason, visible=False, ground=Ground.UNLISTED_SENDER, is_excess=past.is_beyond_the_rate
        )
    if incoming.history:
        return Admission(person, dropped="From before the Source first started")
    if original and (original.sender != incoming.sender or _latest_text(tx, original) == incoming.text):
        return Admission(person, dropped="An edit that changes nothing, or by someone else", visible=False)
    if excess := _flooding(tx, past):
        return Admission(person, dropped=excess, visible=False, is_excess=person is None or incoming.bot)
    if excess := _bots_only(tx, incoming):
        return Admission(person, dropped=excess, visible=False)
    # An edit of a request does not count as a second request.
    if person is None or incoming.bot or (original and _is_a_request(tx, original)):
        return Admission(person)
    if not incoming.addressed and not original and past.follows_the_agent and _answers_the_agent(tx, incoming):
        return Admission(person, explicit=True, ground=Ground.UNDER_OWN_MESSAGE)
    return Admission(person, incoming.addressed)


def keeps_from_router(tx: Reader, trigger: Trigger) -> str:
    """Returns why the mode or a filter keeps an inferred Trigger from the Router, or nothing if neither does."""
    if revisions.mode_of(tx, trigger.room) is Mode.OFF:
        return "The mode is off"
    matching = (name for name, text in revisions.in_force(tx, RevisionKind.FILTER).items() if _matches(text, trigger))
    return next((f"It matches the filter {name}" for name in matching), "")


def _matches(trigger_filter: str, trigger: Trigger) -> bool:
    """A filter has any of `from:SENDER`, `in:ROOM`, `kind:KIND` and words that the text holds; each may have `*`."""
    fields = {"from": trigger.sender, "in": trigger.room, "kind": trigger.kind}
    words = []
    for word in trigger_filter.lower().split():
        field, _, pattern = word.partition(":")
        if field not in fields or not pattern:
            words.append(word)
        elif not _fits(fields[field], pattern):
            return False
    return _fits(" ".join(trigger.text.split()), f"*{' '.join(words)}*")


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text.lower(), pattern.replace("[", "[[]").replace("?", "[?]"))


def _is_a_request(tx: Reader, message: Trigger) -> bool:
    return tx.first(Trigger, Trigger.id.in_(versions.of(message)), explicit=True) is not None


def _latest_text(tx: Reader, original: Trigger) -> str:
    return (tx.last(Trigger, original_id=original.id, visible=True) or original).text


def _answers_the_agent(tx: Reader, incoming: Incoming) -> bool:
    """Whether a message that comes right after the agent's own is meant for it, and has no Task to go to."""
    is_for_another = incoming.text.lstrip().startswith("@")
    place = {"room": incoming.room, "thread": incoming.thread}
    # A stranger can make the agent say whom to ask, and that must not turn the next remark into a request.
    has_a_stranger = tx.first(Trigger, ground=Ground.UNLISTED_SENDER, **place)
    return not (is_for_another or has_a_stranger or tx.first(Subscription, **place))


def _sent_within(tx: Reader, incoming: Incoming, seconds: float) -> tuple[float, float]:
    """Returns the times between which another Trigger counts as sent together with this one.

    A catch-up stores at once what was sent over hours. A time that cannot be true sets a Trigger apart from no other.
    """
    sent = incoming.time.timestamp() if incoming.time else tx.now
    if incoming.backdated or sent > tx.now + _CLOCK_SKEW_SECONDS:
        return -math.inf, math.inf
    return sent - seconds, sent + seconds


def _too_many_errors(tx: Reader, incoming: Incoming) -> str:
    """Limits new kinds of error alone, so that a storm of one error cannot crowd out the first event of another."""
    limit = tx.settings.limits.triggers_per_minute
    recent = tx.count(Finding, Finding.created > tx.now - 60, room=incoming.room)
    return f"More than {limit} new errors a minute" if recent >= limit else ""


def _flooding(tx: Reader, past: Past) -> str:
    limit = tx.settings.limits.triggers_per_minute
    return f"More than {limit} Triggers a minute from one sender" if past.is_beyond_the_rate else ""


def _bots_only(tx: Reader, incoming: Incoming) -> str:
    """Returns a reason to drop the message if bots keep answering each other or us. One bot's alerts may go on."""
    if not incoming.bot:
        return ""
    recent = tx.find(Trigger, Trigger.kind.in_(WRITTEN), room=incoming.room, limit=_BOT_RUN, newest=True)
    earliest, latest = _sent_within(tx, incoming, _BOT_RUN_SECONDS)
    close = [other for other in recent if other.created > tx.now - _BOT_RUN_SECONDS and earliest < other.time < latest]
    run = [other for other in close if other.bot or other.own]
    exchange = len({other.sender for other in run}) > 1 or {other.thread for other in run} == {incoming.thread}
    return "Only bots have been talking here" if len(run) == _BOT_RUN and exchange else ""
