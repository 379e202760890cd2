"""What comes of Findings with time: a taken bug goes back to the Router, and a room may get a weekly digest."""

from datetime import datetime

from cronsim import CronSim

from superagent.domain import audience, effects, findings, ids
from superagent.domain.tasks import lifecycle
from superagent.memory import showing
from superagent.messaging.intake import gate
from superagent.store.kinds import FindingState, WakeKind
from superagent.store.tables import Finding, Trigger
from superagent.store.transaction import Tx

_WEEK_SECONDS = 7 * 86400
_DIGEST_TIME = "0 9 * * MON"
_IN_THE_DIGEST = 30


def look_again(tx: Tx, key: str) -> None:
    finding = tx.first(Finding, id=int(key))
    if not finding or finding.look_again is None:
        return
    if finding.look_again > tx.now:
        tx.wake(WakeKind.FINDING_DUE, key, finding.look_again)
        return
    findings.clear_taken(tx, finding)
    first = next(iter(findings.mentions_of(tx, finding, ~Trigger.explicit, Trigger.circle == finding.circle)), None)
    if first and finding.state is FindingState.NOTICED and not gate.keeps_from_router(tx, first):
        name = ids.name(Finding, finding.id)
        days = findings.TAKEN_DAYS
        why = f"Someone took {name} {days} days ago, and no fix has been heard of. It is free for a quiet Task now:"
        lifecycle.hand_to_router(tx, first, why)


def schedule_digest(tx: Tx) -> None:
    if tx.settings.findings.digest_room:
        due = next(CronSim(_DIGEST_TIME, datetime.fromtimestamp(tx.now + 1, tx.settings.timezone)))
        tx.wake(WakeKind.DIGEST, at=due.timestamp())


def send_digest(tx: Tx, _: str) -> None:
    schedule_digest(tx)
    room = tx.settings.findings.digest_room
    if not room:
        return
    readers = audience.of_room(tx, room)
    this_week = (
        readers.filter(Finding),
        Finding.mentioned > tx.now - _WEEK_SECONDS,
        Finding.state.in_(findings.OPEN),
    )
    if listed := findings.ranked(tx, *this_week, limit=_IN_THE_DIGEST):
        confirmed = tx.count(Finding, *this_week, state=FindingState.CONFIRMED)
        text = f"Open bugs mentioned this week: {tx.count(Finding, *this_week)}, {confirmed} with a failing test."
        details = "\n".join(
            f"- {ids.name(Finding, finding.id)}: {showing.finding_line(tx, finding, readers)}" for finding in listed
        )
        week = datetime.fromtimestamp(tx.now, tx.settings.timezone).strftime("%G-%V")
        effects.say(tx, f"digest {week}", room, text, details=details)
