"""Stubs for the parts of the service that cost most of a test's time. The marker `real` names those that it needs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from superagent.store import connecting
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
        connect = connecting.connect

        def connect_to_a_copy(url):
            if url.get_backend_name() == "sqlite" and not Path(url.database).exists():
                shutil.copy(self.migrated_sqlite, url.database)
            return connect(url)

        monkeypatch.setattr(connecting, "connect", connect_to_a_copy)
