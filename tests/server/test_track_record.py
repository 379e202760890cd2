"""Which marks count towards earning the mode `auto`."""

from superagent.server.web.access import THE_OPERATOR
from superagent.server.web.panel.listing import Listing
from superagent.server.web.panel.views import decisions
from superagent.trials.scripted import call
from tests.scripts import routes, spawn


async def test_only_marks_on_unasked_work_count_as_picks(team):
    def choose(trigger):
        if trigger.explicit:
            return call("reply", to=trigger.id, text="Hello.")
        return call("notice", trigger=trigger.id, title="Slow") if "slow" in trigger.text else spawn(trigger)

    team.router = routes(choose)
    await team.start(mode="observe")
    said = [await team.say("add is wrong"), await team.say("it feels slow"), await team.ask("hello")]
    await team.settled()
    for trigger in said:
        (await team.http.put(f"/api/decisions/{trigger}/mark", json={"mark": "right"})).raise_for_status()
    page = await team.store.read(decisions.view, THE_OPERATOR, Listing())
    assert (page["right"], page["judged"]) == (1, 1)
