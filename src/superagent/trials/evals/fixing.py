"""Does a conversation end in the right fix, the right silence or a question? Each case has a service of its own."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from superagent.config.models import RoleName
from superagent.config.settings import Settings
from superagent.execution.git import commit_folder
from superagent.machine.protocol import Command, Ending
from superagent.server.own_machine import own_machine
from superagent.store.tables import Proposal, Spend, Task, Trigger
from superagent.store.transaction import Reader
from superagent.trials import rehearsal
from superagent.trials.evals import sources
from superagent.trials.evals.cases import FixCase
from superagent.trials.scratch import scratch_folder
from superagent.util.errors import Problem

_ROOM = "dev"


@dataclass
class Result:
    id: str
    expect: str
    passed: bool = False
    oracle: bool | None = None
    branches: int = 0
    asked: bool = False
    tasks: int = 0
    cost_usd: float = 0
    reviewer_usd: float = 0
    router_tokens: int = 0
    input_tokens: int = 0
    messages: Sequence[str] = ()
    reasons: Sequence[str] = ()
    diff: str = ""


async def evaluate(
    settings: Settings, cases: Sequence[FixCase], budget_usd: float, advance: Callable[[int], None]
) -> dict[str, Any]:
    results: list[Result] = []
    stopped_by = ""
    try:
        for case in cases:
            left = budget_usd - sum(result.cost_usd for result in results)
            if left <= 0:
                raise Problem(f"The budget of ${budget_usd:g} is spent. Raise --budget.")
            async with scratch_folder() as folder:
                results.append(await _run(settings, case, folder, left))
            advance(1)
    except Problem as problem:
        stopped_by = str(problem)
    return {**totals(results), "stopped_by": stopped_by, "cases": [vars(result) for result in results]}


def totals(results: Sequence[Result]) -> dict[str, Any]:
    def share(expect: str) -> list[int]:
        those = [result for result in results if result.expect == expect]
        return [sum(result.passed for result in those), len(those)]

    def total(name: str, among: Sequence[Result] = results) -> Any:
        return sum(getattr(result, name) for result in among)

    fixes = [result for result in results if result.expect == "fix"]
    reviewing = total("reviewer_usd", fixes)
    return {
        "passed": {expect: share(expect) for expect in ("fix", "silence", "question")},
        "false_pull_requests": sum(result.branches for result in results if not result.oracle),
        "messages": sum(len(result.messages) for result in results),
        "cost_usd": total("cost_usd"),
        "cost_usd_per_task": total("cost_usd") / (total("tasks") or 1),
        "reviewer_adds": reviewing / (total("cost_usd", fixes) - reviewing or 1),
        "router_share_of_input": total("router_tokens", fixes) / (total("input_tokens", fixes) or 1),
    }


async def _run(settings: Settings, case: FixCase, folder: Path, budget_usd: float) -> Result:
    source, mounts = await asyncio.to_thread(sources.get, case, folder)
    await asyncio.to_thread(commit_folder, source)
    name = case.package or Path(case.git).stem
    repo = {"name": name, "url": str(source), "check": case.check, "mounts": mounts}
    budget = rehearsal.for_unasked_work(budget_usd) | {"task_usd": min(budget_usd, settings.budget.task_usd)}
    async with rehearsal.running(settings, folder, mode="auto", repos=[repo], budget=budget, people=[]) as served:
        headers = {"Authorization": f"Bearer {served.token}"}
        async with httpx2.AsyncClient(base_url=served.url, headers=headers, trust_env=False) as api:
            for number, line in enumerate(case.chat, 1):
                body = {"key": str(number), "room": _ROOM, **line.model_dump()}
                (await api.post("/api/triggers", json=body)).raise_for_status()
        await rehearsal.finished(served.runtime)
        result = await served.runtime.store.read(_observe, case)
    branches = sources.branches(source)
    result.branches = len(branches)
    if branches and case.oracle:
        result.oracle = await _ask_oracle(settings, case, folder, source, branches[-1], mounts)
    result.passed = {
        "fix": bool(result.oracle),
        "silence": not branches and not result.messages,
        "question": result.asked and not branches,
    }[case.expect]
    return result


def _observe(tx: Reader, case: FixCase) -> Result:
    tasks = tx.find(Task)
    spend = tx.find(Spend)
    proposal = tx.last(Proposal)
    messages = [said.text for said in tx.find(Trigger, room=f"api:{_ROOM}", own=True, visible=True)]
    return Result(
        case.id,
        case.expect,
        asked=any(task.question for task in tasks) or (not tasks and any({"?", "？"} & set(text) for text in messages)),
        tasks=len(tasks),
        cost_usd=rehearsal.spent(tx),
        reviewer_usd=sum(row.usd for row in spend if row.role is RoleName.REVIEWER),
        router_tokens=sum(row.input_tokens for row in spend if row.role in (RoleName.ROUTER, RoleName.SCREEN)),
        input_tokens=sum(row.input_tokens for row in spend),
        messages=messages,
        reasons=[f"{task.state}: {task.reason}" for task in tasks]
        or sorted({said.reason for said in tx.find(Trigger)}),
        diff=proposal.diff if proposal else "",
    )


async def _ask_oracle(
    settings: Settings, case: FixCase, folder: Path, source: Path, branch: str, mounts: list[str]
) -> bool:
    """Runs the hidden test on the branch. It runs in the sandbox, since a model wrote that code."""
    machine = await asyncio.to_thread(own_machine, settings, folder / "oracle")
    command = Command(
        id="oracle/run",
        area="tasks/oracle/work",
        script='git clone -q -b "$BRANCH" "$SOURCE" repo && cd repo && python -',
        stdin=case.oracle,
        timeout=600,
        env={"BRANCH": branch, "SOURCE": str(source), "PYTHONPATH": case.pythonpath},
        mounts=[*mounts, str(source)],
    )
    await machine.start(command)
    progress = await machine.watch(command.id, 0, 2 * command.timeout)
    return progress is not None and progress.ending == Ending.EXITED and progress.code == 0
