"""Decides who hears from a Task, and makes sure that they hear it once."""

import re

from superagent.config.sources.forges import ForgeSettings
from superagent.domain import audience, effects, ids, inbox, task_files
from superagent.domain.tasks.queries import is_live, published, requests, siblings
from superagent.store import search
from superagent.store.kinds import CardKind, EventState, Occasion, Outcome, WakeKind
from superagent.store.tables import Event, Notice, Report, Request, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import count_words, fenced, one_line

MESSENGER_WORDS = 100
MESSENGER_CHARS = 2500
LONGEST_CHARS = 20_000
_TOLD_CHARS = 300
_SIBLING_SECONDS = 3600
_GISTS = {
    Occasion.FAILED: "I could not finish {task}.",
    Occasion.STOPPED: "Stopped {task}.",
    Occasion.HALTED: "I have stopped {task}.",
    Occasion.EXPIRED: "I have closed {task}, as it has waited too long.",
    Occasion.THREAD_ENDED: "I have ended {task}.",
    Occasion.HELD: "The fix of {task} waits for approval.",
    Occasion.PUSH_ARRIVED: "A push had already arrived when {task} ended.",
    Occasion.CI_KEEPS_FAILING: "CI still fails, so I have stopped trying. Write here and I will go on.",
}

_LINK = re.compile(r"https?://[^\s<>)\]]+[^\s<>)\].,;:!?]")
_FIGURE = re.compile(r"\b(?=[0-9a-f]*\d)[0-9a-f]{7,}\b|\d+(?:[.,]\d+)*", re.ASCII | re.IGNORECASE)


def recipients(tx: Reader, task: Task) -> list[Trigger | str]:
    """Returns where a result goes: once to each room that waits for it. A quiet Task without a Proposal has none."""
    origin = tx.get(Trigger, task.trigger_id)
    shown = published(tx, task)
    waiting = requests(tx, task, only_unanswered=True)
    if origin in waiting and (room := audience.results_room(tx, task.rule, origin)):
        return [room]
    if task.quiet and not shown:
        return []
    by_room = {_readers(tx, trigger): trigger for trigger in waiting if trigger.explicit or origin not in waiting}
    if origin in waiting and tx.settings.sources.of(origin.room).speaks:
        # The Task's page shows what is said on its first thread too, so it needs no message of its own.
        page = audience.page_room(task)
        by_room = {readers: trigger for readers, trigger in by_room.items() if trigger.room != page}
        by_room[_readers(tx, origin)] = origin
    return list(by_room.values())


def _readers(tx: Reader, trigger: Trigger) -> str:
    """Names who would see an answer to the Trigger: a chat's whole room, a mail's sender, or a forge's thread."""
    source = tx.settings.sources.of(trigger.room)
    if source.private_threads:
        return trigger.sender
    return trigger.room if source.messenger else f"{trigger.room}#{trigger.thread}"


def file(
    tx: Tx,
    task: Task,
    outcome: Outcome,
    summary: str,
    to: list[Trigger | str],
    footer: str = "",
    details: str = "",
    files: tuple[int, ...] = (),
) -> None:
    """Sends a Report, or hands it to the Router if that has more to say in the same room."""
    for target in to:
        room, circle = (target, task.circle) if isinstance(target, str) else (target.room, target.circle)
        check_length(tx, room, summary, "summary")
        report_id = tx.insert(
            Report,
            task_id=task.id,
            outcome=outcome,
            summary=summary,
            details=details,
            footer=footer,
            files=files or _files_of_the_proposal(tx, task, outcome, room),
            room=room,
            trigger_id=None if isinstance(target, str) else target.id,
        )
        # It is recalled with its Task, unless fewer people may read the place where it is said.
        home = room if circle or audience.is_public(tx, task.room) else task.room
        search.add(tx, CardKind.REPORT, report_id, home, circle or task.circle, summary)
        router = inbox.router_of(tx, room, circle)
        report = tx.get(Report, report_id)
        if outcome is Outcome.DONE and report.trigger_id == task.trigger_id and _siblings_at_work(tx, task):
            tx.wake(WakeKind.ANSWER_OVERDUE, ids.name(Report, report_id), tx.now + _SIBLING_SECONDS)
        elif _is_busy_in(tx, router, room) and not _parked(tx, task):
            inbox.post(tx, router, report_id=report_id)
            expect_answer(tx, ids.name(Report, report_id))
        else:
            send(tx, _joined(tx, task, report))
            told = f"{ids.name(Task, task.id)} has said this ({outcome}):\n{fenced(one_line(summary, _TOLD_CHARS))}"
            inbox.post(tx, router, told, rank=inbox.ORDINARY, linger=None)


def _files_of_the_proposal(tx: Reader, task: Task, outcome: Outcome, room: str) -> tuple[int, ...]:
    """Returns the files that the Worker has proposed with its change, for the first result that a chat or mail gets."""
    proposal = published(tx, task)
    if not proposal or outcome is not Outcome.DONE or isinstance(tx.settings.sources.of(room), ForgeSettings):
        return ()
    sent = {file_id for earlier in tx.find(Report, task_id=task.id, room=room) for file_id in earlier.files}
    proposed = task_files.by_the_worker(task_files.listed(tx, proposal.attachments))
    return tuple(attachment.id for attachment in proposed if attachment.id not in sent)


def release_siblings(tx: Tx, task: Task) -> None:
    """Sends the results that have waited for this Task, which has ended without one of its own."""
    parked = _parked(tx, task)
    if parked and not _siblings_at_work(tx, task):
        send(tx, _joined(tx, tx.get(Task, parked[-1].task_id), parked[-1]))


def _is_busy_in(tx: Reader, router: int, room: str) -> bool:
    """Whether a request or another Report waits for the Router in that room."""
    events = tx.find(Event, session_id=router, rank=inbox.URGENT, limit=100)
    triggers, waiting = (
        tuple(filter(None, [getattr(event, name) for event in events])) for name in ("trigger_id", "report_id")
    )
    unjudged = triggers and tx.first(Trigger, Trigger.decision.is_(None), id=triggers, room=room)
    return bool(unjudged or (waiting and tx.first(Report, id=waiting, room=room, sent=False)))


def _siblings_at_work(tx: Reader, task: Task) -> bool:
    live = tuple(sibling.id for sibling in siblings(tx, task) if is_live(sibling))
    return bool(live and tx.first(Request, task_id=live, trigger_id=task.trigger_id, answered=False))


def _parked(tx: Reader, task: Task) -> list[Report]:
    others = tuple(sibling.id for sibling in siblings(tx, task))
    return (
        tx.find(Report, task_id=others, trigger_id=task.trigger_id, outcome=Outcome.DONE, sent=False) if others else []
    )


def _joined(tx: Tx, task: Task, report: Report) -> Report:
    """Makes one message of the results of one request in several repositories."""
    if report.outcome is not Outcome.DONE or report.trigger_id != task.trigger_id or not (parked := _parked(tx, task)):
        return report
    parts = [(tx.get(Task, part.task_id).repo, part) for part in (*parked, report)]
    summary = "\n\n".join(f"{repo}: {part.summary}" for repo, part in parts)
    details = [part.details for _, part in parts]
    if count_words(summary) > MESSENGER_WORDS and tx.settings.sources.of(report.room).messenger:
        details = [summary, *details]
        chars = 3 * MESSENGER_WORDS // len(parts)
        summary = "\n\n".join(f"{repo}: {one_line(part.summary, chars)}" for repo, part in parts)
    footer = "\n".join(f"{repo}: {part.footer}" for repo, part in parts if part.footer)
    tx.update_where(Report, Report.id.in_([parked_report.id for parked_report in parked]), sent=True)
    tx.update(Report, report.id, summary=summary, details="\n\n".join(filter(None, details)), footer=footer)
    tx.update(Report, report.id, files=tuple(file_id for _, part in parts for file_id in part.files))
    return tx.get(Report, report.id)


def expect_answer(tx: Tx, name: str) -> None:
    """Sets a timer for a Trigger or Report. If the Router has not dealt with it by then, code speaks in its place."""
    tx.wake(WakeKind.ANSWER_OVERDUE, name, tx.now + tx.settings.router.patience_seconds)


def send(tx: Tx, report: Report, text: str | None = None) -> None:
    if report.sent:
        return
    tx.update(Report, report.id, sent=True)
    tx.delete(Event, report_id=report.id, state=EventState.UNREAD)
    whole = "\n\n".join(filter(None, [text or report.summary, report.footer]))
    to = tx.get(Trigger, report.trigger_id) if report.trigger_id else report.room
    effects.say(tx, f"report {report.id}", to, whole, report.task_id, report.details, report.files)


def mark_answered(tx: Tx, task: Task, triggers: list[Trigger]) -> None:
    which = Request.trigger_id.in_([trigger.id for trigger in triggers])
    tx.update_where(Request, (Request.task_id == task.id) & which, answered=True)


def notify(
    tx: Tx, task: Task, occasion: Occasion, text: str, to: list[Trigger | str] | None = None, subject: str = ""
) -> None:
    """Sends a notice that code has worded, at most once for each occasion and subject.

    Where people may not read the Task, as on the pull request of a private room's Task, they get only its gist.
    """
    to = recipients(tx, task) if to is None else to
    if to and not tx.first(Notice, task_id=task.id, occasion=occasion, subject=subject):
        notice_id = tx.insert(Notice, task_id=task.id, occasion=occasion, subject=subject)
        for number, target in enumerate(to):
            is_readable = isinstance(target, str) or audience.may_tell_of(tx, task, target)
            said = text if is_readable else gist(task, occasion)
            effects.say(tx, f"notice {notice_id} {number}", target, said, task.id)


def gist(task: Task, occasion: Occasion) -> str:
    """Returns a notice that holds nothing of the Task but its id."""
    return _GISTS.get(occasion, "{task} is paused, and will go on when it can.").format(task=ids.name(Task, task.id))


def called(task: Task) -> str:
    return f"“{one_line(task.title, 80)}” ({ids.name(Task, task.id)})"


def called_at(tx: Reader, task: Task, trigger: Trigger) -> str:
    """Names a Task in an answer to the Trigger: with its title, if everyone there may read that."""
    return called(task) if audience.may_tell_of(tx, task, trigger) else ids.name(Task, task.id)


def check_length(tx: Reader, room: str, text: str, what: str) -> None:
    messenger = tx.settings.sources.of(room).messenger
    if messenger and (words := count_words(text)) > MESSENGER_WORDS:
        raise Refused(f"The {what} has {words} words, and a chat message may have {MESSENGER_WORDS}. Shorten it.")
    if len(text) > (limit := MESSENGER_CHARS if messenger else LONGEST_CHARS):
        raise Refused(f"The {what} has {len(text)} characters, and may have {limit}. Shorten it.")


def check_retelling(tx: Reader, report: Report, text: str) -> None:
    if invented := _facts(text) - _facts(f"{report.summary} {report.footer} {called(tx.get(Task, report.task_id))}"):
        raise Refused(
            f"The Report does not say {', '.join(sorted(invented)[:5])}. "
            "Reply without text, and it is sent word for word."
        )


def _facts(text: str) -> set[str]:
    return {*_LINK.findall(text), *_FIGURE.findall(_LINK.sub(" ", text))}
