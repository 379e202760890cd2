import asyncio
import tomllib

import pytest
from typer.testing import CliRunner

from superagent.cli import app, common
from superagent.store.tables import SourceState
from superagent.util.errors import Problem
from tests.scripts import Hold
from tests.stories.places import hear
from tests.support import PYTHON, until
from tests.team import CALC, STARTED_FILE, make_repo, need_sandbox


@pytest.fixture
def superagent(team, monkeypatch):
    """Runs a command on the team's settings file, in a thread of this process. It returns all that was printed."""
    monkeypatch.setattr(common, "start_logging", lambda level: None)
    monkeypatch.chdir(team.folder)
    monkeypatch.setenv("SUPERAGENT_CONFIG", STARTED_FILE)

    async def run(*arguments, exit_code=0):
        result = await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def names(team, key):
    return [table.get("name") for table in tomllib.loads((team.folder / STARTED_FILE).read_text()).get(key, ())]


async def test_people_come_and_go_while_the_service_runs(team, superagent):
    team.worker = Hold()
    await team.start()
    assert "the service has taken it" in await superagent("people", "add", "sam", "api:sam")
    await superagent("people", "add", "sam", "api:samuel", "api:SAM", "--maintainer")
    assert team.store.settings.people[-1].accounts == ("api:sam", "api:samuel")
    assert team.store.settings.is_maintainer("sam") and "api:samuel" in await superagent("people")
    await team.ask("do it", sender="samuel")
    await team.reaches("working")

    for arguments, cause in [
        (["add", "kim", "kim"], "its Source in front"),
        (["add", "kim", "api:dev"], "listed already, as dev"),
        (["add", "kim", "gitae:kim"], "Did you mean gitea"),
        (["add", "kim"], "at least one account"),
        (["remove", "kim"], "kim is not listed"),
        (["remove", "dev", "api:dev"], "no account left"),
    ]:
        with pytest.raises(Problem, match=cause):
            await superagent("people", *arguments)
    assert names(team, "people") == ["lead", "dev", "sam"]

    await superagent("people", "remove", "sam")
    assert (names(team, "people"), await team.states()) == (["lead", "dev"], ["stopped"])


async def test_a_command_says_when_its_edit_is_not_in_force(team, superagent):
    await team.start(rooms=[{"id": "api:dev", "repo": "calc"}])
    team.write_settings(STARTED_FILE, server={"listen": "127.0.0.1:1"}, budget={"day_usd": 7})
    assert "Changed: budget.\nOnly a restart applies server.listen." in await superagent("reload")

    team.write_settings("copy.toml")
    with pytest.raises(Problem, match=f"the service reads .*{STARTED_FILE}, which differs"):
        await superagent("people", "add", "sam", "api:sam", "--config", "copy.toml")

    await team.stop()
    said = await superagent("repos", "remove", "calc")
    assert "No service was found running" in said and "api:dev no longer names a repository" in said
    assert names(team, "repos") == []


async def test_repositories_are_tried_and_added_at_once_and_a_broken_one_holds_up_no_other(team, superagent):
    need_sandbox()
    make_repo(team.folder / "elsewhere/calc", CALC | {".superagent.toml": 'check = "python3 -m unittest"'})
    make_repo(team.folder / "failing", {".superagent.toml": 'check = "echo no luck; false"'})
    await team.start(repo_defaults={"mounts": PYTHON})
    said = await superagent("repos", "add", "missing", "calc", "elsewhere/calc", "failing", exit_code=1)
    for words in ("Not added: missing", "is there already, as calc", "no luck", "the service has taken it"):
        assert words in said, said
    assert "Added elsewhere-calc. Its check: as in .superagent.toml\n" in said and said.count("NOT been seen") == 1
    assert [repo.name for repo in team.store.settings.repos] == ["calc", "elsewhere-calc", "failing"]
    assert {"url": "failing"} in tomllib.loads((team.folder / STARTED_FILE).read_text())["repos"]


async def test_a_second_init_adds_to_the_file(team, superagent):
    make_repo(team.folder / "other", CALC)
    await superagent("init", "calc", "--no-run", "--config", "new.toml")
    before = (team.folder / "new.toml").read_text()
    await superagent("init", "other", "--no-run", "--check", "make test", "--config", "new.toml")
    after = (team.folder / "new.toml").read_text()
    assert after.startswith(before) and tomllib.loads(after)["repos"][1]["check"] == "make test"
    with pytest.raises(Problem, match="--force"):
        await superagent("init", "other", "--no-run", "--config", "new.toml")


async def test_an_organisation_is_added_and_heard_with_no_restart(team, superagent, gitea_server, monkeypatch):
    for name in ("shop", "billing"):
        gitea_server.add_repo(f"widgets/{name}", {".superagent.toml": 'check = "true"'}, private=True)
    gitea_server.add_repo("widgets-elsewhere/other")
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.environment["GITEA_TOKEN"])
    await team.start()
    await superagent("people", "add", "lead", "gitea:lead")
    await superagent("repos", "add", f"{gitea_server.url}/widgets", "--forge", "gitea", "--no-run")
    assert [repo.name for repo in team.store.settings.repos] == ["calc", "billing", "shop"]

    await until(lambda: team.store.read(lambda tx: len(cursor_of(tx)) == 2))
    number = gitea_server.open_issue("widgets/shop", "lead", "A question", "@agent what is this?")
    await hear(team, "what is this?", skipping=3)
    assert (await team.task())["repo"] == "shop"
    assert "All done." in gitea_server.comments("widgets/shop", number)[-1]["body"]


def cursor_of(tx):
    state = tx.first(SourceState, name="gitea")
    return (state and state.cursor) or {}
