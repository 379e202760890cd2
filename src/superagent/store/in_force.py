"""The settings that are in force, which are the same for all replicas.

The replica that reads the settings file stores a copy of it. Every transaction on a shared database first looks for a
newer copy, so none acts by the old settings once a reload has committed.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import tomli_w

from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.store.tables import SettingsCopy
from superagent.store.transaction import Tx
from superagent.util.errors import Problem

CHANGED = "settings"
"""The signal that is sent when other settings may be in force."""
_NEWER = sa.select(SettingsCopy.id, SettingsCopy.text).where(SettingsCopy.id > sa.bindparam("known"))


class InForce:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.fault = ""
        """Why this replica cannot use the newest copy, which another replica could."""
        self.copy_id = 0
        self.on_change: Callable[[], object] = lambda: None
        """It is called in the thread of the transaction that brings the change."""
        self._file: Path | None = None
        self._lock = threading.RLock()

    def replace(self, tx: Tx, settings: Settings, file: SettingsFile) -> None:
        """Puts the settings that were read from a file in force: for this transaction, and for all once it commits."""
        server = {key: value for key, value in file.tables.get("server", {}).items() if key != "database_url"}
        tx.delete(SettingsCopy)
        copy_id = tx.insert(SettingsCopy, text=tomli_w.dumps(file.tables | {"server": server}))
        tx.settings = settings
        tx.signal(CHANGED)
        tx.afterwards.append(partial(self._take, settings, file.path, copy_id))

    def catch_up(self, connection: sa.Connection) -> None:
        """Takes the settings that another replica has put in force. This replica's own variables still win."""
        file = self._file
        newer = file and connection.execute(_NEWER, {"known": self.copy_id}).first()
        if not (file and newer):
            return
        with self._lock:
            if newer.id <= self.copy_id:
                return
            try:
                settings = SettingsFile.of(file, newer.text).settings()
            except Problem as problem:
                self._take(self.settings, file, newer.id, fault=str(problem))
            else:
                self._take(self.settings.taking(settings), file, newer.id)

    def _take(self, settings: Settings, file: Path, copy_id: int, fault: str = "") -> None:
        with self._lock:
            if copy_id > self.copy_id:
                self.settings = settings
                self.fault = fault
                self.on_change()
                # Other threads stop looking for this copy only now, so none is ahead of `on_change`.
                self._file = file
                self.copy_id = copy_id
