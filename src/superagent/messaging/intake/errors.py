"""Groups the events of error trackers, alerts and CI by their fingerprint, so that one bug is one Finding."""

import hashlib
import re

from superagent.config.settings import Mode
from superagent.connectors.forges.base import item_thread
from superagent.connectors.records import Incoming, TriggerKind
from superagent.domain import decisions, findings, ids, revisions
from superagent.domain.tasks import lifecycle
from superagent.messaging.intake import gate
from superagent.store.kinds import Decision, FindingState, Ground
from superagent.store.tables import Finding, Mention, Trigger
from superagent.store.transaction import Condition, Reader, Tx

_KEPT_WHOLE = 20
_MOST_TESTS = 500
_CI = "ci:"
_FAILED_TEST = re.compile(
    r"\bFAILED (\S+::[^\s\[]+)|--- FAIL: ([^\s/]+)|\b(?:FAIL|ERROR): \w+ \(([\w.]+)\)|\btest (\S+) \.\.\. FAILED"
    r"|\bnot ok \d+ (?:- )?(.+)|● (.+ › .+)|\bFAIL +(\S+ > .+)"
)


def fingerprint_of(tx: Reader, incoming: Incoming) -> str:
    """A failure of CI is known by one of its tests: by one that no Finding has yet, if there is such."""
    if incoming.kind is not TriggerKind.CI_FAILED or item_thread(incoming.thread):
        return "" if incoming.drop else incoming.fingerprint[:200]
    tests = _failed_tests(incoming.text)
    standing = _of_ci(tx, incoming.room, Finding.state != FindingState.FIXED) if tests else []
    known_as = {test: finding.fingerprint for finding in standing for test in finding.failing_in_ci}
    if new := [test for test in tests if test not in known_as]:
        return _CI + new[0]
    return known_as[tests[0]] if tests else ""


def known(tx: Reader, room: str, fingerprint: str) -> Finding | None:
    finding = tx.last(Finding, room=room, fingerprint=fingerprint) if fingerprint else None
    return finding and findings.current(tx, finding)


def count_repeat(tx: Tx, finding: Finding, key: str, is_beyond_the_rate: bool) -> Trigger | None:
    """Counts an event whose text is not worth storing, and returns the first of its kind. Otherwise returns None."""
    first = _first_mention(tx, finding)
    if not first:
        return None
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:10]
    if digest in finding.counted:
        return first
    is_off = revisions.mode_of(tx, first.room) is Mode.OFF
    has_enough = finding.mentions >= _KEPT_WHOLE or is_beyond_the_rate or first.ground is Ground.SET_ASIDE
    if not is_off and (findings.has_come_back(finding, first.kind, tx.now) or not has_enough):
        return None
    findings.count_event(tx, finding, digest)
    _judge_if_dropped(tx, finding)
    return first


def note(tx: Tx, trigger: Trigger, fingerprint: str, finding: Finding | None) -> bool:
    """Adds an event to its Finding. Returns False if the event is news, which the Router is to judge."""
    if revisions.mode_of(tx, trigger.room) is Mode.OFF:
        return False
    is_ci = fingerprint.startswith(_CI)
    is_news = not finding or findings.has_come_back(finding, trigger.kind, trigger.created)
    if not finding:
        title = f"{fingerprint.removeprefix(_CI)} fails in CI" if is_ci else trigger.text.partition("\n")[0]
        repo = tx.settings.repo_of_room(trigger.room)
        finding = findings.create(tx, title, trigger, repo.name if repo else None, fingerprint)
    findings.mention(tx, finding, trigger)
    if is_ci:
        _note_failed_tests(tx, trigger, finding)
    if is_news:
        return False
    decisions.record(tx, trigger, Decision.NOTICED, f"One more event of {ids.name(Finding, finding.id)}")
    _judge_if_dropped(tx, finding)
    return True


def note_passing_ci(tx: Tx, trigger: Trigger) -> None:
    """Closes the failures of the default branch's CI that came before this success."""
    if trigger.kind is TriggerKind.CI_PASSED and not item_thread(trigger.thread):
        for finding in _of_ci(tx, trigger.room, Finding.state.in_(findings.OPEN)):
            failed_since = (Trigger.kind == TriggerKind.CI_FAILED, Trigger.time > trigger.time)
            if not findings.mentions_of(tx, finding, *failed_since, limit=1):
                findings.note_ci_passes(tx, finding)


def _failed_tests(log: str) -> list[str]:
    return sorted({"".join(groups).strip()[:150] for groups in _FAILED_TEST.findall(log)})[:_MOST_TESTS]


def _of_ci(tx: Reader, room: str, *where: Condition) -> list[Finding]:
    return findings.ranked(tx, Finding.room == room, Finding.fingerprint.startswith(_CI), *where, limit=_MOST_TESTS)


def _note_failed_tests(tx: Tx, failure: Trigger, finding: Finding) -> None:
    """Gives the run's tests to its Finding, and opens again those of the others that have come back with it."""
    tests = _failed_tests(failure.text)
    findings.note_failing_in_ci(tx, finding, tests)
    named = Finding.fingerprint.in_([_CI + test for test in tests])
    for other in _of_ci(tx, failure.room, named, Finding.state == FindingState.FIXED):
        findings.mention(tx, other, failure)
        findings.note_failing_in_ci(tx, other, [other.fingerprint.removeprefix(_CI)])


def _first_mention(tx: Reader, finding: Finding) -> Trigger | None:
    mention = tx.first(Mention, finding_id=finding.id)
    return tx.get(Trigger, mention.trigger_id) if mention else None


def _judge_if_dropped(tx: Tx, finding: Finding) -> None:
    """Gives the Router an error that recurs, if its first event was dropped before any model had judged it."""
    first = _first_mention(tx, finding)
    if not first or first.decision is not Decision.DROPPED or not first.visible:
        return
    if (
        finding.state is FindingState.NOTICED
        and not findings.tasks_of(tx, finding)
        and not gate.keeps_from_router(tx, first)
    ):
        lifecycle.hand_to_router(tx, first, "This was not judged when it came, and it has just happened again:")
