"""The Router's Role: what it is shown, and what code does when its model leaves something undone."""

import re
from collections.abc import Sequence

from superagent.agents.router import context, splitting, tools
from superagent.config.models import RoleName
from superagent.connectors.records import TriggerKind
from superagent.domain import decisions, effects, findings, ids, inbox
from superagent.domain.tasks import reports
from superagent.loop import compaction
from superagent.loop.role import Role, Setup, Stall, StallKind
from superagent.memory import showing
from superagent.messaging.intake import unanswered
from superagent.store.kinds import Decision, EventState, Ground
from superagent.store.tables import Event, Finding, Note, Report, Session, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util import phrases
from superagent.util.text import clip, fenced, one_line

_MESSAGE_CHARS = 3000
_REASON = re.compile(r"^\W*(?P<ids>trigger-\d[^:：\n]{0,500})[:：]\W*(?P<reason>.+)$", re.MULTILINE | re.IGNORECASE)


class Router(Role):
    name = RoleName.ROUTER
    max_steps = 8

    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        earlier = tx.find(Event, session_id=session.id, state=EventState.SHOWN) if session.steps else []
        offered = tools.offered(tx, [*earlier, *events])
        facts = context.facts(tx, session, events)
        prompt = context.prompt(tx, self.name, tools.has_requests([*earlier, *events]), session.public_room)
        return Setup(prompt, offered, facts, tx.settings.router.history_tokens)

    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        if event.report_id:
            return _show_report(tx, tx.get(Report, event.report_id))
        if not event.trigger_id:
            return event.text
        trigger = tx.get(Trigger, event.trigger_id)
        note = event.text or ("This was called off before you read it:" if trigger.decision is Decision.STOPPED else "")
        shown = showing.show_trigger(tx, trigger, min(chars, _MESSAGE_CHARS))
        return "\n".join(filter(None, [note, shown, _opener(tx, trigger)]))

    def get_ready(self, tx: Tx, session: Session) -> bool:
        splitting.give_up_public_rooms(tx, session)
        splitting.split_if_behind(tx, session)
        return True

    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        for event in shown:
            if event.report_id:
                reports.send(tx, tx.get(Report, event.report_id))
        left = tx.find(Trigger, Trigger.decision.is_(None), id=tuple(event.trigger_id for event in shown))
        reasons = _reasons(prose, left)
        for trigger in left:
            _settle(tx, trigger, reasons.get(trigger.id, ""))
        if session.batch_limit and not tx.first(Event, session_id=session.id):
            tx.update(Session, session.id, batch_limit=0)

    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        if stall.hopeless and stall.kind in (StallKind.REQUEST, StallKind.CRASH):
            _close_in_on_the_cause(tx, session, stall)
        elif stall.hopeless or stall.kind in (StallKind.DAY_BUDGET, StallKind.ACCOUNT):
            for event in tx.find(Event, session_id=session.id, rank=inbox.URGENT):
                if event.report_id:
                    reports.send(tx, tx.get(Report, event.report_id))
                elif (trigger := tx.get(Trigger, event.trigger_id)).decision is None:
                    unanswered.apologise(tx, trigger, stall.cause if stall.kind is StallKind.DAY_BUDGET else "")


def _close_in_on_the_cause(tx: Tx, session: Session, stall: Stall) -> None:
    """Drops the history and halves the batch until one Event fails alone, so that only that one is given up."""
    tx.update_where(Event, Event.session_id == session.id, state=EventState.UNREAD)
    events = sorted(tx.find(Event, session_id=session.id), key=lambda event: event.rank)
    alone = session.batch_limit == 1 or (len(events) == 1 and not session.tokens)
    for event in events[:1] if alone else ():
        tx.delete(Event, id=event.id)
        if event.report_id:
            reports.send(tx, tx.get(Report, event.report_id))
        elif event.trigger_id and (trigger := tx.get(Trigger, event.trigger_id)).decision is None:
            unanswered.give_up(tx, trigger, stall.cause)
            if stall.kind is StallKind.REQUEST:
                decisions.set_aside(tx, trigger)
    halved = max(1, min(session.batch_limit or len(events), len(events)) // 2)
    tx.update(Session, session.id, batch_limit=0 if alone else halved)
    compaction.start_afresh(tx, session)


def _show_report(tx: Reader, report: Report) -> str:
    if report.sent:
        return ""
    heading = phrases.REPORT(
        id=ids.name(Report, report.id), outcome=report.outcome, task=ids.name(Task, report.task_id)
    )
    return f"{heading}\n{fenced(clip(report.summary, _MESSAGE_CHARS))}"


def _opener(tx: Reader, trigger: Trigger) -> str:
    """Says how the Trigger's thread began, since the Router's transcript may no longer hold that."""
    first = tx.first(Trigger, room=trigger.room, thread=trigger.thread, visible=True)
    if not first or first.id == trigger.id:
        return ""
    return f"(Its thread began with {ids.name(Trigger, first.id)}: “{one_line(first.text, 300)}”)"


def _reasons(prose: str, triggers: Sequence[Trigger]) -> dict[int, str]:
    """Reads lines such as `trigger-3, trigger-5: a joke`. Prose that names no Trigger can be about a lone one only."""
    found: dict[int, str] = {}
    for line in _REASON.finditer(prose):
        for first, last in re.findall(r"(\d{1,15})(?:\s*(?:to|\.\.|–|-)\s*(?:trigger-)?(\d{1,15}))?", line["ids"]):
            found |= {
                trigger.id: one_line(line["reason"], 300)
                for trigger in triggers
                if int(first) <= trigger.id <= int(last or first)
            }
    return found or ({triggers[0].id: one_line(prose, 300)} if len(triggers) == 1 else {})


def _settle(tx: Tx, trigger: Trigger, prose: str) -> None:
    """Gives a Decision to a Trigger that the Router left without one, and an answer if it was explicit."""
    noted = [f"Noted as {ids.name(Note, note.id)}." for note in tx.find(Note, trigger_id=trigger.id)]
    done = " ".join(filter(None, [trigger.reason, *noted, *showing.reminders_set_by(tx, trigger)]))
    if not trigger.explicit and (finding := findings.of_trigger(tx, trigger)):
        decisions.record(tx, trigger, Decision.NOTICED, f"Kept as {ids.name(Finding, finding.id)}. {prose}".strip())
    elif not trigger.explicit or (trigger.ground is Ground.UNDER_OWN_MESSAGE and not done):
        decisions.record(tx, trigger, Decision.IGNORED, done or prose or "The Router saw nothing to do")
    elif trigger.kind == TriggerKind.REMINDER:
        effects.answer(
            tx, trigger, f"Reminder: {clip(trigger.text, 2000)}", Decision.REPLIED, "Passed on as it was set"
        )
    else:
        text = done or "I read your message, but could not work out what to do with it. Could you put it another way?"
        effects.answer(tx, trigger, text, Decision.REPLIED, done or "The Router did nothing with it")
