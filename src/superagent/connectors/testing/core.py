# mypy: ignore-errors
"""Stands in for the service around a Source: it stores Triggers and the cursor, and listens again after a fault."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager

from superagent.connectors.records import Message
from superagent.connectors.testing.clock import until


class Core:
    def __init__(self, clock):
        self.triggers = {}
        self.cursor = None
        self.faults = []
        self.beats = 0
        self.store_is_down = False
        self._clock = clock

    async def accept(self, triggers, cursor=None, fault=""):
        if self.store_is_down and triggers:
            raise OSError("the disk is full")
        for trigger in triggers:
            json.dumps(trigger.address)
            self.triggers.setdefault(trigger.key, trigger)
        if cursor is not None:
            self.cursor = json.loads(json.dumps(cursor))
        self.beats += not triggers

    @asynccontextmanager
    async def listening(self, source):
        async def listen():
            while True:
                try:
                    await source.listen(self.cursor, self.accept)
                except Exception as fault:
                    self.faults.append(fault)
                await asyncio.sleep(0.05)

        def is_live():
            """Tells whether the Source has caught up, so that what a test says next comes as an event."""
            return self.beats > beats and self.cursor.get("heard", began) >= began

        beats = self.beats
        began = self._clock.now()
        task = asyncio.create_task(listen())
        try:
            await until(lambda: is_live() or self.faults)
            assert not self.faults
            yield source
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def heard(self, key):
        return await until(lambda: self.triggers.get(key), 20)

    async def edit_of(self, key):
        return await until(lambda: next((t for t in self.triggers.values() if t.edits == key), None), 20)

    def thread_of(self, trigger):
        known = [self.triggers[key] for key in (trigger.edits, *trigger.follows) if key in self.triggers]
        return self.thread_of(known[0]) if known else trigger.thread

    def texts(self):
        return [trigger.text for trigger in self.triggers.values()]

    def message(self, room, text, **fields):
        return Message(key=uuid.uuid4().hex, room=room, text=text, created=self._clock.now(), **{"thread": ""} | fields)

    def answer(self, trigger, text):
        return self.message(trigger.room, text, thread=self.thread_of(trigger), address=trigger.address)
