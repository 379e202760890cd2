"""Keeps each Source listening, and tells whether it does."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from superagent.config.sources import BUILT_IN
from superagent.connectors.records import Incoming
from superagent.connectors.sources.base import Accept, Cursor, RetryLater, Source
from superagent.connectors.sources.registry import Sources
from superagent.domain import effects
from superagent.messaging.intake import accepting, deletions, private_rooms
from superagent.store.database import Store
from superagent.store.tables import SourceState
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import backoff
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
DEAF_AFTER_SECONDS = 600
_PER_TRANSACTION = 50
_RATE_LIMIT_REMEDY = "It tries again by itself. If that keeps happening, give the agent a token that nothing else uses."


class HealthState(StrEnum):
    OK = auto()
    STARTING = auto()
    DEAF = auto()
    DOWN = auto()
    FAILING = auto()
    """It hears its service, but its last message was not delivered."""


@dataclass(frozen=True)
class Health:
    state: HealthState
    cause: str = ""


def _take(tx: Tx, triggers: Sequence[Incoming]) -> None:
    accepting.accept_all(tx, [trigger for trigger in triggers if not (trigger.deletes or trigger.leavers)])
    for notice in triggers:
        if notice.deletes and (deleted := accepting.stored(tx, notice.room, notice.deletes)):
            deletions.call_off(tx, deleted)
        for account in notice.leavers:
            private_rooms.note_departure(tx, notice.room, account, notice.time.timestamp() if notice.time else tx.now)


def acceptor(store: Store, name: str, listening: bool = True) -> Accept:
    async def accept(triggers: Sequence[Incoming], cursor: Cursor | None = None, fault: str = "") -> None:
        # A long catch-up is stored in parts, so that it holds up nothing else. The cursor moves with the last part.
        while len(triggers) > _PER_TRANSACTION:
            await store.write(_take, triggers[:_PER_TRANSACTION])
            triggers = triggers[_PER_TRANSACTION:]
        await store.write(finish, triggers, cursor, fault)

    def finish(tx: Tx, triggers: Sequence[Incoming], cursor: Cursor | None, fault: str) -> None:
        _take(tx, triggers)
        if listening:
            if fault and not tx.first(SourceState, name=name, fault=fault):
                log.warning("%s has a fault: %s", name, fault)
            tx.put(SourceState, name=name, heard=tx.now, fault=fault)
        if listening and cursor is not None:
            tx.put(SourceState, name=name, cursor=cursor)

    return accept


async def listen_to_all(store: Store, sources: Sources) -> None:
    """A Source that a reload has made anew goes on from the cursor of the one before."""

    def current() -> list[tuple[str, Source | None]]:
        return [(name, sources.working.get(name)) for name in sources.names if name != BUILT_IN]

    await store.run_for_each("Listening", current, lambda made: _listen(store, sources, made[0]))


async def _listen(store: Store, sources: Sources, name: str) -> None:
    failures = 0
    while True:
        state = await store.read(lambda tx: tx.first(SourceState, name=name))
        began = store.clock.now()
        try:
            await sources[name].listen(state.cursor if state else None, acceptor(store, name))
        except RetryLater as error:
            fault = f"{describe(error).rstrip('.')}. {_RATE_LIMIT_REMEDY}"
        except Exception as error:
            fault = describe(error)
        else:
            await store.write(lambda tx: tx.put(SourceState, name=name, heard=None, fault=""))
            return
        if not state or fault != state.fault:
            log.warning("%s is down: %s", name, fault)
        await store.write(_note_fault, name, fault)
        if name in sources.broken:
            return
        failures = 1 if store.clock.now() - began > 60 else failures + 1
        await store.clock.sleep(backoff(failures))


def _note_fault(tx: Tx, name: str, fault: str) -> None:
    tx.put(SourceState, name=name, fault=fault)


def health(tx: Reader) -> dict[str, Health]:
    states = {state.name: state for state in tx.find(SourceState)}
    return {name: _health(tx, name, states.get(name)) for name in tx.settings.sources.configured()}


def _health(tx: Reader, name: str, state: SourceState | None) -> Health:
    if state and state.fault:
        return Health(HealthState.DOWN, state.fault)
    silence = tx.now - state.heard if state and state.heard else 0
    if silence > DEAF_AFTER_SECONDS:
        cause = f"It has had no sign of its service for {silence // 60:.0f} minutes."
        return Health(HealthState.DEAF, f"{cause} Check its credentials and the network with `superagent doctor`.")
    if error := effects.last_send_error(tx, name):
        return Health(HealthState.FAILING, f"Its last message was not delivered: {error}")
    return Health(HealthState.OK if state or name == BUILT_IN else HealthState.STARTING)
