"""Sends Effects. Those of one lane leave in order, and each is retried through an outage."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

from superagent.config.sources import source_of
from superagent.connectors.records import Incoming, Message, Reaction
from superagent.connectors.sources.base import RetryLater, Undeliverable
from superagent.connectors.sources.registry import Sources
from superagent.domain import effects
from superagent.messaging.intake import accepting, gate
from superagent.store.database import Store
from superagent.store.kinds import EffectKind, EffectState, WakeKind
from superagent.store.tables import Effect, Trigger
from superagent.store.transaction import Tx
from superagent.util.concurrency import backoff
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
_LEASE_SECONDS = 15
"""For this long an attempt keeps other replicas from its Effect, since a replica that seems dead may still send."""
Record = Callable[[Tx], None]


class Courier:
    """Delivers one kind of Effect."""

    patience_seconds: ClassVar[float] = 7 * 86400

    def confirm(self, tx: Tx, effect: Effect) -> bool:
        """Returns whether an Effect is still wanted. It is asked before an attempt, if none can have arrived yet."""
        return True

    async def deliver(self, effect: Effect) -> Record:
        """Sends the Effect, and returns what to write in the transaction that marks it as sent."""
        raise NotImplementedError

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        log.warning("A %s for %s was refused for good: %s", effect.kind, effect.lane, cause)


class Messages(Courier):
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.SendMessage.of(effect)
        message = Message(
            key=payload.key,
            room=payload.room,
            thread=payload.thread,
            text=payload.text,
            details=payload.details,
            address=payload.address,
            created=effect.created,
        )
        source = source_of(message.room)
        key = await self._sources[source].send(message, effect.uncertain) or message.key

        def record(tx: Tx) -> None:
            """Keeps it as a Trigger of our own, so that its echo is known and answers to it find their thread."""
            said = Incoming(
                key=key,
                room=message.room,
                thread=message.thread or key,
                sender=f"{source}:superagent",
                text=message.text,
                own=True,
                private=payload.private,
            )
            echo = accepting.stored(tx, said.room, key)
            trigger_id = echo.id if echo else accepting.record(tx, said, gate.judge(tx, said, gate.Past(), None))
            tx.update(Trigger, trigger_id, task_id=effect.task_id, details=payload.details)

        return record


class Reactions(Courier):
    patience_seconds = 300

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.AddReaction.of(effect)
        await self._sources[source_of(payload.room)].react(Reaction(room=payload.room, address=payload.address))
        return lambda tx: None


class Outbox:
    def __init__(self, store: Store, couriers: Mapping[EffectKind, Courier]) -> None:
        self._store = store
        self._couriers = couriers

    async def drain(self, lane: str) -> None:
        while effect := await self._store.write(self._claim, lane):
            if self._store.shared and self._store.clock.now() > effect.retry_at - _LEASE_SECONDS / 2:
                continue  # This replica was frozen after its claim, which may run out before it has sent anything.
            courier = self._couriers[effect.kind]
            try:
                outcome = partial(_sent, record=await courier.deliver(effect))
            except Exception as error:
                await self._store.write(self._failed, effect, error)
            else:
                await self._store.write(outcome, effect)

    def _claim(self, tx: Tx, lane: str) -> Effect | None:
        while effect := tx.first(Effect, state=effects.UNSENT, lane=lane):
            if effect.retry_at > tx.now:
                tx.wake(WakeKind.OUTBOX, lane, effect.retry_at)
                return None
            uncertain = effect.uncertain or effect.state is EffectState.SENDING
            if uncertain or self._couriers[effect.kind].confirm(tx, effect):
                return effects.begin_attempt(tx, effect, uncertain, _LEASE_SECONDS if tx.is_shared else 0)
            effects.move(tx, effect, EffectState.CANCELLED, effect.error)
        return None

    def _failed(self, tx: Tx, effect: Effect, error: Exception) -> None:
        if tx.get(Effect, effect.id).state is not EffectState.SENDING:
            return
        courier, cause = self._couriers[effect.kind], describe(error)
        if isinstance(error, Undeliverable) or tx.now - effect.created > courier.patience_seconds:
            effects.move(tx, effect, EffectState.REFUSED, cause)
            courier.give_up(tx, effect, cause)
            return
        log.info("A %s for %s will be tried again: %s", effect.kind, effect.lane, cause)
        wait = max(error.seconds, 0.1) if isinstance(error, RetryLater) else backoff(effect.attempts)
        # A publication is a push and then a pull request, and a rate limit on the second leaves the first standing.
        uncertain = effect.uncertain or effect.kind is EffectKind.PUBLICATION or not isinstance(error, RetryLater)
        effects.retry_later(tx, effect, cause, wait, uncertain)


def _sent(tx: Tx, effect: Effect, record: Record) -> None:
    effect = tx.get(Effect, effect.id)
    if effect.state is not EffectState.SENT:  # A replica that took over from us may have got there first.
        effects.move(tx, effect, EffectState.SENT)
        record(tx)
