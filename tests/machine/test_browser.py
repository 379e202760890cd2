"""The Worker's browser: a real Chromium in the Task's sandbox."""

import os

import psutil
import pytest

from superagent.config.loading import parse
from superagent.onboarding import doctor
from superagent.trials.scripted import call
from tests.scripts import bash, report, steps
from tests.support import program, until
from tests.team import need_sandbox

PAGE = "<button onclick=\"this.textContent = 'Clicked ' + ++window.n\">Press</button><script>n = 0</script>"


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    need_sandbox()
    program("chromium")
    monkeypatch.setenv("PATH", os.path.dirname(program("agent-browser")), prepend=os.pathsep)


def browsers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "chromium"]


async def test_the_browser_starts_when_it_is_used_keeps_its_page_and_goes_with_the_task(team):
    before_its_use = []

    def open_the_page(request):
        before_its_use.extend(browsers())
        return bash("agent-browser open http://localhost:8000/ && agent-browser snapshot -i")

    team.commit({"index.html": PAGE})
    team.worker = steps(
        bash("true"),
        open_the_page,
        bash("agent-browser click @e1"),
        bash("agent-browser click @e1 && agent-browser get text button && agent-browser screenshot /tmp/page.png"),
        call("read", path="/tmp/page.png"),
        bash(f"agent-browser open {team.base_url}"),
        report(),
    )
    site = {"name": "site", "command": "python3 -m http.server 8000", "ready": ": </dev/tcp/127.0.0.1/8000"}
    await team.start(repo={"services": [site], "allow_hosts": ["example.invalid"]})
    await team.ask("do it")
    await team.reaches("done")
    told = team.told("worker")
    assert "agent-browser" in team.asked("worker")[0].text and before_its_use == []
    assert "Clicked 2" in told and "is an image" in told and "ERR_CONNECTION_REFUSED" in told
    assert (await team.task())["refused_hosts"] == []
    await until(lambda: not browsers())


@pytest.mark.parametrize("works", [True, False])
async def test_doctor_says_whether_it_works(team, monkeypatch, works):
    if not works:
        (team.folder / "chromium").symlink_to(program("false"))
        monkeypatch.setenv("PATH", str(team.folder), prepend=os.pathsep)
    results = doctor.examine(parse(team.tables | {"repos": []}, team.folder))
    assert [result.ok async for subject, result in results if subject == "browser"] == [works]
