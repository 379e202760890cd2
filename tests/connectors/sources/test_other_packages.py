"""Tests Sources as a team adds them: from a package of its own, and several of one type."""

import os
import runpy
import subprocess
import sys
import zipfile

import pytest

from superagent.config.sources import source_of
from superagent.store.tables import Trigger
from tests.fakes import telegram
from tests.scripts import report, steps
from tests.support import ROOT, until

EXAMPLE = ROOT / "examples" / "board"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Gives a folder into which our wheel and the example's are unpacked."""
    folder = tmp_path_factory.mktemp("installed")
    for project in (ROOT, EXAMPLE):
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=project, check=True
        )
    for path in folder.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(folder)
    return folder


def test_a_source_in_its_own_package_passes_the_contract_in_our_wheel(installed, tmp_path):
    for name in ("pyproject.toml", "fake_board.py", "test_board.py"):
        (tmp_path / name).write_text((EXAMPLE / name).read_text())
    (tmp_path / "conftest.py").write_text(f"import superagent\nassert superagent.__file__.startswith('{installed}')")
    environment = os.environ | {"PYTHONPATH": str(installed), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_asyncio.plugin"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(run.stdout.splitlines()[-1].split()[0]) > 15  # The others are for features that it lacks.


async def test_it_carries_a_request_to_its_answer(installed, team, monkeypatch):
    fake = runpy.run_path(EXAMPLE / "fake_board.py")
    board = fake["FakeBoard"]()
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("OFFICE_TOKEN", fake["TOKEN"])
    team.forks = False
    team.worker = steps(report(summary="It adds one too many."))
    async with board.server:
        source = {"type": "board", "url": f"http://127.0.0.1:{board.server.port}"}
        alice = {"name": "alice", "accounts": ["office:alice"]}
        service = await team.serve(sources={"office": source}, people=[alice])
        await until(lambda: board.server.runner.server.requests_count > 1)
        request = board.post("alice", "@superagent why is the total wrong?")
        answer = await until(lambda: next((each for each in board.messages if "too many" in each["text"]), None))
        service.kill()
        board.post("alice", "Thanks")  # This ends the long poll, which the server would wait for.
    assert (answer["author"], answer["thread"]) == ("superagent", request["id"])


async def test_two_sources_of_one_type_keep_their_own_names_and_secrets(team, monkeypatch):
    async with telegram.FakeTelegram(team.clock) as home, telegram.FakeTelegram(team.clock) as work:
        for name in ("TELEGRAM", "AT_WORK"):
            monkeypatch.setenv(f"{name}_BOT_TOKEN", telegram.TOKEN)
        await team.start(
            sources={"telegram": {"api_url": home.url}, "at-work": {"type": "telegram", "api_url": work.url}}
        )
        await until(lambda: home.polls and work.polls)
        for server in (home, work):
            server.post("Hello")  # Both messages have the same chat and number.
        await until(lambda: team.store.read(lambda tx: tx.count(Trigger) == 2))
        triggers = await team.store.read(lambda tx: tx.find(Trigger))
        await team.stop()
    assert {source_of(trigger.room) for trigger in triggers} == {"telegram", "at-work"}
