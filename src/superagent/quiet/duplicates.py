"""Keeps a quiet fix back if the same one waits for review, was turned down, or is on someone's branch."""

import hashlib
from collections.abc import Sequence

import sqlalchemy as sa

from superagent.domain import ids, proposals
from superagent.execution.repositories import Repository
from superagent.store.kinds import ProposalState
from superagent.store.tables import Issue, Proposal, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Refused
from superagent.util.text import one_line

_OWN_BRANCH_COUNTS_SECONDS = 7 * 86400  # Nobody closes a branch that has no pull request.
_BRANCH_COUNTS_SECONDS = 90 * 86400
_COMPARED = 500


def fingerprint(diff: str) -> tuple[str, ...]:
    """Hashes the lines that a diff removes or stands next to. Two fixes of one bug share them, even on other bases."""
    marks = set()
    path = ""
    for line in diff.splitlines():
        if line.startswith("diff --git "):
            path = line
        elif line[:1] in ("-", " ") and not line.startswith("--- ") and len(content := line[1:].strip()) > 3:
            marks.add(hashlib.sha256(f"{path} {content}".encode(errors="replace")).hexdigest()[:12])
    return tuple(sorted(marks))


def check_records(tx: Reader, task: Task, marks: Sequence[str]) -> None:
    """Refuses a quiet fix that may not be published. A backlog's waits unseen, and is checked when it is to go out."""
    if not task.policy.from_backlog and (obstacle := in_the_way(tx, task, marks)):
        raise Refused(f'{obstacle} Report "nothing".')


def in_the_way(tx: Reader, task: Task, marks: Sequence[str]) -> str:
    """Says if too many quiet fixes wait for review, or if another Task has proposed one at the same place."""
    repo = tx.settings.repo(task.repo)
    assert repo
    recent = sa.and_(Proposal.state == ProposalState.BRANCH, Proposal.created > tx.now - _OWN_BRANCH_COUNTS_SECONDS)
    of_a_backlog = sa.exists().where(Issue.task_id == Proposal.task_id)
    on_its_way = Proposal.state.in_((ProposalState.REVIEWING, ProposalState.HELD)) & ~of_a_backlog
    is_open = Proposal.state.in_((ProposalState.PENDING, ProposalState.OPEN)) | on_its_way | recent
    elsewhere = Proposal.task_id != task.id
    most = repo.quiet.open_proposals
    if tx.count(Proposal, is_open, elsewhere, repo=repo.name, quiet=True) >= most:
        return f"{most} quiet fixes already wait for review in this repository."
    others = sa.select(Proposal.task_id, Proposal.state, Proposal.fingerprint).where(Proposal.repo == repo.name)
    others = others.where(is_open | Proposal.state.in_(proposals.TURNED_DOWN), elsewhere)
    for other in tx.connection.execute(others.order_by(Proposal.id.desc()).limit(_COMPARED)):
        if _same_place(marks, other.fingerprint):
            fate = "the team turned it down" if other.state in proposals.TURNED_DOWN else "it waits for review"
            return f"{ids.name(Task, other.task_id)} has proposed a fix at this very place, and {fate}."
    return ""


async def check_branches(repository: Repository, base: str, paths: list[str], marks: Sequence[str], now: float) -> None:
    """Refuses a quiet fix if an unmerged branch or an open pull request of anyone's changes the same lines."""
    mirror = repository.mirror
    for name, tip in (await repository.open_work(base, now - _BRANCH_COUNTS_SECONDS)).items():
        # A branch that was squashed into the base still seems unmerged, but no longer differs from it there.
        for start in (await mirror.fork_point(base, tip), base):
            if not start or not _same_place(marks, fingerprint(await mirror.diff(start, tip, *paths, context=1))):
                break
        else:
            raise Refused(f'{one_line(name, 200)} already changes this very place. Report "nothing".')


def _same_place(first: Sequence[str], other: Sequence[str]) -> bool:
    return 2 * len(set(first) & set(other)) > min(len(first), len(other))
