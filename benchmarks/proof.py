"""What the Proof of a quiet fix costs, beside one check and the test's own runs, on a base that has been checked."""

import asyncio
import subprocess

from benchmarks.rig import rig, timed
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, RUN_TEST, WRITE_TEST, bash, by_title, report, steps

_CHECK = "sleep 30; python3 -m unittest"
_RUNS_OF_THE_TEST = 7  # Three with the fix, three without it, and one without the test.


async def proof(options):
    async with rig(repo={"check": _CHECK}) as team:
        team.worker = by_title(
            notes=steps([bash("echo 1 > notes.txt"), call("propose", title="Add notes", body="")], report()),
            bug=steps([WRITE_TEST, FIX], PROPOSE, report()),
        )
        await team.serve()
        await team.post("add notes", addressed=True)
        await team.drained()
        await team.post(BUG, room="aside")
        await team.drained()
        new_base, checked_base = team.sql(
            "SELECT ended - created FROM jobs WHERE kind = 'proof' AND result = 'succeeded' ORDER BY id"
        )
        check, test = [
            await timed(asyncio.to_thread(subprocess.run, command, shell=True, cwd=team.repo, capture_output=True))
            for command in (_CHECK, RUN_TEST)
        ]
    return {
        "check_seconds": round(check, 1),
        "tests_own_seconds": round(_RUNS_OF_THE_TEST * test, 1),
        "new_base_seconds": round(new_base[0], 1),
        "checked_base_seconds": round(checked_base[0], 1),
        "ratio": round(checked_base[0] / (check + _RUNS_OF_THE_TEST * test), 3),
    }
