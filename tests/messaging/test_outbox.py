"""A send keeps its lease for as long as it takes, and a replica that has lost the lease does not go on sending."""

import asyncio
import time

import pytest

from superagent.domain import effects
from superagent.messaging import outbox
from superagent.store.kinds import EffectKind
from superagent.store.tables import Effect


class Courier(outbox.Courier):
    """It waits, as a look for an earlier attempt would, and then sends."""

    def __init__(self, wait):
        self.wait = wait
        self.sent = []

    async def deliver(self, effect):
        await self.wait(effect)
        self.sent.append(effect.attempts)
        return lambda tx: None


async def send_with(team, courier):
    def queue(tx):
        effects.say(tx, "greeting", "api:dev", "Hello.")
        tx.woken.clear()  # The service's own outbox is to leave it alone.

    await team.store.write(queue)
    await outbox.Outbox(team.store, {EffectKind.MESSAGE: courier}).drain("api:dev ")


@pytest.mark.on_postgres
async def test_a_replica_that_was_frozen_in_mid_send_does_not_send_when_it_thaws(team, monkeypatch):
    async def freeze(effect):
        time.sleep(0.2)
        await asyncio.sleep(0.001)

    monkeypatch.setattr(outbox, "_SAFE_SECONDS", 0.1)
    await team.start()
    courier = Courier(freeze)
    await send_with(team, courier)
    effect = await team.store.read(lambda tx: tx.last(Effect))
    assert (courier.sent, effect.uncertain) == ([], True)


@pytest.mark.on_postgres
async def test_a_slow_send_renews_its_lease(team, monkeypatch):
    async def outlast_the_lease(effect):
        team.clock.skip(100)
        while (await team.store.read(lambda tx: tx.get(Effect, effect.id))).retry_at < effect.retry_at + 100:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(outbox, "_RENEWAL_SECONDS", 0.01)
    monkeypatch.setattr("superagent.server.sweep._EVERY_SECONDS", 10**6)
    await team.start()
    courier = Courier(outlast_the_lease)
    await send_with(team, courier)
    assert courier.sent == [1]
