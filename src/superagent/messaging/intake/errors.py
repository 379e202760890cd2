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
from superagent.store.tables import Finding, Mention, Task, Trigger
from superagent.store.transaction import Reader, Tx

_KEPT_WHOLE = 20
_DEPLOYED_AFTER_SECONDS = 7 * 86400
_CI = "ci:"
_FAILED_TEST = re.compile(
    r"\bFAILED (\S+::[^\s\[]+)|--- FAIL: ([^\s/]+)|\b(?:FAIL|ERROR): \w+ \(([\w.]+)\)|\btest (\S+) \.\.\. FAILED"
    r"|\bnot ok \d+ (?:- )?(.+)|● (.+ › .+)|\bFAIL +(\S+ > .+)"
)


def fingerprint_of(incoming: Incoming) -> str:
    if incoming.kind is TriggerKind.CI_FAILED and not item_thread(incoming.thread):
        tests = sorted("".join(groups).strip()[:150] for groups in _FAILED_TEST.findall(incoming.text))
        return _CI + tests[0] if tests else ""
    return "" if incoming.drop else incoming.fingerprint[:200]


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
    if not is_off and (_has_come_back(tx, finding) or not has_enough):
        return None
    findings.count_event(tx, finding, digest)
    _judge_if_dropped(tx, finding)
    return first


def note(tx: Tx, trigger: Trigger, fingerprint: str, finding: Finding | None) -> bool:
    """Adds an event to its Finding. Returns False if the event is news, which the Router is to judge."""
    if revisions.mode_of(tx, trigger.room) is Mode.OFF:
        return False
    if not finding:
        is_ci = fingerprint.startswith(_CI)
        title = f"{fingerprint.removeprefix(_CI)} fails in CI" if is_ci else trigger.text.partition("\n")[0]
        repo = tx.settings.repo_of_room(trigger.room)
        findings.mention(tx, findings.create(tx, title, trigger, repo.name if repo else None, fingerprint), trigger)
        return False
    findings.mention(tx, finding, trigger)
    if _has_come_back(tx, finding):
        findings.reopen(tx, finding)
        return False
    decisions.record(tx, trigger, Decision.NOTICED, f"One more event of {ids.name(Finding, finding.id)}")
    _judge_if_dropped(tx, finding)
    return True


def note_passing_ci(tx: Tx, trigger: Trigger) -> None:
    if trigger.kind is TriggerKind.CI_PASSED and not item_thread(trigger.thread):
        for finding in tx.find(Finding, Finding.fingerprint.startswith(_CI), room=trigger.room, state=findings.OPEN):
            findings.close(tx, finding, FindingState.FIXED, "CI passes again")


def _first_mention(tx: Reader, finding: Finding) -> Trigger | None:
    mention = tx.first(Mention, finding_id=finding.id)
    return tx.get(Trigger, mention.trigger_id) if mention else None


def _has_come_back(tx: Reader, finding: Finding) -> bool:
    """Whether a new event shows that a fixed bug is there again."""
    if finding.state is not FindingState.FIXED:
        return False
    task = tx.first(Task, id=finding.task_id)
    # A fix takes a while to reach production, and until then its error goes on.
    is_on_its_way = task and tx.now - (task.ended or tx.now) < _DEPLOYED_AFTER_SECONDS
    return finding.fingerprint.startswith(_CI) or not is_on_its_way


def _judge_if_dropped(tx: Tx, finding: Finding) -> None:
    """Gives the Router an error that recurs, if its first event was dropped before any model had judged it."""
    first = _first_mention(tx, finding)
    if not first or first.decision is not Decision.DROPPED or not first.visible:
        return
    if finding.state is FindingState.NOTICED and not finding.task_id and not gate.keeps_from_router(tx, first):
        lifecycle.hand_to_router(tx, first, "This was not judged when it came, and it has just happened again:")
