"""An edited settings file takes effect while the service runs."""

import asyncio
import signal

import pytest

from superagent.store.tables import Job
from superagent.trials.scripted import Endpoint, call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, Hold, bash, report, routes, spawn, steps
from tests.support import PYTHON, until
from tests.team import PEOPLE, STARTED_FILE, make_repo, sleepers

SAM = {"name": "sam", "accounts": ["api:sam"]}


async def test_new_people_repositories_models_and_sources_work_at_once_while_a_task_goes_on(team):
    thinking = Hold(report(summary="The first is done."))
    team.worker = thinking
    await team.start()
    await team.ask("the first")
    await thinking.reached.wait()

    asked_anew = []

    def new_worker(request):
        asked_anew.append(request)
        return bash("ls") if request.step == 0 else report(summary="The second is done.")

    make_repo(team.folder / "other", {"only-here.txt": ""})
    team.router = routes(lambda trigger: spawn(trigger, repo="other"))
    async with Endpoint(new_worker).running() as new_url:
        answer = await team.reload(
            people=[*PEOPLE, SAM],
            repos=[*team.tables["repos"], {"url": "other"}],
            models={"worker": {"base_url": new_url}},
            sources={"alerts": {"type": "webhook"}},
            server={"listen": "127.0.0.1:1", "public_url": "https://agent.test"},
        )
        await team.ask("the second", sender="sam")
        await team.reaches("working", "done")
    thinking.release.set()
    await team.settled()
    assert answer["changed"] == ["models", "sources", "people", "repos", "server.public_url"]
    assert answer["needs_restart"] == ["server.listen"]
    assert await team.heard() == ["The second is done.", "The first is done."]
    assert "only-here.txt" in asked_anew[-1].text
    assert "alerts" in (await team.http.get("/healthz")).json()["sources"]


async def test_a_wrong_file_changes_nothing_and_only_maintainers_can_reload(team):
    await team.start()
    before = team.store.settings
    team.configure(people=[*PEOPLE, SAM])
    for wrong, cause in [
        ({"budgte": {}}, "Did you mean budget?"),
        ({"prompts": {"worker": "missing.md"}}, "Check prompts.worker"),
        ({"models": {"reviewer": {"name": "deepseek:deepseek-flash"}}}, "DEEPSEEK_API_KEY"),
        ("mode = ", "not valid TOML"),
        ("", "holds no settings"),
    ]:
        if isinstance(wrong, str):
            (team.folder / STARTED_FILE).write_text(wrong)
        else:
            team.write_settings(STARTED_FILE, **wrong)
        response = await team.http.post("/api/reload")
        assert response.status_code == 422 and cause in response.json()["detail"]
        assert team.store.settings is before
    team.write_settings(STARTED_FILE)
    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    assert (await team.http.post("/api/reload", headers={"Authorization": f"Bearer {token}"})).status_code == 403
    assert (await team.decision(await team.ask("let me in", sender="sam")))["decision"] == "dropped"


@pytest.mark.real("proof")
async def test_a_repository_is_renamed_in_the_middle_of_a_proof(team):
    gate = team.folder / "gate"
    gate.mkdir()
    team.configure(repo={"check": f"until [ -f {gate}/open ]; do sleep 0.05; done; python3 -m unittest"})
    team.configure(repo={"mounts": [*PYTHON, str(gate)]})
    team.worker = steps([WRITE_TEST, FIX, PROPOSE], report())
    await team.start()
    await team.ask(BUG)
    await until(lambda: team.store.read(lambda tx: tx.first(Job, kind="proof", state="running")))
    await team.reload(repo={"name": "maths"})
    (gate / "open").touch()
    await team.settled()
    task = await team.task()
    assert (task["state"], task["repo"], len(team.branches())) == ("done", "maths", 1)


@pytest.mark.real("checkouts")
async def test_a_public_repository_that_is_renamed_under_a_proposal_gets_no_quotation_of_the_chat(team, forge):
    gate = team.folder / "gate"
    gate.mkdir()
    pause = "sleep 0.2468"
    team.worker = steps([WRITE_TEST, FIX, call("write", path="NOTES", content=BUG), PROPOSE], report())
    await forge.start(repo={"format": f"until [ -f {gate}/open ]; do {pause}; done", "mounts": [str(gate)]})
    await team.ask(BUG)
    await until(lambda: sleepers(pause))
    await team.reload(repo={"name": "maths"})
    (gate / "open").touch()
    await team.settled()
    assert "quotes a conversation that is not public" in team.told("worker")
    assert forge.pulls() == []


@pytest.mark.real("checkouts")
async def test_work_goes_on_when_its_repository_gets_another_url(team):
    team.worker = steps([WRITE_TEST, FIX], report("question", "Like this?"), PROPOSE, report())
    await team.start()
    await team.ask(BUG, thread="ask")
    await team.settled()
    moved = team.repo.rename(team.folder / "moved")
    await team.reload(repo={"url": "moved"})
    await team.settled()
    assert await team.states() == ["done"] and "The repository has moved" in team.told("worker")
    assert len(team.branches(moved)) == 1


@pytest.mark.on_postgres
async def test_a_reload_on_one_replica_holds_on_the_other_from_the_next_request(team):
    one, other = await asyncio.gather(team.serve(), team.serve())

    async def is_admitted(replica):
        team.http.base_url = replica.url
        return (await team.decision(await team.say("/status", sender="sam")))["decision"] == "replied"

    def edit(replica, **tables):
        address = replica.url.removeprefix("http://")
        team.write_settings(f"{address}.toml", server={"listen": address}, **tables)

    edit(one, people=[*PEOPLE, SAM])
    assert (await team.http.post(f"{one.url}/api/reload")).json()["changed"] == ["people"]
    assert await is_admitted(other)

    edit(other, people="nobody")
    other.send_signal(signal.SIGHUP)
    await until(lambda: "Nothing was reloaded" in (team.folder / "log").read_text())
    assert await is_admitted(one)

    edit(other)
    other.send_signal(signal.SIGHUP)
    await until(lambda: (team.folder / "log").read_text().count("Reloaded") == 2)
    assert not await is_admitted(one)
