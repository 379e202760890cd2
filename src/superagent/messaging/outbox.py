"""Sends Effects. Those of one lane leave in order, and each is retried through an outage."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

from superagent.config.sources import source_of
from superagent.connectors.forges.base import ForgeSource
from superagent.connectors.records import Incoming, Message, Reaction
from superagent.connectors.sources.base import RetryLater, Source, Undeliverable
from superagent.connectors.sources.registry import Sources
from superagent.domain import effects, task_files
from superagent.messaging import uploads
from superagent.messaging.intake import accepting, gate
from superagent.store.database import Store
from superagent.store.kinds import EffectKind, EffectState, Ground, WakeKind
from superagent.store.tables import Attachment, Effect, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import backoff, in_background, keep_retrying
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
_LEASE_SECONDS = 15
"""For this long an attempt keeps other replicas from its Effect, since a replica that seems dead may still send."""
_SAFE_SECONDS = 10
"""An attempt is cancelled this long after its lease was last renewed, which is before another replica can begin."""
_RENEWAL_SECONDS = 3
Record = Callable[[Tx], None]


class Courier:
    """Delivers one kind of Effect."""

    patience_seconds: ClassVar[float] = 7 * 86400

    def is_wanted(self, tx: Reader, effect: Effect) -> bool:
        """Whether the Effect may still be sent. It is asked before every attempt."""
        return True

    async def deliver(self, effect: Effect) -> Record:
        """Sends the Effect, and returns what to write in the transaction that marks it as sent."""
        raise NotImplementedError

    async def look_for(self, effect: Effect) -> Record | None:
        """Finds out whether an Effect that is no longer wanted has arrived already. Returns None if it has not."""
        return None

    def cancel(self, tx: Tx, effect: Effect) -> None:
        """Writes what follows from an Effect that has not arrived and is no longer wanted."""

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        log.warning("A %s for %s was refused for good: %s", effect.kind, effect.lane, cause)


class Messages(Courier):
    def __init__(self, store: Store, sources: Sources) -> None:
        self._store = store
        self._sources = sources

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.SendMessage.of(effect)
        source = self._sources[source_of(payload.room)]
        message = _message(effect, payload)
        if payload.files:
            message = await self._with_files(message, source, payload.files)
        key = await source.send(message, effect.uncertain) or message.key

        def record(tx: Tx) -> None:
            trigger_id = _keep_as_said(tx, payload, key, visible=not payload.is_status)
            if payload.is_status and effect.task_id:
                tx.update(Trigger, trigger_id, ground=Ground.STATUS_LINE, visible=False)
                tx.wake(WakeKind.STATUS_LINE, effect.task_id)
            files = task_files.contents(tx, payload.files)
            for file in files:
                tx.insert(Attachment, trigger_id=trigger_id, name=file.name, media_type=file.media_type, data=file.data)
            tx.update(Trigger, trigger_id, task_id=effect.task_id, details=payload.details, has_attachments=bool(files))

        return record

    async def _with_files(self, message: Message, source: Source, file_ids: tuple[int, ...]) -> Message:
        """Returns the message with its files enclosed, or with links to them. In a chat they follow by themselves."""
        if self._store.settings.sources.of(message.room).messenger:
            return message
        if source.encloses_files:
            return replace(message, files=await self._store.read(task_files.contents, file_ids))
        if isinstance(source, ForgeSource):
            forge = source.forge(message.room.partition(":")[2])
            await uploads.upload(self._store, forge, message.room, message.thread, file_ids)
        links = await self._store.read(_links, file_ids, message.room)
        return replace(message, text=f"{message.text}\n\n{links}")


class Files(Courier):
    patience_seconds = 600
    """It is short, since the thread's later messages wait meanwhile, and a link can take the file's place."""

    def __init__(self, store: Store, sources: Sources) -> None:
        self._store = store
        self._sources = sources

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.SendFile.of(effect)
        source = self._sources[source_of(payload.room)]
        (file,) = await self._store.read(task_files.contents, payload.files)
        key = await source.send_file(_message(effect, payload), file, effect.uncertain)

        def record(tx: Tx) -> None:
            if key:
                _keep_as_said(tx, replace(payload, text=f"[Attached: {file.name}]"), key, visible=False)

        return record

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        super().give_up(tx, effect, cause)
        payload = effects.SendFile.of(effect)
        instead = effects.SendMessage(
            room=payload.room,
            thread=payload.thread,
            address=payload.address,
            private=payload.private,
            text=_links(tx, payload.files, payload.room),
        )
        if instead.text:
            effects.queue(tx, instead, f"{effect.key} as a link", effect.lane, effect.task_id)


def _message(effect: Effect, payload: effects.SendMessage) -> Message:
    return Message(
        key=payload.key,
        room=payload.room,
        thread=payload.thread,
        text=payload.text,
        details=payload.details,
        address=payload.address,
        is_status=payload.is_status,
        created=effect.created,
    )


def _links(tx: Reader, file_ids: tuple[int, ...], room: str) -> str:
    return "\n\n".join(task_files.in_markdown(tx, file, room) for file in task_files.listed(tx, file_ids))


def _keep_as_said(tx: Tx, payload: effects.SendMessage, key: str, visible: bool) -> int:
    """Keeps a message as a Trigger of our own, so that its echo is known and answers to it find their thread."""
    if echo := accepting.stored(tx, payload.room, key):
        return echo.id
    said = Incoming(
        key=key,
        room=payload.room,
        thread=payload.thread or key,
        sender=f"{source_of(payload.room)}:superagent",
        text=payload.text,
        own=True,
        private=payload.private,
    )
    return accepting.record(tx, said, replace(gate.judge(tx, said, gate.Past(), None), visible=visible))


class Edits(Courier):
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def is_wanted(self, tx: Reader, effect: Effect) -> bool:
        """An edit that a later one has replaced is left out."""
        edit = effects.EditMessage.of(effect)
        return tx.first(Trigger, id=edit.line, text=edit.text) is not None

    async def deliver(self, effect: Effect) -> Record:
        edit = effects.EditMessage.of(effect)
        message = Message(key=edit.key, room=edit.room, thread=edit.thread, text=edit.text, is_status=True)
        await self._sources[source_of(edit.room)].edit(edit.sent, message)
        return lambda tx: None


class Reactions(Courier):
    patience_seconds = 300

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.AddReaction.of(effect)
        await self._sources[source_of(payload.room)].react(Reaction(room=payload.room, address=payload.address))
        return lambda tx: None


@dataclass(frozen=True)
class _Attempt:
    effect: Effect
    is_wanted: bool
    """If not, the attempt only looks whether an earlier one has arrived."""


class Outbox:
    def __init__(self, store: Store, couriers: Mapping[EffectKind, Courier]) -> None:
        self._store = store
        self._couriers = couriers

    async def drain(self, lane: str) -> None:
        while True:
            claimed_at = asyncio.get_running_loop().time()
            attempt = await self._store.write(self._claim, lane)
            if not attempt:
                return
            effect = attempt.effect
            courier = self._couriers[effect.kind]
            try:
                async with self._lease(effect, claimed_at):
                    record = await (courier.deliver(effect) if attempt.is_wanted else courier.look_for(effect))
            except Exception as error:
                await self._store.write(self._failed, effect, error)
            else:
                await self._store.write(_conclude, effect, record)

    def _claim(self, tx: Tx, lane: str) -> _Attempt | None:
        while effect := tx.first(Effect, state=effects.UNSENT, lane=lane):
            if effect.retry_at > tx.now:
                tx.wake(WakeKind.OUTBOX, lane, effect.retry_at)
                return None
            courier = self._couriers[effect.kind]
            is_wanted = courier.is_wanted(tx, effect)
            uncertain = effect.uncertain or effect.state is EffectState.SENDING
            if is_wanted or uncertain:
                lease_seconds = _LEASE_SECONDS if tx.is_shared else 0
                return _Attempt(effects.begin_attempt(tx, effect, uncertain, lease_seconds), is_wanted)
            effects.move(tx, effect, EffectState.CANCELLED, effect.error)
            courier.cancel(tx, effect)
        return None

    @asynccontextmanager
    async def _lease(self, effect: Effect, claimed_at: float) -> AsyncIterator[None]:
        """Renews the lease while its block runs, and cancels the block if that stops working.

        So a replica that was frozen or cut off does not go on with a send that another may have taken over.
        """
        if not self._store.shared:
            yield
            return
        async with asyncio.timeout_at(claimed_at + _SAFE_SECONDS) as deadline:

            async def renew() -> None:
                while True:
                    await asyncio.sleep(_RENEWAL_SECONDS)
                    renewed_at = asyncio.get_running_loop().time()
                    if await self._store.write(effects.renew_lease, effect, _LEASE_SECONDS):
                        deadline.reschedule(renewed_at + _SAFE_SECONDS)

            async with in_background(keep_retrying("Renewing a lease", renew)):
                yield

    def _failed(self, tx: Tx, effect: Effect, error: Exception) -> None:
        if not effects.is_current_attempt(tx, effect):
            return
        courier = self._couriers[effect.kind]
        cause = describe(error)
        if isinstance(error, Undeliverable) or tx.now - effect.created > courier.patience_seconds:
            effects.move(tx, effect, EffectState.REFUSED, cause)
            courier.give_up(tx, effect, cause)
            return
        log.info("A %s for %s will be tried again: %s", effect.kind, effect.lane, cause)
        wait = max(error.seconds, 0.1) if isinstance(error, RetryLater) else backoff(effect.attempts)
        # A publication is a push and then a pull request, and a rate limit on the second leaves the first standing.
        uncertain = effect.uncertain or effect.kind is EffectKind.PUBLICATION or not isinstance(error, RetryLater)
        effects.retry_later(tx, effect, cause, wait, uncertain)


def _conclude(tx: Tx, attempt: Effect, record: Record | None) -> None:
    """Records that the Effect has arrived or, without `record`, that it has not, so that it is decided again."""
    effect = tx.get(Effect, attempt.id)
    if record is None:
        if effects.is_current_attempt(tx, attempt):
            effects.retry_later(tx, effect, effect.error, seconds=0, uncertain=False)
    elif effect.state is not EffectState.SENT:  # A replica that took over from us may have got there first.
        effects.move(tx, effect, EffectState.SENT)
        record(tx)
