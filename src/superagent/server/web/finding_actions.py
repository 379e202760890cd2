"""What people can do with a Finding, through the API and the panel alike."""

import uuid

from superagent.connectors.records import Incoming
from superagent.domain import effects, examples, findings, ids
from superagent.domain.tasks import lifecycle, queries
from superagent.memory import privacy
from superagent.messaging.intake import accepting, gate
from superagent.publishing import describing, proposing
from superagent.server.web.access import Viewer
from superagent.server.web.actions import built_in
from superagent.store.documents import Plan
from superagent.store.kinds import EffectState, FindingState
from superagent.store.tables import Effect, Finding, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused


def fix(tx: Tx, viewer: Viewer, name: str, repo: str = "") -> Task:
    """Starts a requested Task. Its result goes to the built-in chat, so the rooms of the mentions hear nothing."""
    current = findings.current(tx, viewer.find(tx, Finding, name))
    finding = viewer.find(tx, Finding, ids.name(Finding, current.id))  # It may have been merged into a private one.
    task = tx.first(Task, id=finding.task_id)
    if task and queries.is_live(task):
        raise Refused(f"{ids.name(Task, task.id)} is already on it.")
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
        Trigger, accepting.record(tx, said, gate.Verdict(viewer.name, explicit=True), circle=finding.circle)
    )
    plan = Plan(title=finding.title, brief="Reproduce this bug, and fix it.", repo=_repo(tx, finding, repo))
    task = lifecycle.start(tx, trigger, plan)
    findings.give_to(tx, finding, task)
    return task


def file_issue(tx: Tx, viewer: Viewer, name: str, title: str = "", repo: str = "") -> Finding:
    finding = viewer.find(tx, Finding, name)
    settings = tx.settings.repo(_repo(tx, finding, repo))
    if not settings or not tx.settings.forge_room(settings):
        raise Refused("Its repository is on no forge, so it has no issues.")
    key = f"issue for finding {finding.id} "
    attempts = tx.find(Effect, Effect.key.between(key, f"{key}~"))
    if finding.issue_url or any(one.state is not EffectState.REFUSED for one in attempts):
        raise Refused(f"It has been filed already. {finding.issue_url}".strip())
    title = title.strip() or finding.title
    test = finding.test
    said = findings.mentions_of(tx, finding, limit=100)
    try:
        privacy.check_public(
            tx, said, f"{title}\n{finding.diagnosis}", proposing.added_lines(test.diff) if test else ""
        )
    except Refused as refusal:
        raise Refused(f"It cannot be filed as it is: {refusal}") from None
    evidence = describing.failing_test(test) if test else "It has not been reproduced yet."
    body = "\n\n".join(filter(None, [finding.diagnosis, evidence, f"Mentions so far: {finding.mentions}."]))
    issue = effects.FileIssue(repo=settings.name, title=title, body=body, finding=finding.id)
    effects.queue(tx, issue, f"{key}{len(attempts)}", f"issues of {settings.name}")
    return finding


def merge(tx: Tx, viewer: Viewer, name: str, into: str) -> Finding:
    findings.merge(tx, viewer.find(tx, Finding, name), kept := viewer.find(tx, Finding, into))
    return tx.get(Finding, kept.id)


def dismiss(tx: Tx, viewer: Viewer, name: str, reason: str = "") -> Finding:
    finding = viewer.find(tx, Finding, name)
    if finding.state not in findings.OPEN:
        raise Refused(f"That Finding is {finding.state} already.")
    findings.close(tx, finding, FindingState.DISMISSED, f"Dismissed by {viewer.name}{reason and f': {reason}'}")
    task = tx.first(Task, id=finding.task_id)
    if task and task.quiet and not queries.published(tx, task):
        lifecycle.stop(tx, task, viewer.name)
    examples.refresh(tx, viewer.name)
    return tx.get(Finding, finding.id)


def _repo(tx: Reader, finding: Finding, named: str) -> str:
    repos = tx.settings.repos
    if chosen := tx.settings.repo(named or finding.repo) or (repos[0] if len(repos) == 1 and not named else None):
        return chosen.name
    raise Refused(f"Say which repository it is in: {', '.join(repo.name for repo in repos) or 'none is set up'}.")
