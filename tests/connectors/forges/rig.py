"""Runs a Source on one repository, with a store that keeps each key once as the service's store does."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import uuid

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from superagent.config.sources.forges import GiteaSettings, GitHubSettings, GitLabSettings
from superagent.connectors.forges.base import NewReview, Publication
from superagent.connectors.forges.gitea.source import GiteaSource
from superagent.connectors.forges.github.source import GitHubSource
from superagent.connectors.forges.gitlab.source import GitLabSource
from superagent.connectors.records import Message
from tests.fakes.clock import SkippingClock
from tests.support import until

SOURCES = {
    "github": (GitHubSource, GitHubSettings),
    "gitea": (GiteaSource, GiteaSettings),
    "gitlab": (GitLabSource, GitLabSettings),
}
FILES = {"shop.py": "def total(prices):\n    return sum(prices) + 1\n"}
FIX = {"shop.py": "def total(prices):\n    return sum(prices)\n"}
WORKFLOW = "on: push\njobs:\n  tests:\n    runs-on: linux\n    steps:\n      - run: pytest\n"


class Store:
    def __init__(self):
        self.triggers, self.cursor, self.calls, self.fault = {}, None, 0, ""

    async def __call__(self, triggers, cursor=None, fault=""):
        self.calls += 1
        self.fault = fault
        for trigger in triggers:
            json.dumps(trigger.address)
            self.triggers.setdefault(trigger.key, trigger)
        if cursor is not None:
            self.cursor = json.loads(json.dumps(cursor))

    def work(self, kind=None):
        live = [trigger for trigger in self.triggers.values() if not trigger.drop and not trigger.history]
        return [trigger for trigger in live if kind in (None, trigger.kind)]


class Rig:
    def __init__(self, host, repo):
        self.host, self.repo, self.room = host, repo, f"{host.name}:{repo}"
        self.clock, self.store, self.sources = SkippingClock(), Store(), []
        self.restart()

    def restart(self, repositories=None, **settings):
        source_type, settings_type = SOURCES[self.host.name]
        repositories = repositories or [self.repo]
        self.source = source_type(settings_type(**self.host.settings | settings), self.clock, repositories)
        self.forge = self.source.forge(repositories[-1])
        self.sources.append(self.source)

    async def poll(self):
        """Polls once, and returns the new Triggers that are neither dropped nor history."""
        before = len(self.store.work())
        await self.source.poll(self.store.cursor, self.store)
        return self.store.work()[before:]

    def skip(self, seconds):
        """Moves our clock and a fake forge's."""
        self.clock.skip(seconds)
        self.host.skip(seconds)

    def message(self, thread, text, address=None):
        return Message(key=uuid.uuid4().hex, room=self.room, thread=str(thread), text=text, address=address or {})

    def publication(self, **changes):
        return Publication(**{"branch": "fix", "base": "main", "title": "Fix the total", "body": "Proof"} | changes)

    def review(self, thread, commit, *comments):
        texts = {"summary": "Mostly fine, @acme/everybody", "comments": comments}
        return NewReview(key=uuid.uuid4().hex, thread=str(thread), commit=commit, created=self.clock.now(), **texts)

    def fail_job(self, branch, log):
        """Makes a commit on which the job `tests` of the forge's own CI fails."""
        commit = self.host.commit(self.repo, "lead", branch, {".gitea/workflows/ci.yml": WORKFLOW})
        if self.host.name == "gitea":
            self.host.run_actions_job(self.repo, commit, log)
        else:
            self.host.finish_job(self.repo, commit, "tests", "failed" if self.host.name == "gitlab" else "failure", log)
        return commit

    def open_pull(self, user="lead", branch="fix"):
        commit = self.host.commit(self.repo, user, branch, FIX)
        return self.host.open_pull(self.repo, user, branch, "Fix the total"), commit

    @contextlib.asynccontextmanager
    async def webhooks(self, store):
        async def receive(request):
            return JSONResponse(await self.source.webhook(request.headers, await request.body(), store))

        app = Starlette(routes=[Route("/", receive, methods=["POST"])])
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.serve([listener]))
            await until(lambda: server.started)
            self.host.add_webhook(self.repo, f"http://127.0.0.1:{listener.getsockname()[1]}/")
            try:
                yield
            finally:
                server.should_exit = True
                await serving


def git(folder, remote, *arguments):
    options = ["-c", "user.name=agent", "-c", "user.email=agent@example.com"]
    if remote.authorization:
        options += ["-c", f"http.extraHeader=Authorization: {remote.authorization}"]
    environment = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
    run = subprocess.run(["git", *options, *arguments], cwd=folder, env=environment, capture_output=True, check=True)
    return run.stdout.decode().strip()


def on(*forges):
    """Runs a test's `rig` on these of github, github-app, gitea and gitlab."""
    return pytest.mark.parametrize("rig", forges, indirect=True)
