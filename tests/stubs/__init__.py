"""Stubs for the parts of the service that cost most of a test's time. The marker `real` names those that it needs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from superagent.store import connecting, migrating
from tests.stubs import checkouts, dispatcher, proof

PARTS = frozenset({"checkouts", "proof", "dbos", "migrations"})


@dataclass(frozen=True)
class Stubs:
    real: frozenset[str] = PARTS
    migrated_sqlite: str = ""
    """The file that a new SQLite database starts as."""

    def install(self, monkeypatch):
        assert self.real <= PARTS
        if "proof" not in self.real:
            proof.install(monkeypatch)
        if self.real.isdisjoint({"checkouts", "proof"}):
            checkouts.install(monkeypatch)
        if "dbos" not in self.real:
            dispatcher.install(monkeypatch)
        if "migrations" not in self.real:
            self._copy_new_databases(monkeypatch)

    def _copy_new_databases(self, monkeypatch):
        connect, migrate = connecting.connect, migrating.migrate

        def connect_to_a_copy(url):
            is_new = url.get_backend_name() == "sqlite" and not Path(url.database).exists()
            if is_new:
                shutil.copy(self.migrated_sqlite, url.database)
            monkeypatch.setattr(migrating, "migrate", (lambda engine: None) if is_new else migrate)
            return connect(url)

        monkeypatch.setattr(connecting, "connect", connect_to_a_copy)
