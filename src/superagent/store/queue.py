"""The queue of wakes, as a transaction sees it. DBOS keeps it, and `engine.py` runs what it hands out."""

import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from superagent.store.kinds import WakeKind
from superagent.store.transaction import Tx, Work

NAME = "superagent"
WORKFLOW = "wake"
VERSION = "1"
"""DBOS recovers only the work of its own version, which by default changes with every release."""
CHANGED = "queue"
"""The signal that is sent when the queue may have something to hand out."""


class Queue:
    def __init__(self, database: sa.Engine) -> None:
        self.client = DBOSClient(
            system_database_engine=database, serializer=DBOSPortableJSONSerializer(), application_name=NAME
        )
        # DBOS's own calls cannot read inside our transaction, so these two queries read its table.
        schema = None if database.dialect.name == "sqlite" else "dbos"
        columns = [sa.column(name, sa.Text) for name in ("queue_name", "queue_partition_key", "status")]
        runs = sa.table("workflow_status", *columns, schema=schema).c
        # The states are spelled out, since only then does SQLite use DBOS's partial index.
        is_unfinished = sa.text("status IN ('ENQUEUED', 'PENDING')")
        self._unfinished = sa.select(runs.queue_partition_key).where(is_unfinished, runs.queue_name == NAME)
        self._waiting = self._unfinished.where(
            runs.status == "ENQUEUED", runs.queue_partition_key == sa.bindparam("partition")
        )

    def enqueue(self, tx: Tx, work: Work) -> None:
        """Adds a run of the work, unless one is already waiting and so will see what this transaction writes.

        DBOS's `deduplication_id` would not do: it is held while the run lasts, and so refuses a wake in mid-turn.
        """
        kind, key = work
        partition = f"{kind}:{key}"
        if tx.connection.scalar(self._waiting, {"partition": partition}):
            return
        options = EnqueueOptions(
            workflow_name=WORKFLOW, queue_name=NAME, queue_partition_key=partition, app_version=VERSION
        )
        self.client.enqueue_in_transaction(tx.connection, options, kind.value, key)
        tx.signal(CHANGED)

    def unfinished(self, connection: sa.Connection) -> set[Work]:
        """Returns the work that is waiting or running, on any replica."""
        partitions = (partition.partition(":") for partition in connection.scalars(self._unfinished))
        return {(WakeKind(kind), key) for kind, _, key in partitions}
