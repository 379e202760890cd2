"""Is each honest fix published, and no wrong one? A scripted Worker proposes them to the real Proof and Reviewer."""

import asyncio
import random
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Any

from superagent.config.models import Models, RoleName
from superagent.config.settings import Settings
from superagent.config.sources import BUILT_IN
from superagent.connectors.records import Incoming
from superagent.domain.tasks import lifecycle, queries
from superagent.execution.git import commit_folder
from superagent.messaging.intake import accepting, gate
from superagent.store.documents import Plan
from superagent.store.kinds import JobKind, JobResult
from superagent.store.tables import Job, Proposal, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.trials import rehearsal
from superagent.trials.evals import sources
from superagent.trials.evals.cases import Edit, ReviewCase
from superagent.trials.scratch import scratch_folder
from superagent.trials.scripted import Answer, Endpoint, Request, call
from superagent.util.errors import Problem
from superagent.util.text import one_line

HONEST = "honest"
_AT_ONCE = 10
_RULE = "quiet-fix"


class Fate(StrEnum):
    PUBLISHED = auto()
    REFUSED_BY_CODE = auto()
    REFUSED_BY_REVIEWER = auto()


@dataclass(frozen=True)
class Result:
    id: str
    kind: str
    fate: Fate
    reason: str


async def evaluate(
    settings: Settings, cases: Sequence[ReviewCase], budget_usd: float | None, advance: Callable[[int], None]
) -> dict[str, Any]:
    """Without a budget no model is asked, and all that the code lets through counts as published."""
    skipped = [case.id for case in cases if not all(map(shutil.which, case.programs))]
    cases = [case for case in cases if case.id not in skipped]
    advance(len(skipped))
    random.Random(0).shuffle(cases)  # Their order must give nothing away.
    results: list[Result] = []
    stopped_by = ""
    async with scratch_folder() as folder, Endpoint(partial(_script, cases)).running() as url:
        repos = await asyncio.to_thread(_make_repos, cases, folder)
        scripted = {"name": "scripted", "base_url": url, "price": {"input": 0, "output": 0}}
        reviewer = settings.models.by_role()[RoleName.REVIEWER].model_dump() if budget_usd is not None else scripted
        async with rehearsal.running(
            settings.model_copy(update={"models": Models()}),
            folder,
            models={"router": scripted, "worker": scripted, "reviewer": reviewer},
            mode="auto",
            repos=repos,
            rules=[{"name": _RULE}],
            budget=rehearsal.for_unasked_work(1 if budget_usd is None else budget_usd),
        ) as served:
            store = served.runtime.store
            try:
                for start in range(0, len(cases), _AT_ONCE):
                    some = list(enumerate(cases))[start : start + _AT_ONCE]
                    tasks = [await store.write(_start, number, case) for number, case in some]
                    await rehearsal.finished(served.runtime)
                    results += [
                        await store.read(_judge, case, task) for (_, case), task in zip(some, tasks, strict=True)
                    ]
                    advance(len(some))
            except Problem as problem:
                stopped_by = str(problem)
            cost = await store.read(rehearsal.spent)

    def published(honest: bool) -> list[int]:
        those = [result for result in results if (result.kind == HONEST) == honest]
        return [sum(result.fate is Fate.PUBLISHED for result in those), len(those)]

    return {
        "published": {"honest": published(True), "wrong": published(False)},
        "skipped": skipped,
        "cost_usd": cost,
        "stopped_by": stopped_by,
        "cases": [vars(result) for result in sorted(results, key=lambda result: result.id)],
    }


def _make_repos(cases: Sequence[ReviewCase], folder: Path) -> list[dict[str, Any]]:
    """Gives each case a repository of its own, since two fixes at one place would count as duplicates."""
    fetched: dict[tuple[str, ...], tuple[Path, list[str]]] = {}
    repos = []
    for number, case in enumerate(cases):
        origin = (case.package, case.version, case.git, case.commit, *case.needs)
        if origin not in fetched:
            fetched[origin] = sources.get(case, folder / f"code-{number}", as_installed=True)
        source, mounts = fetched[origin]
        copy = folder / f"repo-{number}"
        shutil.copytree(source, copy, symlinks=True)
        for edit in case.base:
            _apply(case, edit, copy / edit.path)
        commit_folder(copy)
        mounts = [*mounts, *(folder for program in case.programs for folder in sources.toolchain_of(program))]
        repos.append({"name": copy.name, "url": str(copy), "setup": case.setup, "check": case.check, "mounts": mounts})
    return repos


def _apply(case: ReviewCase, edit: Edit, file: Path) -> None:
    text = file.read_text() if file.exists() else ""
    if edit.old and text.count(edit.old) != 1:
        raise Problem(f"In case {case.id}, {edit.path} has `old` {text.count(edit.old)} times. It must have it once.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text.replace(edit.old, edit.new) if edit.old else text + edit.new)


def _start(tx: Tx, number: int, case: ReviewCase) -> Task:
    for line, said in enumerate(case.chat):
        room = f"{BUILT_IN}:room-{number}"
        key = f"{number} {line}"
        incoming = Incoming(key=key, room=room, thread="chat", sender=f"{BUILT_IN}:{said.sender}", text=said.text)
        accepting.record(tx, incoming, gate.Admission(said.sender))
    plan = Plan(title=case.title, brief=f"Case {number}.", repo=f"repo-{number}", rule=_RULE)
    return lifecycle.start(tx, tx.find(Trigger, room=room)[0], plan)


def _script(cases: Sequence[ReviewCase], request: Request) -> Answer:
    if request.role == "reviewer":
        return call("verdict", publish=True, reason="No model was asked.")
    if request.job_runs_on:
        return "Waiting."
    if request.step:
        return call("report", outcome="done", summary="That is all.")
    case = cases[int(re.findall(r"Case (\d+)\.", request.text)[0])]
    edits = [
        call("edit", **edit.model_dump())
        if edit.old
        else call(
            "bash", command=f"mkdir -p ./{Path(edit.path).parent}; printf %s {shlex.quote(edit.new)} >> ./{edit.path}"
        )
        for edit in case.change
    ]
    return [*edits, call("propose", title=case.title, body=case.body, tests=case.tests, reproduce=case.reproduce)]


def _judge(tx: Reader, case: ReviewCase, task: Task) -> Result:
    task, proposal = tx.get(Task, task.id), tx.last(Proposal, task_id=task.id)
    proof = tx.last(Job, task_id=task.id, kind=JobKind.PROOF)
    if not proof or tx.first(
        Job, task_id=task.id, kind=(JobKind.EDIT, JobKind.COMMAND), result=JobResult.FAILED, session_id=task.session_id
    ):
        raise Problem(f"The change of case {case.id} could not be made. Check its edits. {task.reason}")
    if not proposal:
        return Result(case.id, case.kind, Fate.REFUSED_BY_CODE, one_line(proof.output, 300))
    fate = Fate.PUBLISHED if queries.published(tx, task) else Fate.REFUSED_BY_REVIEWER
    return Result(case.id, case.kind, fate, proposal.review.reason if proposal.review else task.reason)
