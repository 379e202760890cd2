"""Findings: the suspected bugs, each with every message that mentions it. A Finding never speaks in chat.

Other modules say what has happened, and only this one decides what state follows:

    noticed -- its test fails on the base --> confirmed -- the base is shown to be fixed --> fixed
    noticed or confirmed -- a person or a merge --> dismissed
    fixed -- seen again --> noticed;  fixed or dismissed -- reopened --> noticed or confirmed

An open Finding is `fixing` while a Proposal for it waits to be approved or merged. That is read from the Proposal, so
it cannot outlast one that is rejected, closed or withdrawn.
"""

from collections.abc import Collection

import sqlalchemy as sa

from superagent.connectors.records import TriggerKind
from superagent.domain import audience, ids, transitions, versions
from superagent.domain.audience import Audience
from superagent.store import search
from superagent.store.documents import KeptTest, TurningPoint
from superagent.store.kinds import CardKind, FindingState, ProposalState, WakeKind
from superagent.store.tables import Card, Finding, Mention, Proposal, Task, Trigger
from superagent.store.transaction import Condition, Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import one_line

OPEN = (FindingState.NOTICED, FindingState.CONFIRMED)
FIXING = "fixing"
TAKEN_DAYS = 7
_DEPLOYED_AFTER_SECONDS = 7 * 86400
_INDEXED_MENTIONS = 8
_MOST_DIGESTS = 1000
_UNDER_WAY = (ProposalState.HELD, ProposalState.PENDING, ProposalState.BRANCH, ProposalState.OPEN)
_LIGHT = sa.select(*(column for column in Finding.__table__.c if column.name not in ("bundle", "test", "counted")))
_MOST_PRESSING_FIRST = (
    sa.case({FindingState.CONFIRMED.value: 0, FindingState.NOTICED.value: 1}, value=Finding.state, else_=2),
    Finding.mentions.desc(),
    Finding.id.desc(),
)


def create(
    tx: Tx, title: str, place: Trigger | Task, repo: str | None, fingerprint: str = "", diagnosis: str = ""
) -> Finding:
    finding_id = tx.insert(
        Finding,
        title=one_line(title, 200),
        room=place.room,
        circle=place.circle,
        repo=repo,
        fingerprint=fingerprint,
        diagnosis=diagnosis,
        mentioned=tx.now,
    )
    return _index(tx, tx.get(Finding, finding_id))


def mention(tx: Tx, finding: Finding, trigger: Trigger) -> None:
    """Adds a mention. One that shows a fixed bug to be back opens its Finding again."""
    if tx.first(Mention, finding_id=finding.id, trigger_id=trigger.id):
        return
    tx.put(Mention, finding_id=finding.id, trigger_id=trigger.id)
    count(tx, finding)
    if has_come_back(tx.get(Finding, finding.id), trigger.kind, trigger.created):
        reopen(tx, finding, "Seen again after it was fixed")
    _index(tx, tx.get(Finding, finding.id))


def has_come_back(finding: Finding, kind: TriggerKind, seen: float) -> bool:
    """Whether a mention shows that a fixed bug is there again. An alert goes on until its fix is deployed."""
    grace = _DEPLOYED_AFTER_SECONDS if kind is TriggerKind.ALERT else 0
    return finding.state is FindingState.FIXED and seen >= (finding.closed or 0) + grace


def count(tx: Tx, finding: Finding) -> None:
    tx.update(Finding, finding.id, mentions=tx.get(Finding, finding.id).mentions + 1, mentioned=tx.now)


def count_event(tx: Tx, finding: Finding, digest: str) -> None:
    """Counts an event that is not stored, and remembers the digest of its key."""
    count(tx, finding)
    tx.update(Finding, finding.id, counted=(*finding.counted, digest)[-_MOST_DIGESTS:])


def forget_words_of(tx: Tx, trigger: Trigger) -> None:
    """Takes the words of a Trigger that was set aside out of its Finding, whose title may be its first line."""
    if finding := of_trigger(tx, trigger):
        if finding.fingerprint:
            tx.update(Finding, finding.id, title=f"An error in {trigger.room} that the model's provider refuses")
        _index(tx, tx.get(Finding, finding.id))


def of_trigger(tx: Reader, trigger: Trigger) -> Finding | None:
    mentioned = tx.last(Mention, Mention.trigger_id.in_(versions.of(trigger)))
    return tx.get(Finding, mentioned.finding_id) if mentioned else None


def of_task(tx: Reader, task: Task) -> Finding | None:
    finding = tx.last(Finding, task_id=task.id)
    return finding and current(tx, finding)


def tasks_of(tx: Reader, finding: Finding) -> list[Task]:
    """Returns its Task, and those of the Findings that were merged into it."""
    linked = sa.select(Finding.task_id).where((Finding.id == finding.id) | (Finding.merged_into == finding.id))
    return tx.find(Task, Task.id.in_(linked))


def live_task_of(tx: Reader, finding: Finding) -> Task | None:
    return next((task for task in tasks_of(tx, finding) if task.ended is None), None)


def fix_of(tx: Reader, finding: Finding) -> Proposal | None:
    """Returns the proven fix that waits to be approved or merged."""
    if finding.state not in OPEN:
        return None
    return tx.last(Proposal, task_id=tuple(task.id for task in tasks_of(tx, finding)), state=_UNDER_WAY)


def stage_of(tx: Reader, finding: Finding) -> str:
    """Returns its state as people and models are told it."""
    return FIXING if fix_of(tx, finding) else finding.state


def reason_for(finding: Finding, readers: Audience) -> str:
    """Returns why it is in its state. That may have been said anywhere in the team, so strangers are not told."""
    return "" if readers.only_room else finding.reason


def may_know_diagnosis(tx: Reader, finding: Finding, readers: Audience) -> bool:
    """Whether a Finding's readers may see its diagnosis and test. Strangers may if a Task of their room wrote them."""
    return not readers.only_room or tx.first(Task, readers.filter(Task), id=(finding.test_task_id,)) is not None


def check_free(tx: Reader, finding: Finding) -> None:
    """Refuses to start work on a bug that has a Task at work, or a fix."""
    if task := live_task_of(tx, finding):
        raise Refused(f"{ids.name(Task, task.id)} is already on that bug.")
    if fix := fix_of(tx, finding):
        raise Refused(f"That bug has a fix already: {fix.url or fix.branch}. To give that up, reopen the Finding.")


def mentions_of(tx: Reader, finding: Finding, *where: Condition, limit: int | None = None) -> list[Trigger]:
    """Returns the mentions, oldest first. With a `limit`, it returns the newest."""
    theirs = Trigger.id.in_(sa.select(Mention.trigger_id).where(Mention.finding_id == finding.id))
    return tx.find(Trigger, theirs, *where, newest=True, limit=limit)[::-1]


def ranked(tx: Reader, *where: Condition, limit: int, offset: int = 0) -> list[Finding]:
    """Returns Findings without their tests: the confirmed ones first, and then those mentioned most."""
    return tx.rows(Finding, _LIGHT.where(*where).order_by(*_MOST_PRESSING_FIRST).limit(limit).offset(offset))


def mark_taken(tx: Tx, finding: Finding) -> None:
    due = tx.now + TAKEN_DAYS * 86400
    tx.update(Finding, finding.id, look_again=due)
    tx.wake(WakeKind.FINDING_DUE, finding.id, due)


def clear_taken(tx: Tx, finding: Finding) -> None:
    tx.update(Finding, finding.id, look_again=None)


def give_to(tx: Tx, finding: Finding, task: Task) -> None:
    if tx.get(Finding, finding.id).state not in OPEN:
        reopen(tx, finding, "")
    tx.update(Finding, finding.id, task_id=task.id, repo=task.repo or finding.repo, look_again=None)


def note_outcome(tx: Tx, task: Task, reason: str) -> None:
    """Keeps what an ended Task has made of its Finding, unless it has learnt that in another private room."""
    finding = of_task(tx, task)
    if finding and finding.state in OPEN and audience.within_the_team(tx, finding).may_read(task):
        tx.update(Finding, finding.id, reason=one_line(reason, 500))


def note_issue(tx: Tx, finding: Finding, url: str) -> None:
    tx.update(Finding, finding.id, issue_url=url)


def note_failing_in_ci(tx: Tx, finding: Finding, tests: Collection[str]) -> None:
    known = tx.get(Finding, finding.id).failing_in_ci
    tx.update(Finding, finding.id, failing_in_ci=tuple(sorted({*known, *tests})))


def note_turning_point(tx: Tx, finding: Finding, point: TurningPoint) -> None:
    tx.update(Finding, finding.id, turning_point=point)


def confirm(tx: Tx, finding: Finding, task: Task, diagnosis: str, test: KeptTest, bundle: bytes | None) -> None:
    """Keeps a test that has failed on the commit that it was written on."""
    if tx.get(Finding, finding.id).state in OPEN:
        _move(tx, finding, FindingState.CONFIRMED, "")
        tx.update(Finding, finding.id, diagnosis=diagnosis, test=test, bundle=bundle, test_task_id=task.id)
        tx.update(Finding, finding.id, tested=tx.now, tested_on=test.on, failed_on=test.on, turning_point=None)
        tx.wake(WakeKind.KEPT_TESTS, at=tx.now + retest_seconds(tx))


def retest_seconds(tx: Reader) -> float:
    return min(60, tx.settings.watchdog.every_seconds)


def note_rerun(tx: Tx, finding: Finding, base: str) -> None:
    """Notes that its test has had its turn on this commit, whatever comes of it."""
    tx.update(Finding, finding.id, tested=tx.now, tested_on=base)


def note_test_fails(tx: Tx, finding: Finding, commit: str) -> None:
    tx.update(Finding, finding.id, failed_on=commit)
    if tx.get(Finding, finding.id).state is FindingState.NOTICED:
        _move(tx, finding, FindingState.CONFIRMED, f"Its test fails again on {commit[:12]}")


def note_test_passes(tx: Tx, finding: Finding, base: str) -> None:
    """Closes a confirmed bug. One that was seen again in spite of its test stays open, as the test misses it."""
    if tx.get(Finding, finding.id).state is FindingState.CONFIRMED:
        _close(tx, finding, FindingState.FIXED, f"Its test passes on {base[:12]}")


def note_ci_passes(tx: Tx, finding: Finding) -> None:
    """Closes a failure of CI, unless a kept test shows it. That may fail only now and then, so it decides."""
    if finding.state is FindingState.NOTICED:
        _close(tx, finding, FindingState.FIXED, "CI passes again")


def note_merged(tx: Tx, task: Task, proposal: Proposal) -> None:
    """Closes the Task's Finding if its fix has gone into the base. Otherwise its kept test will tell."""
    finding = of_task(tx, task)
    if finding and is_for_the_base(tx, task, proposal):
        _close(tx, finding, FindingState.FIXED, f"{proposal.url} was merged")


def is_for_the_base(tx: Reader, task: Task, proposal: Proposal) -> bool:
    """Whether a Proposal is for the repository's base, as opposed to another branch or someone's pull request."""
    repo = tx.settings.repo(task.repo)
    first = tx.first(Proposal, task_id=task.id)
    if not (repo and first) or task.base or (task.checkout and task.checkout.pull and not task.follows_id):
        return False
    return proposal.base == (repo.base or first.base)


def dismiss(tx: Tx, finding: Finding, reason: str) -> None:
    """Closes it as no bug."""
    _close(tx, finding, FindingState.DISMISSED, reason)


def reopen(tx: Tx, finding: Finding, reason: str) -> None:
    """Opens it again, and lets go of its ended Tasks with whatever fix they have left."""
    finding = tx.get(Finding, finding.id)
    state = finding.state if finding.state in OPEN else FindingState.NOTICED
    if finding.state is FindingState.DISMISSED and finding.test and finding.failed_on == finding.tested_on:
        state = FindingState.CONFIRMED
    _move(tx, finding, state, reason)
    ended = [task.id for task in tasks_of(tx, finding) if task.ended is not None]
    tx.update_where(Finding, Finding.task_id.in_(ended), task_id=None)
    tx.update(Finding, finding.id, closed=None, turning_point=None)
    if finding.test:
        tx.wake(WakeKind.KEPT_TESTS)


def merge(tx: Tx, finding: Finding, into: Finding) -> None:
    """Moves the mentions, test and Tasks of an open Finding to another, which is then open too."""
    if finding.id == into.id or finding.state not in OPEN or into.merged_into:
        raise Refused("Merge an open Finding into another one.")
    if not audience.within_the_team(tx, into).may_read(finding):
        raise Refused("That Finding is from a private room. Merge the other one into it.")
    if into.state not in OPEN:
        reopen(tx, into, f"Open again, as {ids.name(Finding, finding.id)} was merged into it")
    into = tx.get(Finding, into.id)
    _move_mentions(tx, finding, into)
    if finding.test and (
        not into.test or (finding.state, into.state) == (FindingState.CONFIRMED, FindingState.NOTICED)
    ):
        _move_test(tx, finding, into)
    tx.update(Finding, into.id, repo=into.repo or finding.repo, issue_url=into.issue_url or finding.issue_url)
    _close(tx, finding, FindingState.DISMISSED, f"Merged into {ids.name(Finding, into.id)}")
    tx.update_where(Finding, (Finding.id == finding.id) | (Finding.merged_into == finding.id), merged_into=into.id)
    tx.delete(Card, kind=CardKind.FINDING, row_id=finding.id)
    _index(tx, tx.get(Finding, into.id))


def main_task_of(tx: Reader, finding: Finding) -> Task | None:
    """Returns the one of its Tasks that people want to see: the one at work, the one with the fix, or the last."""
    fix = fix_of(tx, finding)
    return max(
        [] if finding.merged_into else tasks_of(tx, finding),
        key=lambda task: (task.ended is None, fix is not None and fix.task_id == task.id, task.id),
        default=None,
    )


def current(tx: Reader, finding: Finding) -> Finding:
    """Returns the Finding that this one was merged into, or else this one."""
    while finding.merged_into and (into := tx.first(Finding, id=finding.merged_into)):
        finding = into
    return finding


def _move_mentions(tx: Tx, finding: Finding, into: Finding) -> None:
    doubled = 0
    for trigger in mentions_of(tx, finding):
        doubled += tx.count(Mention, finding_id=into.id, trigger_id=trigger.id)
        tx.put(Mention, finding_id=into.id, trigger_id=trigger.id)
    tx.delete(Mention, finding_id=finding.id)
    total = into.mentions + finding.mentions - doubled
    tx.update(Finding, into.id, mentions=total, mentioned=max(into.mentioned, finding.mentioned))
    tx.update(Finding, finding.id, mentions=0)


def _move_test(tx: Tx, finding: Finding, into: Finding) -> None:
    evidence = ("diagnosis", "test", "bundle", "test_task_id", "tested", "tested_on", "failed_on", "turning_point")
    tx.update(Finding, into.id, **{name: getattr(finding, name) for name in evidence})
    if finding.state is FindingState.CONFIRMED:
        _move(tx, into, FindingState.CONFIRMED, finding.reason)


def _close(tx: Tx, finding: Finding, state: FindingState, reason: str) -> None:
    if tx.get(Finding, finding.id).state in OPEN:
        _move(tx, finding, state, reason)
        tx.update(Finding, finding.id, closed=tx.now, look_again=None)
        if state is FindingState.FIXED:
            tx.update(Finding, finding.id, failing_in_ci=(), turning_point=None)


def _move(tx: Tx, finding: Finding, state: FindingState, reason: str) -> None:
    old = tx.get(Finding, finding.id).state
    if state is not old:
        transitions.FINDING.check(old, state)
    tx.update(Finding, finding.id, state=state, reason=one_line(reason, 500))


def _index(tx: Tx, finding: Finding) -> Finding:
    readable = audience.within_the_team(tx, finding).filter(Trigger)
    said = mentions_of(tx, finding, readable, Trigger.visible, limit=_INDEXED_MENTIONS)
    texts = [finding.title, finding.diagnosis[:500], *(mention.text[:400] for mention in said)]
    search.replace_finding(tx, finding.id, finding.room, finding.circle, "\n".join(texts))
    return finding
