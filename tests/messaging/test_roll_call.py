"""A departure of which a service gives no sign is found by asking."""

from tests.scripts import report, steps


async def test_a_mere_members_task_ends_within_an_hour_of_losing_the_right_to_write(team, forge):
    team.worker = steps(report("question", "Which colour?"))
    repository = forge.host.site.repo(forge.repo)
    repository.roles["stranger"] = "write"
    await forge.start(rooms=[{"id": forge.room, "admit": "members"}])
    forge.open_issue("stranger", "Paint", "@agent paint it")
    await forge.hear("paint it")
    await team.skip(3601)
    assert await team.states() == ["waiting"]

    repository.roles["stranger"] = "read"
    await team.skip(3601)
    assert await team.states() == ["stopped"]
