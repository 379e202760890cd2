import sys
from base64 import b64encode

from superagent.trials.scripted import call
from tests.fakes.mcp_http import FakeMcp
from tests.scripts import BUG, Hold, bash, report, steps
from tests.support import ROOT, picture, until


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


async def test_the_pictures_of_a_slow_call_reach_the_worker_once(team):
    shots = [
        {"type": "image", "data": b64encode(picture(kind)).decode(), "mimeType": "image/png"} for kind in ("PNG", "GIF")
    ]
    team.worker = steps(call("browser__look"), bash("true"), report())
    async with FakeMcp() as server:
        server.answer = slow = Hold({"content": shots})
        await team.start(
            mcp=[{"name": "browser", "url": f"{server.url}/mcp"}], models={"worker": {"images": True}}, repos=[]
        )
        await team.ask("look at it")
        await slow.reached.wait()
        team.clock.skip(6)
        await until(lambda: team.asked("worker")[-1].job_runs_on)
        slow.release.set()
        await team.reaches("done")
        await team.stop()
    assert team.asked("worker")[-1].text.count("[image]") == 2
