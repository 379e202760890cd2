"""A program of the host ends with the call that runs it, whatever it is doing then."""

import asyncio

import pytest

from superagent.machine import programs
from superagent.util.concurrency import in_background
from tests.support import until
from tests.team import long_sleep, sleepers


async def test_it_is_given_its_input_and_all_that_it_prints_is_returned(tmp_path):
    ended = await programs.run("sh", "-c", "cat; pwd >&2; exit 3", stdin=bytes(1 << 20), cwd=tmp_path)
    assert (ended.returncode, ended.stdout, ended.stderr) == (3, bytes(1 << 20), f"{tmp_path}\n".encode())


@pytest.mark.parametrize(
    "script",
    [
        "{sleep} & wait",
        "trap 'head -c 5000000 /dev/zero; exit' TERM; {sleep} & wait",
        "trap '' TERM; {sleep}",
        "{sleep} &",
    ],
    ids=["waiting", "printing more than a pipe holds", "deaf to signals", "gone but for a child"],
)
async def test_a_cancelled_call_returns_and_leaves_no_process(script, monkeypatch):
    monkeypatch.setattr(programs, "_SECONDS_TO_END", 0.5)
    sleep = long_sleep()
    async with in_background(programs.run("sh", "-c", script.format(sleep=sleep))) as (call,):
        await until(lambda: sleepers(sleep))
    assert call.cancelled()
    await until(lambda: not sleepers(sleep))


async def test_a_call_that_is_cancelled_while_its_program_starts_leaves_no_process():
    sleep = long_sleep()
    async with in_background(programs.run(*sleep.split())) as (call,):
        await asyncio.sleep(0)
    assert call.cancelled() and not sleepers(sleep)
