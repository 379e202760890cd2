"""The real service, a real repository and a scripted model, driven as a team would drive them: over HTTP."""

import asyncio
import functools
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
import psutil
import tomli_w

from superagent.config.loading import SettingsFile, merged
from superagent.execution.git import IDENTITY, commit_folder
from superagent.machine.protocol import Denied
from superagent.machine.sandbox import find_sandbox
from superagent.server.startup import served
from superagent.store.tables import Job, Session
from superagent.trials.scripted import Endpoint
from tests.fakes.clock import SkippingClock
from tests.forking import Forked
from tests.scripts import CONSENT, plain_router, report
from tests.stubs import Stubs
from tests.support import PYTHON, free_port, missing, until

TOKEN = "the-operators-token"
CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n",
    "tests/__init__.py": "",
    "tests/test_double.py": "import unittest\n\nfrom calc import double\n\n\nclass Double(unittest.TestCase):\n"
    "    def test_double(self):\n        self.assertEqual(double(2), 4)\n",
}
PEOPLE = [
    {"name": "lead", "accounts": ["api:lead"], "maintainer": True},
    {"name": "dev", "accounts": ["api:dev"]},
]
STARTED_FILE = "started.toml"
SUPERAGENT = [sys.executable, "-m", "superagent"]


@functools.cache
def has_sandbox():
    try:
        return bool(find_sandbox(""))
    except Denied:
        return False


def need_sandbox():
    if not has_sandbox():
        missing("bubblewrap")


def git(folder, *arguments):
    env = os.environ | IDENTITY | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["git", *arguments], cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def make_repo(folder, files):
    write_files(folder, files)
    commit_folder(folder)
    return folder


def long_sleep():
    """A command that `sleepers` can find among all the machine's processes."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def sleepers(command):
    return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == command.split()]


async def _end(process):
    if process.returncode is None:
        process.kill()
        await process.wait()


class Team:
    """Set `router`, `worker`, `reviewer`, `watchdog` or `screen` to a script, then `start`."""

    program = SUPERAGENT
    forks = True
    """Whether commands are forked. If not, they start from nothing, as a user's do."""

    def __init__(self, folder, database_url="", stubs=None):
        self.stubs = stubs or Stubs()
        self.folder = folder
        self.repo = make_repo(folder / "calc", CALC)
        self.clock = SkippingClock()
        self.requests = []
        self.router = plain_router
        self.worker = lambda request: report()
        self.reviewer = lambda request: CONSENT
        self.watchdog = self.screen = lambda request: "Nothing to do."
        self.endpoint = Endpoint(self._answer)
        self.tables = {
            "mode": "auto",
            "sandbox": "auto" if has_sandbox() else "none",
            "server": {"listen": "127.0.0.1:0", "state_dir": "state", "database_url": database_url},
            "router": {"linger_seconds": 0},
            "watchdog": {"every_seconds": 10**9},
            "people": PEOPLE,
            "repos": [{"name": "calc", "url": "calc", "check": "python3 -m unittest", "mounts": PYTHON}],
        }
        self._stack, self._service = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        self.base_url = await self._stack.enter_async_context(self.endpoint.running())
        self.configure(models={role: {"base_url": self.base_url} for role in ("router", "worker")})
        self.http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, verify=False)
        await self._stack.enter_async_context(self.http)
        return self

    async def aclose(self):
        await self.stop()
        await self._stack.aclose()

    async def __aexit__(self, *_):
        await self.aclose()
        assert self.endpoint.invalid == []

    def configure(self, repo=None, **tables):
        """`repo` adds to the first repository's table."""
        self.tables = merged(self.tables, tables)
        if repo:
            self.tables["repos"][0] |= repo

    async def start(self, **tables):
        """In this process. If it is running already, that is a restart."""
        await self.stop()
        self.configure(**tables)
        file = SettingsFile.read(self.write_settings(STARTED_FILE))
        running = await self._service.enter_async_context(served(file.settings(), self.clock, file=file))
        self.runtime, self.store, self.url = running.runtime, running.runtime.store, running.url
        self.http.base_url = self.url

    async def reload(self, **tables):
        """Changes the settings of the service that `start` has started, while it runs."""
        self.configure(**tables)
        self.write_settings(STARTED_FILE)
        response = await self.http.post("/api/reload")
        assert response.is_success, response.text
        return response.json()

    async def stop(self):
        await self._service.aclose()

    def write_settings(self, name="superagent.toml", **tables):
        (self.folder / name).write_text(tomli_w.dumps(merged(self.tables, tables)))
        return self.folder / name

    async def launch(self, *arguments, env=None, log="log"):
        """`superagent ...` as a process of its own, which is killed when the test ends."""
        arguments, env, log = [*map(str, arguments)], os.environ | (env or {}), self.folder / log
        log.touch()
        if self.forks:
            process = await Forked(arguments, self.folder, env, (os.devnull, log, log), self.stubs).start()
        else:
            with log.open("ab") as output:
                process = await asyncio.create_subprocess_exec(
                    *self.program, *arguments, cwd=self.folder, env=env, stdout=output, stderr=output
                )

        self._stack.push_async_callback(_end, process)
        return process

    async def serve(self, port=None, **tables):
        """`superagent serve`, once it answers. Its address is `process.url`."""
        address = f"127.0.0.1:{port or free_port()}"
        file = self.write_settings(f"{address}.toml", **merged(tables, {"server": {"listen": address}}))
        process = await self.launch("serve", "--config", file)
        process.url = f"http://{address}"

        async def is_up():
            assert process.returncode is None, (self.folder / "log").read_text()
            try:
                return (await self.http.get(f"{process.url}/healthz")).is_success
            except httpx2.TransportError:
                return False

        await until(is_up, 120)
        self.url = self.http.base_url = process.url
        return process

    async def add_machine(self, name, **fields):
        return (await self.http.post("/api/machines", json={"name": name, **fields})).raise_for_status().json()["token"]

    async def daemon(self, name, token, *flags, env=None, wait=True):
        """`superagent daemon`, once it is connected."""
        flags += ("--state-dir", name, *(f"--mount={path}" for path in PYTHON))
        flags += () if has_sandbox() else ("--no-sandbox",)
        flags += () if "--server" in flags else ("--server", self.url)
        env = {"SUPERAGENT_MACHINE_TOKEN": token, **(env or {})}
        process = await self.launch("daemon", *flags, env=env, log=f"{name}.log")
        if wait:
            await self.sees_machine(name, online=True)
        return process

    async def sees_machine(self, name, online):
        async def does():
            return any((one["name"], one["online"]) == (name, online) for one in await self.get("machines"))

        await until(does)

    async def command(self, *arguments, stdin="", env=None, cwd=None):
        """Run `superagent ...` to its end."""
        env = os.environ | {"SUPERAGENT_URL": getattr(self, "url", "")} | (env or {})
        arguments, cwd = [*map(str, arguments)], cwd or self.folder
        with tempfile.TemporaryDirectory() as folder:
            given, printed, errors = streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            given.write_text(stdin)
            process = await Forked(arguments, cwd, env, streams, self.stubs).start()
            self._stack.push_async_callback(_end, process)
            code = await process.wait()
            return subprocess.CompletedProcess(arguments, code, printed.read_text(), errors.read_text())

    async def say(self, text, sender="lead", room="dev", **fields):
        body = {"key": uuid.uuid4().hex, "room": room, "sender": sender, "text": text, **fields}
        response = await self.http.post("/api/triggers", json=body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    async def ask(self, text, **fields):
        return await self.say(text, addressed=True, **fields)

    async def get(self, path):
        return (await self.http.get(f"/api/{path}")).raise_for_status().json()

    async def heard(self, room="dev"):
        """What the agent has said in a room of the built-in chat."""
        return [message["text"] for message in await self.get(f"rooms/{room}/messages") if message["from_agent"]]

    async def task(self):
        (only,) = await self.get("tasks")
        return only

    async def states(self):
        return [task["state"] for task in await self.get("tasks")]

    async def decision(self, trigger):
        return next((one for one in await self.get("decisions") if one["trigger"] == trigger), {"decision": None})

    async def settled(self, jobs=True):
        async with asyncio.timeout(90):
            await self.runtime.settled(jobs)

    async def skip(self, seconds, jobs=True):
        self.clock.skip(seconds)
        await self.settled(jobs)

    async def reaches(self, *states, seconds=60):
        """Wait until the Tasks are in these states."""

        async def there():
            return await self.states() == list(states)

        await until(there, seconds)

    async def running(self, words):
        """Whether a Job with these words in its command is under way."""
        return await self.store.read(lambda tx: tx.first(Job, Job.label.contains(words), state="running"))

    async def sessions(self, **equal):
        return await self.store.read(lambda tx: tx.find(Session, **equal))

    def asked(self, role):
        return [request for request in self.requests if request.role == role]

    def told(self, role):
        """All the input that a Role's model has had."""
        return "\n".join(request.news for request in self.asked(role))

    def branches(self, repo=None):
        return git(repo or self.repo, "branch", "--list", "--format=%(refname:short)", "superagent/*").split()

    def commit(self, files, repo=None):
        write_files(repo := repo or self.repo, files)
        git(repo, "add", "-A")
        git(repo, "commit", "-qm", "A change by the team")

    def _answer(self, request):
        self.requests.append(request)
        return getattr(self, request.role)(request)
