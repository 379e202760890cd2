"""Starts `superagent` as a real process, forked from one that has done its imports, which take seconds each time."""

import asyncio
import gc
import importlib
import multiprocessing
import os
import signal
import sys

import pytest

_OURS = ("cli", "server.startup", "trials.rehearsal", "trials.workbench", "onboarding.doctor", "onboarding.tryout")
_LOADED_LATE = ("openai.resources.chat", "genai_prices.data", "dbos._sys_db_sqlite", "anyio._backends._asyncio")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([*(f"superagent.{name}" for name in _OURS), *_LOADED_LATE, "tests.stubs", __name__])


class Forked:
    """Has what the tests use of `asyncio.subprocess.Process`. Its three standard streams are files."""

    def __init__(self, arguments, cwd, env, streams, stubs):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, cwd, env, streams, stubs))

    async def start(self):
        await asyncio.to_thread(self._process.start)
        self.pid = self._process.pid
        return self

    @property
    def returncode(self):
        return self._process.exitcode

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, cwd, env, streams, stubs):
    gc.freeze()
    stubs.install(pytest.MonkeyPatch())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["superagent", *arguments]
    importlib.import_module("superagent.cli").main()
