"""A Machine remembers the commands that it has had, for as long as a Job could ask about them again."""

import time

from superagent.machine.grants import Grants
from superagent.machine.local import LocalMachine
from superagent.machine.protocol import Command, Ending
from superagent.machine.sandbox import Sandbox


async def test_a_command_that_was_cut_off_is_reported_and_not_run_again_however_long_the_machine_was_off(tmp_path):
    command = Command(id="job/run", area="tasks/a/work", script="mkdir repo; echo begun; sleep 600", timeout=900)
    machine = LocalMachine(tmp_path, Sandbox(), Grants(trust_commands=True))
    await machine.start(command)
    while not (await machine.watch(command.id, 0, 0.05)).output:
        pass
    await machine.aclose()

    machine = LocalMachine(tmp_path, Sandbox(), Grants(trust_commands=True))
    machine.sweep(before=time.time() + 1)
    await machine.start(command)
    assert (await machine.watch(command.id, 0, 0)).ending is Ending.INTERRUPTED

    await machine.remove("a")
    machine.sweep(before=time.time() + 1)
    assert await machine.watch(command.id, 0, 0) is None
