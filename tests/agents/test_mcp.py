import sys

from superagent.trials.scripted import call
from tests.scripts import BUG, bash, report, steps
from tests.support import ROOT


async def test_a_real_mcp_server_is_called_with_a_secret_that_no_worker_sees(team, monkeypatch, caplog):
    monkeypatch.setenv("TRACKER_KEY", "the-trackers-secret")
    team.worker = steps([call("tracker__ticket", number=7), bash("env")], report())
    tracker = {
        "name": "tracker",
        "command": [sys.executable, str(ROOT / "tests/fakes/mcp_server.py")],
        "env": ["TRACKER_KEY"],
    }
    await team.start(mcp=[tracker, {"name": "broken", "command": ["no-such-program"]}])
    await team.ask("look it up")
    await team.say(BUG)
    await team.reaches("done", "dropped")

    answered = {
        request.title for request in team.asked("worker") if "Ticket 7 is open. Asked with ***." in request.text
    }
    assert answered == {"look it up"}
    assert not any("tracker__ticket" in request.tools for request in team.asked("worker") if request.title == BUG)
    assert not any("the-trackers-secret" in request.text for request in team.requests)
    assert "The MCP server broken is down" in caplog.text

    await team.reload(mcp=[])
    await team.ask("look it up again")
    await team.settled()
    assert "tracker__ticket" not in team.asked("worker")[-1].tools
