"""Publishes a verdict: one comment on its issue, and the pull request of a fix that is ready."""

import hashlib
from functools import partial

from superagent.backlog import table
from superagent.domain import effects, findings, issues, proposals, task_files
from superagent.domain.tasks import approval
from superagent.execution.repositories import Repositories
from superagent.memory import privacy
from superagent.messaging import uploads
from superagent.messaging.outbox import Courier, Record
from superagent.publishing import describing
from superagent.quiet import duplicates
from superagent.store.database import Store
from superagent.store.kinds import IssueVerdict
from superagent.store.tables import Effect, Finding, Issue, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

# Every issue's comment has the same key, so that it is found again even by a run that has lost its database.
_COMMENT_KEY = hashlib.sha256(b"the verdict on an issue").hexdigest()[:32]
_HEADINGS = {
    IssueVerdict.FIX_READY: "**Confirmed, and a fix is ready.**",
    IssueVerdict.CONFIRMED: "**Confirmed.**",
    IssueVerdict.ALREADY_FIXED: "**This is fixed.**",
    IssueVerdict.NEEDS_FACTS: "**A fact is missing** to reproduce this.",
    IssueVerdict.NOT_REPRODUCED: "**This could not be reproduced.** It may still be a bug.",
    IssueVerdict.NOT_A_BUG: "**This does not seem to be a bug.** That is a model's reading, and no run shows it.",
    IssueVerdict.FAILED: "**No verdict.** superagent tried to reproduce this, and did not get to the end.",
}


def publish(tx: Tx, issue: Issue, person: str) -> None:
    """Posts the verdict. A held fix is approved in that person's name, if it is within the limits of quiet fixes."""
    held_back = ""
    task = tx.first(Task, id=issue.task_id)
    if task and task.quiet and (fix := proposals.held(tx, task)):
        obstacle = duplicates.in_the_way(tx, task, fix.fingerprint)
        held_back = obstacle and f"Its fix is held back: {obstacle}"
        try:
            if not obstacle:
                approval.approve(tx, task, person)
        except Refused as refusal:
            held_back = str(refusal)
    issues.set_published(tx, issue, True, held_back)
    issues.update_comment(tx, tx.get(Issue, issue.id))


def may_publish(tx: Reader, issue: Issue) -> bool:
    """Whether publishing would post or push anything."""
    repo = tx.settings.repo(issue.repo)
    if not repo or issue.due or issue.verdict is None or not issue.digest:
        return False
    task = tx.first(Task, id=issue.task_id)
    has_no_comment = bool(tx.settings.forge_room(repo)) and not (issue.published and not issue.held_back)
    return has_no_comment or bool(task and task.quiet and proposals.held(tx, task))


def comment_on(tx: Reader, issue: Issue) -> str:
    row = table.row_of(tx, issue)
    if row.verdict is None:
        return ""
    finding = tx.first(Finding, id=issue.finding_id)
    test = finding.test if finding else None
    shows_test = test and issue.verdict is IssueVerdict.CONFIRMED and row.verdict is not IssueVerdict.NOT_A_BUG
    room = issues.place_of(tx, issue.repo).room
    parts = [
        f"{_HEADINGS[row.verdict]} {row.evidence}".strip(),
        f"The fix: {row.fix}" if row.fix.startswith("http") else "",
        issue.reason if row.verdict is not IssueVerdict.FAILED else "",
        *(task_files.in_markdown(tx, file, room) for file in task_files.of_verdict(tx, issue.task_id)),
        describing.failing_test(test) if test and shows_test else "",
    ]
    return "\n\n".join(filter(None, parts))


class Comments(Courier):
    """Words a comment when it is sent, so that it says what holds then."""

    patience_seconds = 86400

    def __init__(self, store: Store, repositories: Repositories) -> None:
        self._store = store
        self._repositories = repositories

    def is_wanted(self, tx: Reader, effect: Effect) -> bool:
        issue = _issue_of(tx, effect)
        return bool(issue and issue.published and tx.settings.repo(issue.repo))

    def cancel(self, tx: Tx, effect: Effect) -> None:
        _done(tx, effect)

    async def deliver(self, effect: Effect) -> Record:
        issue = await self._store.read(_issue_of, effect)
        assert issue
        try:
            await self._upload_files(issue)
            text = await self._store.read(_public_comment, issue)
        except Refused as refusal:
            return partial(self.give_up, effect=effect, cause=str(refusal))
        if text:
            await self._repositories[issue.repo].forge.set_comment(str(issue.number), _COMMENT_KEY, text)
        return partial(_done, effect=effect)

    async def _upload_files(self, issue: Issue) -> None:
        files = await self._store.read(task_files.of_verdict, issue.task_id)
        text = await self._store.read(_public_comment, issue)  # The files go only where their comment may.
        if files and text:
            repository = self._repositories[issue.repo]
            file_ids = [file.id for file in files]
            await uploads.upload(self._store, repository.forge, repository.room or "", str(issue.number), file_ids)

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        if issue := _issue_of(tx, effect):
            issues.set_published(tx, issue, True, f"Its comment was not posted: {cause}")
        _done(tx, effect)


def _public_comment(tx: Reader, issue: Issue) -> str:
    text = comment_on(tx, issue)
    finding = tx.first(Finding, id=issue.finding_id)
    said = findings.mentions_of(tx, findings.current(tx, finding), limit=100) if finding else []
    privacy.check_public(tx, issues.place_of(tx, issue.repo).room, said, text)
    return text


def _issue_of(tx: Reader, effect: Effect) -> Issue | None:
    return tx.first(Issue, id=effects.PostVerdict.of(effect).issue)


def _done(tx: Tx, effect: Effect) -> None:
    if issue := _issue_of(tx, effect):
        issues.wake_backlog(tx, issue)
