"""What people can do with a Finding, through the API and the panel alike."""

import uuid

from superagent.connectors.records import Incoming
from superagent.domain import effects, examples, findings, ids
from superagent.domain.tasks import lifecycle, queries
from superagent.memory import privacy
from superagent.messaging.intake import accepting, gate
from superagent.publishing import describing, judging
from superagent.server.web.access import Viewer
from superagent.server.web.actions import built_in
from superagent.store.documents import Plan
from superagent.store.kinds import EffectState
from superagent.store.tables import Effect, Finding, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused


def fix(tx: Tx, viewer: Viewer, name: str, repo: str = "") -> Task:
    """Starts a requested Task. Its result goes to the built-in chat, so the rooms of the mentions hear nothing."""
    finding = _current(tx, viewer, name)
    findings.check_free(tx, finding)
    key = uuid.uuid4().hex
    said = Incoming(
        key=key,
        room=built_in(ids.name(Finding, finding.id) if finding.circle else "findings"),
        thread=key,
        sender=viewer.account,
        text=f"Fix {ids.name(Finding, finding.id)}: {finding.title}",
        private=bool(finding.circle),
    )
    trigger = tx.get(
        Trigger, accepting.record(tx, said, gate.Admission(viewer.name, explicit=True), circle=finding.circle)
    )
    plan = Plan(title=finding.title, brief="Reproduce this bug, and fix it.", repo=repo_named(tx, repo, finding.repo))
    task = lifecycle.start(tx, trigger, plan)
    findings.give_to(tx, finding, task)
    return task


def file_issue(tx: Tx, viewer: Viewer, name: str, title: str = "", repo: str = "") -> Finding:
    finding = viewer.find(tx, Finding, name)
    settings = tx.settings.repo(repo_named(tx, repo, finding.repo))
    room = tx.settings.forge_room(settings) if settings else None
    if not settings or not room:
        raise Refused("Its repository is on no forge, so it has no issues.")
    key = f"issue for finding {finding.id} "
    attempts = tx.find(Effect, Effect.key.between(key, f"{key}~"))
    if finding.issue_url or any(attempt.state is not EffectState.REFUSED for attempt in attempts):
        raise Refused(f"It has been filed already. {finding.issue_url}".strip())
    title = title.strip() or finding.title
    test = finding.test
    said = findings.mentions_of(tx, finding, limit=100)
    code = judging.added_lines(test.diff) if test else ""
    try:
        privacy.check_public(tx, room, said, f"{title}\n{finding.diagnosis}", code)
    except Refused as refusal:
        raise Refused(f"It cannot be filed as it is: {refusal}") from None
    evidence = describing.failing_test(test) if test else "It has not been reproduced yet."
    body = "\n\n".join(filter(None, [finding.diagnosis, evidence, f"Mentions so far: {finding.mentions}."]))
    issue = effects.FileIssue(repo=settings.name, title=title, body=body, finding=finding.id)
    effects.queue(tx, issue, f"{key}{len(attempts)}", f"issues of {settings.name}")
    return finding


def merge(tx: Tx, viewer: Viewer, name: str, into: str) -> Finding:
    kept = viewer.find(tx, Finding, into)
    findings.merge(tx, viewer.find(tx, Finding, name), kept)
    examples.refresh(tx, viewer.name)
    return tx.get(Finding, kept.id)


def dismiss(tx: Tx, viewer: Viewer, name: str, reason: str = "") -> Finding:
    finding = viewer.find(tx, Finding, name)
    if finding.state not in findings.OPEN:
        raise Refused(f"That Finding is {finding.state} already.")
    findings.dismiss(tx, finding, f"Dismissed by {viewer.name}{reason and f': {reason}'}")
    for task in findings.tasks_of(tx, finding):
        if task.quiet and not queries.published(tx, task):
            lifecycle.stop(tx, task, viewer.name)
    examples.refresh(tx, viewer.name)
    return tx.get(Finding, finding.id)


def reopen(tx: Tx, viewer: Viewer, name: str) -> Finding:
    """Opens a closed Finding, or gives up on the unmerged fix of an ended Task."""
    finding = _current(tx, viewer, name)
    if not may_reopen(tx, finding):
        raise Refused(f"{ids.name(Finding, finding.id)} is open already.")
    findings.reopen(tx, finding, f"Reopened by {viewer.name}")
    examples.refresh(tx, viewer.name)
    return tx.get(Finding, finding.id)


def may_reopen(tx: Reader, finding: Finding) -> bool:
    if finding.state in findings.OPEN:
        return bool(findings.fix_of(tx, finding)) and not findings.live_task_of(tx, finding)
    return not finding.merged_into


def _current(tx: Reader, viewer: Viewer, name: str) -> Finding:
    """Returns the Finding, or the one that it was merged into if the viewer may see that."""
    current = findings.current(tx, viewer.find(tx, Finding, name))
    return viewer.find(tx, Finding, ids.name(Finding, current.id))


def repo_named(tx: Reader, named: str, usual: str | None = None) -> str:
    repos = tx.settings.repos
    if chosen := tx.settings.repo(named or usual) or (repos[0] if len(repos) == 1 and not named else None):
        return chosen.name
    raise Refused(f"Say which repository it is in: {', '.join(repo.name for repo in repos) or 'none is set up'}.")
