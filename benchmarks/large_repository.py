"""What a checkout and a Proof cost in a repository of 50,000 files, beside the plain commands."""

import asyncio
import shutil
import time
from statistics import median

from benchmarks.rig import rig, timed
from superagent.trials.scripted import call
from tests.scripts import FIX, PROPOSE, RUN_TEST, WRITE_TEST, bash, report, steps
from tests.team import git

_TEST_SECONDS, _CHECK_SECONDS = 3, 30


async def large_repository(options):
    files = 5000 if options.short else 50_000
    test, check = f"sleep {_TEST_SECONDS}; {RUN_TEST}", f"sleep {_CHECK_SECONDS}; python3 -m unittest"
    async with rig(repo={"setup": "mkdir -p .deps && seq 1000 > .deps/installed", "check": check}) as team:
        git(team.repo, "config", "gc.auto", "0")
        team.commit({f"lib/{n // 100}/{n}.txt": f"line {n}\n" * 100 for n in range(files)} | {".gitignore": ".deps"})
        git(team.repo, "gc", "-q")
        await team.serve()
        await _task(team, bash("true"))  # This one fills the caches.
        starts, plain = [], []
        for number in range(3):
            copy = team.folder / f"worktree-{number}"
            plain.append(await timed(asyncio.to_thread(git, team.repo, "worktree", "add", "-q", "--detach", copy)))
            shutil.rmtree(copy)
            starts.append((await _task(team, bash("true")))[0])
        proposing = call("propose", **PROPOSE.arguments | {"reproduce": test})
        await _task(team, [WRITE_TEST, FIX], proposing)
        ((proof,),) = team.sql("SELECT ended - created FROM jobs WHERE kind = 'proof' AND result = 'succeeded'")
    return {
        "worktree_add_seconds": round(median(plain), 2),
        "first_command_seconds": round(median(starts), 2),
        "proofs_commands_seconds": 6 * _TEST_SECONDS + 2 * _CHECK_SECONDS,
        "proof_seconds": round(proof, 1),
    }


async def _task(team, *answers):
    """Runs one Task, and returns the seconds from its request to the result of each step."""

    def noting(answer):
        def script(request):
            times.append(time.perf_counter() - began)
            return answer

        return script

    times, began = [], time.perf_counter()
    team.worker = steps(*map(noting, (*answers, report())))
    await team.post("work", addressed=True)
    await team.drained()
    return times[1:]
