"""`recall`: short cards that carry the ids of their neighbours, so that a model can walk from one to the next."""

from collections.abc import Callable, Collection

from superagent.domain import findings, ids
from superagent.domain.audience import Audience
from superagent.memory import showing
from superagent.store import search
from superagent.store.kinds import CardKind
from superagent.store.tables import Card, Finding, Note, Numbered, Report, Request, Task, Trigger
from superagent.store.transaction import Reader
from superagent.util.text import one_line

_CARDS = 8
_NOTHING = "Nothing found. Try fewer or other words, or an id such as task-12."


def recall(tx: Reader, audience: Audience, query: str, known: Collection[tuple[CardKind, int]] = ()) -> str:
    """Looks up an id or a thread, or searches for words. A search leaves out the cards that are already `known`."""
    for kind, (table, card) in _CARD_OF.items():
        if ids.names_a(table, query):
            row = ids.find(tx, table, query)
            return (row and card(tx, audience, row.id, True)) or f"There is no such {kind} that you may read."
    if thread := find_thread(tx, audience, query):
        messages = tx.find(Trigger, room=thread.room, thread=thread.thread, visible=True, limit=20, newest=True)
        return "\n".join(filter(None, (_trigger(tx, audience, message.id, False) for message in reversed(messages))))
    hits = [hit for hit in search.find(tx, query, audience.filter(Card)) if (hit.kind, hit.row_id) not in known][
        :_CARDS
    ]
    return "\n".join(filter(None, (_CARD_OF[hit.kind][1](tx, audience, hit.row_id, False) for hit in hits))) or _NOTHING


def find_thread(tx: Reader, audience: Audience, name: str) -> Trigger | None:
    """Returns a Trigger on the thread that `room#thread` names."""
    room, _, thread = name.strip().rpartition("#")
    return tx.first(Trigger, audience.filter(Trigger), room=room, thread=thread) if room else None


def _trigger(tx: Reader, audience: Audience, row_id: int, whole: bool) -> str:
    trigger = tx.first(Trigger, id=row_id, visible=True)
    if not trigger or not audience.may_read(trigger):
        return ""
    task_ids = {trigger.task_id, *(request.task_id for request in tx.find(Request, trigger_id=trigger.id))} - {None}
    links = [trigger.url, *(ids.name(Task, task_id) for task_id in task_ids)]
    if not whole:
        return f"{showing.heading(tx, trigger)}: “{one_line(trigger.text, 200)}”{_see(links)}"
    around = [ids.name(Trigger, other.id) for other in showing.conversation_around(tx, trigger)]
    links += [f"the thread {trigger.room}#{trigger.thread}", *around[-8:]]
    return showing.show_trigger(tx, trigger, 4000) + _see(links)


def _task(tx: Reader, audience: Audience, row_id: int, whole: bool) -> str:
    task = tx.first(Task, id=row_id)
    if not task or not audience.may_read(task):
        return ""
    reports = [ids.name(Report, report.id) for report in tx.find(Report, task_id=task.id, limit=5, newest=True)]
    brief = f"\nBrief: {one_line(task.brief, 1000)}" if whole else ""
    line = f"{ids.name(Task, task.id)}, {showing.when(tx, task.created)}: {showing.task_line(tx, task, audience)}"
    return line + brief + _see(reports)


def _report(tx: Reader, audience: Audience, row_id: int, whole: bool) -> str:
    report = tx.first(Report, id=row_id)
    if not report or not tx.first(Card, audience.filter(Card), kind=CardKind.REPORT, row_id=row_id):
        return ""
    links = [ids.name(Task, report.task_id), ids.name(Trigger, report.trigger_id) if report.trigger_id else ""]
    summary = one_line(f"{report.summary} {report.footer}", 4000 if whole else 300)
    return f"{ids.name(Report, report.id)}, {report.outcome}: “{summary}”{_see(links)}"


def _note(tx: Reader, audience: Audience, row_id: int, whole: bool) -> str:
    note = tx.first(Note, id=row_id)
    if not note or not audience.may_read(note):
        return ""
    origin = [ids.name(Trigger, note.trigger_id)] if note.trigger_id else []
    return f"{ids.name(Note, note.id)}: {showing.note_line(note)}{_see(origin)}"


def _finding(tx: Reader, audience: Audience, row_id: int, whole: bool) -> str:
    finding = tx.first(Finding, id=row_id)
    if not finding or not audience.may_read(finding):
        return ""
    said = [
        ids.name(Trigger, mention.id)
        for mention in findings.mentions_of(tx, finding, audience.filter(Trigger), limit=8)
    ]
    is_told = whole and finding.diagnosis and findings.may_know_diagnosis(tx, finding, audience)
    diagnosis = f"\nDiagnosis: {one_line(finding.diagnosis, 2000)}" if is_told else ""
    return f"{ids.name(Finding, finding.id)}: {showing.finding_line(tx, finding, audience)}{diagnosis}{_see(said)}"


def _see(links: list[str]) -> str:
    return f" (see {', '.join(filter(None, links))})" if any(links) else ""


_CARD_OF: dict[CardKind, tuple[type[Numbered], Callable[[Reader, Audience, int, bool], str]]] = {
    CardKind.TRIGGER: (Trigger, _trigger),
    CardKind.TASK: (Task, _task),
    CardKind.REPORT: (Report, _report),
    CardKind.NOTE: (Note, _note),
    CardKind.FINDING: (Finding, _finding),
}
