"""Queues Effects and changes their state. `messaging/outbox.py` sends them."""

import uuid
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from superagent.connectors.forges.base import LineComment
from superagent.connectors.records import Address, TriggerKind
from superagent.domain import audience, decisions, transitions
from superagent.store.columns import from_json, to_json
from superagent.store.kinds import Decision, EffectKind, EffectState, Ground, WakeKind
from superagent.store.tables import Effect, Trigger
from superagent.store.transaction import Reader, Tx

UNSENT = (EffectState.PENDING, EffectState.SENDING)
_RECENT_EFFECTS = 2000


@dataclass(frozen=True)
class Payload:
    """What an Effect is to do. `server/handlers.py` pairs each subclass with the Courier that delivers it."""

    kind: ClassVar[EffectKind]

    @classmethod
    def of(cls, effect: Effect) -> Self:
        assert effect.kind is cls.kind
        return from_json(cls, effect.payload)


@dataclass(frozen=True, kw_only=True)
class SendMessage(Payload):
    kind = EffectKind.MESSAGE
    room: str
    text: str
    details: str = ""
    thread: str = ""
    address: Address = field(default_factory=dict)
    private: bool = False
    is_status: bool = False
    files: tuple[int, ...] = ()
    """The Attachments that go with it."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The idempotency key that the service sees. It is random, as an Effect's key is unique only in this database."""


@dataclass(frozen=True, kw_only=True)
class SendFile(SendMessage):
    """One file of a message in a chat. It has its own Effect, so that a retry repeats neither text nor other files."""

    kind = EffectKind.FILE


@dataclass(frozen=True, kw_only=True)
class EditMessage(Payload):
    kind = EffectKind.MESSAGE_EDIT
    line: int
    """The Trigger that the message is kept as."""
    sent: str
    """What its Source has returned for it."""
    room: str
    thread: str
    key: str
    text: str


@dataclass(frozen=True)
class AddReaction(Payload):
    kind = EffectKind.REACTION
    room: str
    address: Address


@dataclass(frozen=True)
class Publish(Payload):
    kind = EffectKind.PUBLICATION
    proposal: int


@dataclass(frozen=True)
class RefreshPullRequest(Payload):
    kind = EffectKind.REFRESH
    proposal: int
    uploads_files: bool = False


@dataclass(frozen=True)
class PostVerdict(Payload):
    kind = EffectKind.VERDICT
    issue: int


@dataclass(frozen=True, kw_only=True)
class ForgeAct(Payload):
    """Something to do on a repository's forge. Its outcome ends the Job that has asked for it, if there is one."""

    repo: str
    job: int | None = None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True, kw_only=True)
class FileIssue(ForgeAct):
    kind = EffectKind.ISSUE
    title: str
    body: str
    finding: int | None = None


@dataclass(frozen=True, kw_only=True)
class RerunCi(ForgeAct):
    kind = EffectKind.RERUN
    commit: str


@dataclass(frozen=True, kw_only=True)
class PostReview(ForgeAct):
    kind = EffectKind.REVIEW
    thread: str
    commit: str
    summary: str
    comments: tuple[LineComment, ...]


def queue(tx: Tx, payload: Payload, key: str, lane: str, task_id: int | None = None) -> None:
    """Puts an Effect into the outbox, unless one with the same key has been there."""
    if not tx.first(Effect, key=key):
        tx.insert(Effect, kind=payload.kind, key=key, lane=lane, payload=to_json(payload), task_id=task_id)
        tx.wake(WakeKind.OUTBOX, lane)


def say(
    tx: Tx,
    key: str,
    to: Trigger | str,
    text: str,
    task_id: int | None = None,
    details: str = "",
    files: tuple[int, ...] = (),
) -> None:
    """Answers a Trigger on its thread, or starts a thread in a room."""
    if isinstance(to, str):
        message = SendMessage(room=to, text=text, details=details, private=bool(audience.of_room(tx, to).circles))
    else:
        message = replace(_reply(to, text), details=details)
    lane = f"{message.room} {message.thread}"
    queue(tx, replace(message, files=files), key, lane, task_id)
    if tx.settings.sources.of(message.room).messenger:
        for file_id in files:
            alone = SendFile(
                room=message.room,
                thread=message.thread,
                address=message.address,
                private=message.private,
                text="",
                files=(file_id,),
            )
            queue(tx, alone, f"{key} file {file_id}", lane, task_id)


def post_status(tx: Tx, task_id: int, to: Trigger, text: str) -> None:
    queue(tx, replace(_reply(to, text), is_status=True), status_key(task_id), f"{to.room} {to.thread}", task_id)


def status_key(task_id: int) -> str:
    return f"status {task_id}"


def _reply(to: Trigger, text: str) -> SendMessage:
    return SendMessage(room=to.room, thread=to.thread, address=to.address, private=bool(to.circle), text=text)


def answer(
    tx: Tx,
    trigger: Trigger,
    text: str,
    decision: Decision,
    reason: str,
    ground: Ground | None = None,
    details: str = "",
) -> None:
    """Gives a Trigger its one answer, and records that as its Decision."""
    say(tx, f"answer to {trigger.id}", trigger, text, details=details)
    decisions.record(tx, trigger, decision, reason, ground=ground, answered=True)


def undelivered_answer(tx: Reader, trigger: Trigger) -> str:
    """Returns why the answer to a Trigger has not arrived, or nothing if no attempt has failed."""
    effect = tx.first(Effect, key=f"answer to {trigger.id}") if trigger.answered else None
    return effect.error if effect and effect.state is not EffectState.SENT else ""


def last_send_error(tx: Reader, source: str) -> str:
    """Returns why the last message that was tried through a Source has not arrived, or nothing if it has."""
    newest = tx.last(Effect)
    recent = Effect.id > (newest.id if newest else 0) - _RECENT_EFFECTS
    was_tried = (Effect.state == EffectState.SENT) | (Effect.error != "")
    tried = tx.last(Effect, recent, was_tried, Effect.lane.startswith(f"{source}:"), kind=EffectKind.MESSAGE)
    return tried.error if tried and tried.state is not EffectState.SENT else ""


def acknowledge(tx: Tx, trigger: Trigger) -> None:
    """Marks a request with a reaction as taken on, where its Source has reactions."""
    wants_a_sign = trigger.explicit and not trigger.answered and trigger.kind is not TriggerKind.REMINDER
    if wants_a_sign and has_reactions(tx, trigger):
        queue(tx, AddReaction(trigger.room, trigger.address), f"reaction to {trigger.id}", f"{trigger.room} reactions")


def has_reactions(tx: Reader, trigger: Trigger) -> bool:
    return tx.settings.sources.of(trigger.room).reactions


def begin_attempt(tx: Tx, effect: Effect, uncertain: bool, lease_seconds: float) -> Effect:
    move(tx, effect, EffectState.SENDING, effect.error)
    tx.update(Effect, effect.id, uncertain=uncertain, attempts=effect.attempts + 1, retry_at=tx.now + lease_seconds)
    return tx.get(Effect, effect.id)


def retry_later(tx: Tx, effect: Effect, error: str, seconds: float, uncertain: bool) -> None:
    move(tx, effect, EffectState.PENDING, error)
    tx.update(Effect, effect.id, uncertain=uncertain, retry_at=tx.now + seconds)


def is_current_attempt(tx: Reader, attempt: Effect) -> bool:
    """Whether an attempt has neither been cancelled nor taken over by another replica."""
    return tx.first(Effect, id=attempt.id, state=EffectState.SENDING, attempts=attempt.attempts) is not None


def renew_lease(tx: Tx, attempt: Effect, lease_seconds: float) -> bool:
    """Returns False if the attempt is no longer the current one."""
    if not is_current_attempt(tx, attempt):
        return False
    tx.update(Effect, attempt.id, retry_at=tx.now + lease_seconds)
    return True


def cancel_unsent(tx: Tx, task_id: int) -> None:
    """Cancels a Task's Effects. A publication is only made due, since the outbox must look whether it has arrived."""
    for effect in tx.find(Effect, task_id=task_id, state=UNSENT):
        if effect.kind is not EffectKind.PUBLICATION:
            move(tx, effect, EffectState.CANCELLED, effect.error)
        elif effect.state is EffectState.PENDING:
            tx.update(Effect, effect.id, retry_at=0)
        tx.wake(WakeKind.OUTBOX, effect.lane)


def move(tx: Tx, effect: Effect, state: EffectState, error: str = "") -> None:
    """Changes the state of an Effect that was read in this transaction."""
    transitions.EFFECT.check(effect.state, state)
    tx.update(Effect, effect.id, state=state, error=error)
