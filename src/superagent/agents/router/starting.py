"""The Router's tools that start a Task or keep a bug in mind."""

import re
from dataclasses import replace
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field, StringConstraints

from superagent.agents.router import repositories
from superagent.agents.router.citing import check_rule, cited, from_listed, is_too_old
from superagent.backlog import files, passes
from superagent.config.settings import Mode
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges.base import item_thread
from superagent.connectors.records import TriggerKind
from superagent.domain import audience, decisions, effects, findings, ids, issues, revisions, versions
from superagent.domain.tasks import lifecycle, queries
from superagent.loop.tool import Context, Noted, Title, Words
from superagent.store.documents import Plan
from superagent.store.kinds import BacklogOrigin, Decision, FindingState
from superagent.store.tables import Backlog, Finding, Machine, Request, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

_TASKS_PER_TRIGGER = 10
_NO_BUG = (TriggerKind.REMINDER, TriggerKind.PULL_REQUEST)
Label = Annotated[str, StringConstraints(max_length=200)]
Limit = Annotated[int, Field(ge=1, le=files.MAX_ISSUES)]
Branch = Annotated[str, StringConstraints(pattern=r"^(\w[\w./+-]*)?$", max_length=200)]


def spawn(
    context: Context,
    trigger: str,
    title: Title,
    brief: Words,
    repo: str = "",
    rule: str = "",
    finding: str = "",
    machine: str = "",
    pull_request: Annotated[str, StringConstraints(pattern=r"^[#!]?\d{0,9}$")] = "",
    base: Branch = "",
) -> Noted:
    """Start a Task. An inferred Trigger needs `rule`. Give `repo` if there are several, `finding` if the bug is a known
    one, `machine` only if the sender asks for their own machine or local files, `pull_request` (a number; `!12` on
    GitLab) if they point at one or at an issue from elsewhere, and `base` if they name a branch to start from."""
    tx = context.tx
    cause = cited(context, trigger)
    known = _finding(tx, cause, finding) or readable_finding(tx, cause, cause)
    _check_may_start(tx, cause, rule, known)
    chosen = _repo(tx, cause, repo or (known and known.repo) or "")
    on_forge = isinstance(tx.settings.sources.of(cause.room), ForgeSettings) and item_thread(cause.thread)
    here = cause.thread if on_forge and tx.settings.repo_of_room(cause.room) is tx.settings.repo(chosen) else ""
    plan = Plan(title=title, brief=brief, repo=chosen, machine=_machine(tx, cause, machine), pull_request=here)
    if cause.explicit:
        earlier = _earlier_task(tx, cause, chosen)
        plan = replace(plan, pull_request=item_thread(pull_request) or here, base=base, follows=earlier)
    elif (mode := revisions.mode_of(tx, cause.room)) is Mode.OFF:
        decisions.record(tx, cause, Decision.DROPPED, "The mode is off")
        return Noted()
    else:
        plan, settings = replace(plan, rule=rule), tx.settings.rule(rule)
        if not known and chosen and cause.kind not in _NO_BUG and not (settings and (settings.room or settings.review)):
            known = findings.create(tx, title, cause, chosen)
        if is_too_old(context, cause):
            return _too_old(tx, cause, known)
    if known:
        findings.mention(tx, known, cause)
    if cause.explicit or mode is Mode.AUTO:
        return Noted(f"Started {ids.name(Task, lifecycle.start(tx, cause, plan).id)}.")
    decisions.would_accept(tx, cause, plan)
    return Noted("Recorded, and no Task starts, since this room is only observed. Do not spawn for this matter again.")


def notice(context: Context, trigger: str, title: Title = "", finding: str = "", taken: bool = False) -> Noted:
    """Keep a bug in mind without starting work: as a new Finding with this `title`, or as one more mention of `finding`
    (its id, or the id of a Trigger that you have just noticed or spawned for). `taken`: someone will fix it."""
    tx = context.tx
    cause = cited(context, trigger)
    if not (known := _finding(tx, cause, finding) or readable_finding(tx, cause, cause)):
        if not title:
            raise Refused("A new Finding needs a `title`.")
        repo = tx.settings.repo_of_room(cause.room) or (tx.settings.repos[0] if len(tx.settings.repos) == 1 else None)
        known = findings.create(tx, title, cause, repo.name if repo else None)
    note_mention(tx, known, cause)
    if taken and known.state is FindingState.NOTICED:
        findings.mark_taken(tx, known)
    return Noted(f"Kept as {ids.name(Finding, known.id)}.")


def go_through_backlog(
    context: Context, trigger: str, repo: str = "", label: Label = "", limit: Limit | None = None
) -> Noted:
    """Give each of a repository's open issues a verdict, when asked to go through the old bugs. It posts nothing on
    them. Code answers the request, at its start and with the table."""
    tx = context.tx
    cause = from_listed(context, trigger)
    name = _repo(tx, cause, repo) or ""
    if not cause.explicit or tx.first(Backlog, trigger_id=cause.id, repo=name):
        raise Refused("Only a request can start that, and only once.")
    if not audience.of(tx, cause).may_read(issues.place_of(tx, name)):
        raise Refused("That repository's issues are private, and people here may not read them.")
    order = passes.Order(repo=name, label=label, most=limit)
    backlog = passes.start(tx, order, cause.person or "", BacklogOrigin.PERSON, cause)
    text = f"Going through the open issues of {name}, for at most ${backlog.usd_limit:g}. Say /stop here to end that."
    effects.answer(tx, cause, text, Decision.REPLIED, f"Started {ids.name(Backlog, backlog.id)}")
    return Noted()


def note_mention(tx: Tx, finding: Finding, cause: Trigger) -> None:
    findings.mention(tx, finding, cause)
    reason = f"A mention of “{finding.title}” ({ids.name(Finding, finding.id)})"
    if cause.explicit:
        decisions.note_reason(tx, cause, f"Noted as {ids.name(Finding, finding.id)}.")
    elif tx.get(Trigger, cause.id).decision is None:
        decisions.record(tx, cause, Decision.NOTICED, reason)


def _too_old(tx: Tx, cause: Trigger, finding: Finding | None) -> Noted:
    if not finding:
        decisions.record(tx, cause, Decision.IGNORED, "It was judged too late to act on")
        return Noted("It is too old to act on.")
    note_mention(tx, finding, cause)
    return Noted(f"It is too old to act on, and was kept as {ids.name(Finding, finding.id)}.")


def readable_finding(tx: Reader, cause: Trigger, mention: Trigger) -> Finding | None:
    """Returns the Finding that a Trigger mentions, unless it has been merged into one of another private room."""
    finding = findings.of_trigger(tx, mention)
    return finding if finding and audience.of(tx, cause).may_read(finding) else None


def _finding(tx: Reader, cause: Trigger, name: str) -> Finding | None:
    if not name:
        return None
    readers = audience.of(tx, cause)
    by_mention = findings.of_trigger(tx, readers.cited(tx, Trigger, name)) if ids.names_a(Trigger, name) else None
    finding = findings.current(tx, by_mention or readers.cited(tx, Finding, name))
    if not readers.may_read(finding):
        raise ids.unknown(Finding, name)
    return finding


def _check_may_start(tx: Reader, cause: Trigger, rule: str, finding: Finding | None) -> None:
    task = findings.main_task_of(tx, finding) if finding else None
    is_readable = task is not None and audience.of(tx, cause).may_read(task)
    if task and queries.is_live(task) and task.trigger_id != cause.id:
        if is_readable and audience.takes_part(tx, task, cause):
            raise Refused(f"{ids.name(Task, task.id)} is already on that bug. `forward` this to it.")
        if not cause.explicit:
            raise Refused("Another room's Task is already on that bug. `notice` this as one more mention.")
    fix = findings.fix_of(tx, finding) if finding else None
    if fix and task and not queries.is_live(task) and _earlier_task(tx, cause, task.repo) != task.id:
        advice = "`reply` with that, or leave `finding` out for other work" if cause.explicit else "`notice` this"
        link = f": {queries.link(fix)}" if is_readable else ""
        raise Refused(f"That bug has a fix that is not merged yet{link}. {advice}.")
    if cause.explicit:
        if tx.count(Task, trigger_id=cause.id) >= _TASKS_PER_TRIGGER:
            raise Refused(f"One Trigger may start {_TASKS_PER_TRIGGER} Tasks.")
        return
    check_rule(tx, rule)
    if cause.decision is Decision.WOULD_ACCEPT or tx.first(Task, Task.trigger_id.in_(versions.of(cause))):
        raise Refused("That message has already started its one Task.")
    if tx.first(Trigger, Trigger.id.in_(versions.of(cause)), decision=Decision.STOPPED):
        raise Refused("That message was called off. Leave it.")
    if not finding or findings.has_come_back(finding, cause.kind, cause.created):
        return
    if finding.state is not FindingState.NOTICED or (task and finding.fingerprint):
        raise Refused(f"That bug is {finding.state}, and has had its look. `notice` this as one more mention.")


def _earlier_task(tx: Reader, cause: Trigger, repo: str | None) -> int | None:
    """Returns the last ended Task that was asked, or has answered, on the Trigger's thread."""
    here = (Trigger.room == cause.room, Trigger.thread == cause.thread)
    asked = sa.select(Request.task_id).join(Trigger.__table__, Trigger.id == Request.trigger_id).where(*here)
    spoke = sa.select(Trigger.task_id).where(*here, Trigger.own)
    shown = Task.id.in_(spoke) | (Task.id.in_(asked) & ~Task.quiet)
    ended = tx.find(Task, shown, Task.ended.is_not(None), Task.repo == repo, audience.of(tx, cause).filter(Task))
    return next((task.id for task in reversed(ended) if not task.policy.only_proves), None)


def _repo(tx: Reader, cause: Trigger, name: str) -> str | None:
    repos = tx.settings.repos
    usual = tx.settings.repo_of_room(cause.room) or (repos[0] if len(repos) == 1 else None)
    chosen = tx.settings.repo(name) if name else usual
    is_asked_for = chosen is not None and cause.explicit and _names(cause.text, chosen.name)
    if name and chosen is not usual and not is_asked_for and audience.is_public(tx, cause.room):
        raise Refused(
            "Strangers read the answer, so only a request that names another repository can start work there."
        )
    if chosen:
        return chosen.name
    if name or repos:
        raise Refused(f"Give `repo` as one of: {repositories.choices(tx, name or cause.text)}.")
    return None


def _names(text: str, repo: str) -> bool:
    """Whether the name stands by itself. Chinese puts no space around it, so only ASCII letters join it to a word."""
    return bool(re.search(rf"(?<![\w-]){re.escape(repo.lower())}(?![\w-])", text.lower(), re.ASCII))


def _machine(tx: Reader, cause: Trigger, name: str) -> str | None:
    if not name:
        return None
    if not (machine := tx.first(Machine, name=name)):
        raise Refused(f"There is no Machine {name[:60]!r}. Leave `machine` out, or name one from the state.")
    if machine.owner and not (cause.explicit and cause.person == machine.owner):
        raise Refused(f"Only explicit requests from {machine.owner} run on {name}.")
    return name
