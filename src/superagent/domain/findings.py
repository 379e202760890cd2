"""Findings: the suspected bugs, each with every message that mentions it. A Finding never speaks in chat."""

import sqlalchemy as sa

from superagent.domain import audience, transitions
from superagent.store import search
from superagent.store.documents import KeptTest
from superagent.store.kinds import CardKind, FindingState, WakeKind
from superagent.store.tables import Card, Finding, Mention, Task, Trigger
from superagent.store.transaction import Condition, Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import one_line

OPEN = (FindingState.NOTICED, FindingState.CONFIRMED)
TAKEN_DAYS = 7
_INDEXED_MENTIONS = 8
_MOST_DIGESTS = 1000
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
    if not tx.first(Mention, finding_id=finding.id, trigger_id=trigger.id):
        tx.put(Mention, finding_id=finding.id, trigger_id=trigger.id)
        count(tx, finding)
        _index(tx, tx.get(Finding, finding.id))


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
    mentioned = tx.last(Mention, trigger_id=(trigger.id, trigger.original_id))
    return tx.get(Finding, mentioned.finding_id) if mentioned else None


def of_task(tx: Reader, task: Task) -> Finding | None:
    return tx.last(Finding, task_id=task.id)


def mentions_of(tx: Reader, finding: Finding, *where: Condition, limit: int | None = None) -> list[Trigger]:
    """Returns the mentions, oldest first. With a `limit`, it returns the newest."""
    theirs = Trigger.id.in_(sa.select(Mention.trigger_id).where(Mention.finding_id == finding.id))
    return tx.find(Trigger, theirs, *where, newest=True, limit=limit)[::-1]


def ranked(tx: Reader, *where: Condition, limit: int, offset: int = 0) -> list[Finding]:
    """Returns Findings without their tests: the confirmed ones first, and then those mentioned most."""
    return tx.rows(Finding, _LIGHT.where(*where).order_by(*_MOST_PRESSING_FIRST).limit(limit).offset(offset))


def mark_taken(tx: Tx, finding: Finding) -> None:
    tx.update(Finding, finding.id, look_again=(due := tx.now + TAKEN_DAYS * 86400))
    tx.wake(WakeKind.FINDING_DUE, finding.id, due)


def clear_taken(tx: Tx, finding: Finding) -> None:
    tx.update(Finding, finding.id, look_again=None)


def give_to(tx: Tx, finding: Finding, task: Task) -> None:
    if finding.state not in OPEN:
        reopen(tx, finding)
    tx.update(Finding, finding.id, task_id=task.id, repo=task.repo or finding.repo, look_again=None)


def note_outcome(tx: Tx, task: Task, reason: str) -> None:
    """Keeps what an ended Task has made of its Finding, unless it has learnt that in another private room."""
    if (finding := of_task(tx, task)) and finding.state in OPEN and audience.of(tx, finding).may_read(task):
        tx.update(Finding, finding.id, reason=one_line(reason, 500))


def confirm(tx: Tx, finding: Finding, diagnosis: str, test: KeptTest, bundle: bytes | None, base: str) -> None:
    _move(tx, finding, FindingState.CONFIRMED, "")
    tx.update(Finding, finding.id, diagnosis=diagnosis, test=test, bundle=bundle, tested_on=base)
    tx.wake(WakeKind.KEPT_TESTS, at=tx.now + retest_seconds(tx))


def retest_seconds(tx: Reader) -> float:
    return min(60, tx.settings.watchdog.every_seconds)


def note_tested(tx: Tx, finding: Finding, base: str) -> None:
    tx.update(Finding, finding.id, tested_on=base)


def note_issue(tx: Tx, finding: Finding, url: str) -> None:
    tx.update(Finding, finding.id, issue_url=url)


def close(tx: Tx, finding: Finding | None, state: FindingState, reason: str) -> None:
    if finding and tx.get(Finding, finding.id).state in OPEN:
        _move(tx, finding, state, reason)
        tx.update(Finding, finding.id, look_again=None)


def reopen(tx: Tx, finding: Finding) -> None:
    _move(tx, finding, FindingState.NOTICED, "")
    tx.update(Finding, finding.id, task_id=None)


def merge(tx: Tx, finding: Finding, into: Finding) -> None:
    """Moves the mentions and evidence of one Finding to another, and dismisses the first."""
    if finding.id == into.id or finding.state not in OPEN or into.merged_into:
        raise Refused("Merge an open Finding into another one.")
    if not audience.of(tx, into).may_read(finding):
        raise Refused("That Finding is from a private room. Merge the other one into it.")
    moved = [one for one in mentions_of(tx, finding) if not tx.first(Mention, finding_id=into.id, trigger_id=one.id)]
    doubled = tx.delete(Mention, finding_id=finding.id) - len(moved)
    for trigger in moved:
        tx.put(Mention, finding_id=into.id, trigger_id=trigger.id)
    tx.update(
        Finding,
        into.id,
        mentions=into.mentions + finding.mentions - doubled,
        mentioned=max(into.mentioned, finding.mentioned),
        task_id=into.task_id or finding.task_id,
        repo=into.repo or finding.repo,
        issue_url=into.issue_url or finding.issue_url,
    )
    if finding.test and not into.test and into.state in OPEN:
        confirm(tx, into, finding.diagnosis, finding.test, finding.bundle, finding.tested_on)
    close(tx, finding, FindingState.DISMISSED, f"Merged into finding-{into.id}")
    tx.update(Finding, finding.id, task_id=None, mentions=0, merged_into=into.id)
    tx.delete(Card, kind=CardKind.FINDING, row_id=finding.id)
    _index(tx, tx.get(Finding, into.id))


def current(tx: Reader, finding: Finding) -> Finding:
    """Returns the Finding that this one was merged into, or else this one."""
    while finding.merged_into and (into := tx.first(Finding, id=finding.merged_into)):
        finding = into
    return finding


def _move(tx: Tx, finding: Finding, state: FindingState, reason: str) -> None:
    transitions.FINDING.check(tx.get(Finding, finding.id).state, state)
    tx.update(Finding, finding.id, state=state, reason=one_line(reason, 500))


def _index(tx: Tx, finding: Finding) -> Finding:
    said = mentions_of(tx, finding, audience.of(tx, finding).filter(Trigger), Trigger.visible, limit=_INDEXED_MENTIONS)
    texts = [finding.title, finding.diagnosis[:500], *(one.text[:400] for one in said)]
    search.replace_finding(tx, finding.id, finding.room, finding.circle, "\n".join(texts))
    return finding
