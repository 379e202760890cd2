"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support import free_port, program

_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
# It refuses to run as root.
_AS_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


class Postgres:
    def __init__(self, folder, durable):
        self._data, self._port, self._durable = folder / "data", free_port(), durable
        initdb = [program("initdb", *_FOLDERS), "-D", self._data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--no-locale"], cwd=folder, check=True, capture_output=True, **_AS_USER)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self._port}/{database}"

    def new_database(self, like="template1"):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')} TEMPLATE {like}")
        return self.url(name)

    def start(self):
        options = ["-D", self._data, "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-N", "200"]
        command = [program("postgres", *_FOLDERS), *options, *([] if self._durable else ["-F"])]
        self._process = subprocess.Popen(command, cwd=self._data, stderr=subprocess.DEVNULL, **_AS_USER)
        while True:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                assert self._process.poll() is None, "PostgreSQL did not start"
                time.sleep(0.05)

    def stop(self):
        """As abruptly as a crash: the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextmanager
def running_postgres(durable=False):
    with tempfile.TemporaryDirectory(prefix="superagent-pg-") as folder:
        if _AS_USER:
            shutil.chown(folder, "nobody")
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()
