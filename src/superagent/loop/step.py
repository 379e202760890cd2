"""The transactions on either side of a model call."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from pydantic_ai import messages as m

from superagent.domain import ids, incidents
from superagent.loop import batch, budget, compaction, replies, transcript
from superagent.loop.failures import Fault, ModelFailure
from superagent.loop.history import History, add_reply, images_of, user_says
from superagent.loop.model import Model, Usage
from superagent.loop.role import MAX_STRIKES, Pinned, Role, Stall, StallKind
from superagent.loop.tool import Await, Context, Noted, Result, Tool, parse_arguments
from superagent.store.documents import ToolCall
from superagent.store.kinds import EventState, IncidentKind, JobKind, JobState, WakeKind
from superagent.store.tables import Call, Event, Image, Job, Session
from superagent.store.transaction import Reader, Tx
from superagent.util import phrases
from superagent.util.concurrency import backoff
from superagent.util.errors import Refused
from superagent.util.text import clip, clip_output, estimate_tokens, shares

log = logging.getLogger(__name__)

FOREGROUND_SECONDS = 5
PAUSED_FOR_TODAY = "That work is paused until tomorrow."
_MAX_BATCH_CHARS = 48_000
_MAX_CALLS = 300
_HOPELESS_AFTER_SECONDS = 3600
_CUT_OFF = "Your reply was cut off at the length limit, so nothing in it was carried out. Go on, in smaller pieces."
_NOT_A_CALL = "Your reply held a tool call written as text, so nothing was carried out. Make a real tool call."


@dataclass(frozen=True)
class Step:
    """A model call that is paid for and ready to be made."""

    session: Session
    role: Role
    model: Model
    tools: Mapping[str, Tool]
    batch: batch.Batch
    messages: list[m.ModelMessage]
    history: History
    call: Call
    max_output: int


class Next(Enum):
    """What follows a step."""

    REST = auto()
    STEP = auto()
    JOBS = auto()
    """The turn goes on once the Jobs that the step has started have ended, or have taken too long."""


def chars_per_step(model: Model) -> int:
    """Returns the limit on one step's input, which is also the limit on all its tool results together."""
    return min(_MAX_BATCH_CHARS, model.settings.context_tokens // 2)


def collect_results(tx: Tx, session: Session, model: Model) -> float | None:
    """Adds the results of the Jobs that the last reply has started to the transcript, and returns 0.

    If some may still end in time, it adds nothing and returns the seconds to wait. While a Proof runs and nothing else
    has arrived it returns None, since a step could only say that it waits.
    """
    awaited = tx.find(Job, session_id=session.id, awaited=True)
    if not awaited:
        return 0
    unfinished = [job for job in awaited if job.state is not JobState.DONE]
    if unfinished and (left := awaited[0].created + FOREGROUND_SECONDS - tx.now) > 0:
        return left
    if any(job.kind is JobKind.PROOF for job in unfinished) and batch.first_due(tx, session) is None:
        return None
    tokens = session.tokens
    texts = [
        job.output if job.state is JobState.DONE else phrases.STILL_RUNNING(job=ids.name(Job, job.id))
        for job in awaited
    ]
    for job, text, share in zip(awaited, texts, shares([*map(len, texts)], chars_per_step(model)), strict=True):
        assert job.call
        tokens += transcript.add_result(tx, session.id, job.call, clip_output(text, share))
        tx.update(Job, job.id, awaited=False)
    reads = tuple(job.id for job in awaited if job.kind is JobKind.READ)
    if reads and model.takes_images and (images := tx.find(Image, job_id=reads, limit=batch.MAX_IMAGES)):
        tokens += transcript.add_input(tx, session.id, "The images that you read:", read=[one.job_id for one in images])
    tx.update(Session, session.id, tokens=tokens, version=session.version + 1)
    return 0


def prepare(tx: Tx, session: Session, role: Role, model: Model, history: History) -> Step | None:
    """Builds the next request and reserves its cost. Returns None if nothing needs reading, or raises `OutOfBudget`."""
    chars, pinned = chars_per_step(model), Pinned()
    if session.version == 0:
        pinned = role.pinned(tx, session, chars // 3)
        tx.update(Session, session.id, preamble=pinned.text)
        session = tx.get(Session, session.id)
    news = batch.gather(tx, session, role, chars, pinned.images_of)
    if not news.events and not session.steps:
        return None

    def size() -> int:
        tools = "".join(tool.wording for tool in news.setup.tools.values())
        return estimate_tokens(news.setup.prompt + tools + session.preamble + news.text) + session.tokens

    room = model.settings.context_tokens - model.max_output
    limit = min(room, news.setup.history_tokens or room)
    if session.tokens > limit or (size() > room and session.tokens > room // 8):
        compaction.compact(tx, session, role, min(limit, session.tokens) // 4, chars // 3)
        session = tx.get(Session, session.id)
        news = batch.gather(tx, session, role, chars)

    history = history.caught_up(tx, session, model.takes_images)
    call, max_output = budget.reserve(tx, session, model, news.events, size())
    messages: list[m.ModelMessage] = [m.ModelRequest([m.SystemPromptPart(news.setup.prompt)])]
    messages += [user_says(session.preamble)] if session.preamble else []
    messages += history.messages
    if news.text:
        messages.append(user_says(news.text, images_of(tx, news.images if model.takes_images else ())))
    return Step(session, role, model, news.setup.tools, news, messages, history, call, max_output)


def commit(tx: Tx, step: Step, reply: m.ModelResponse) -> Next:
    """Stores the reply, marks its Events as shown and runs its tool calls, all in one transaction."""
    following = _take_in(tx, step, session, reply) if (session := _unchanged(tx, step)) else Next.REST
    used = reply.usage
    input_tokens = used.input_tokens or step.call.input_tokens
    usage = Usage(input_tokens, used.cache_read_tokens, used.output_tokens, used.cache_write_tokens)
    budget.settle(tx, step.call, step.model, usage)
    tx.cancel_wake(WakeKind.TURN, step.session.id)
    return following


def _take_in(tx: Tx, step: Step, session: Session, reply: m.ModelResponse) -> Next:
    if session.failures or not session.steps:
        incidents.end(tx, _outage(step))
    tokens = session.tokens
    if step.batch.text:
        tokens += transcript.add_input(tx, session.id, step.batch.text, step.batch.images)
    if step.batch.events:
        still_its_own = Event.id.in_([event.id for event in step.batch.events]) & (Event.session_id == session.id)
        tx.update_where(Event, still_its_own, state=EventState.SHOWN)
    prose = replies.prose_of(reply)
    tokens += add_reply(tx, session.id, reply)

    context, cut_off = Context(tx, session), reply.finish_reason == "length"
    outcomes: list[Result | Refused] = []
    for number, call in enumerate(reply.tool_calls):
        refusal = _CUT_OFF if cut_off else "Too many calls in one reply." if number >= _MAX_CALLS else ""
        context.call = reference = ToolCall(id=call.tool_call_id, name=call.tool_name, number=number)
        outcomes.append(outcome := Refused(refusal) if refusal else _run_tool(context, step.tools, call))
        if isinstance(outcome, Await):
            context.awaited.append(outcome.job_id)
        else:
            text = outcome.text if isinstance(outcome, Noted) else str(outcome)
            share = clip(text, max(300, chars_per_step(step.model) // len(reply.tool_calls)))
            tokens += transcript.add_result(tx, session.id, reference, share, refused=isinstance(outcome, Refused))
    if not outcomes and (cut_off or replies.holds_a_call_as_text(prose, step.tools)):
        outcomes.append(Refused(_CUT_OFF if cut_off else _NOT_A_CALL))
        tokens += transcript.add_input(tx, session.id, str(outcomes[0]))

    fumbles = session.fumbles + 1 if all(isinstance(outcome, Refused) for outcome in outcomes) else 0
    goes_on = any(not isinstance(outcome, Noted) for outcome in outcomes)
    goes_on &= fumbles < step.role.max_fumbles and session.steps + 1 < step.role.max_steps
    tx.update(
        Session,
        session.id,
        version=session.version + 1,
        tokens=tokens,
        facts=step.batch.setup.facts,
        steps=session.steps + 1 if goes_on else 0,
        fumbles=fumbles if goes_on else 0,
        failures=0,
        failing_since=None,
    )
    if session.strikes and not session.task_id:  # The Worker's Role clears its strikes itself, when there is a result.
        tx.update(Session, session.id, strikes=0)
    if not goes_on:
        end_turn(tx, tx.get(Session, session.id), step.role, prose)
    return Next.REST if not goes_on else Next.JOBS if context.awaited else Next.STEP


def end_turn(tx: Tx, session: Session, role: Role, prose: str = "") -> None:
    if not session.closed:
        shown = tx.find(Event, session_id=session.id, state=EventState.SHOWN)
        tx.delete(Event, session_id=session.id, state=EventState.SHOWN)
        role.end_turn(tx, session, shown, prose)


def fail(tx: Tx, step: Step, failure: ModelFailure, choices: int) -> None:
    """Records a failed call and schedules the next attempt, which reads the same Events and any that came since."""
    budget.settle(tx, step.call, step.model, Usage(step.call.input_tokens if failure.billed else 0), str(failure))
    if not (session := _unchanged(tx, step)):
        return
    failures, since = session.failures + 1, session.failing_since or tx.now
    tx.update(Session, session.id, failures=failures, failing_since=since)
    if failure.fault is Fault.TOO_LONG and session.tokens:
        compaction.compact(tx, session, step.role, session.tokens // 4, chars_per_step(step.model) // 3)
    elif failures % choices == 0:  # Until every fallback has failed, the next one is tried at once.
        log.warning("%s", failure)
        rounds, lasted = failures // choices, tx.now - since
        stall = _stall_of(failure, rounds, lasted)
        if failure.fault is not Fault.CONTENT:
            tx.update(Session, session.id, retry_at=tx.now + max(failure.wait, backoff(rounds)))
            if stall.hopeless or stall.kind is StallKind.ACCOUNT or lasted >= tx.settings.router.patience_seconds:
                text = f"The {step.role.name.capitalize()}'s model is failing. {failure}"
                incidents.alert(tx, IncidentKind.MODEL, _outage(step), text)
        step.role.stall(tx, tx.get(Session, session.id), stall)


def _stall_of(failure: ModelFailure, rounds: int, lasted: float) -> Stall:
    match failure.fault:
        case Fault.ACCOUNT:
            return Stall(StallKind.ACCOUNT, str(failure))
        case Fault.BUSY:
            return Stall(StallKind.MODEL, str(failure), hopeless=lasted > _HOPELESS_AFTER_SECONDS)
        case _:
            return Stall(StallKind.REQUEST, str(failure), failure.fault is Fault.CONTENT or rounds >= MAX_STRIKES)


def _outage(step: Step) -> str:
    return f"model of {step.role.name}"


def pause(tx: Tx, session: Session, role: Role, stall: Stall) -> None:
    if due := budget.next_chance(tx, stall.kind):
        tx.wake(WakeKind.TURN, session.id, due)
    if stall.kind is not StallKind.TASK_BUDGET:
        key = budget.incident_key(tx, stall.kind)
        incidents.alert(tx, IncidentKind.BUDGET, key, f"{stall.cause}. {PAUSED_FOR_TODAY}")
    role.stall(tx, session, stall)


def crash(tx: Tx, session: Session, role: Role, cause: str) -> None:
    strikes = session.strikes + 1
    tx.update(Session, session.id, strikes=strikes, retry_at=(retry_at := tx.now + backoff(strikes)))
    tx.wake(WakeKind.TURN, session.id, retry_at)
    if not session.closed:
        role.stall(tx, tx.get(Session, session.id), Stall(StallKind.CRASH, cause, hopeless=strikes >= MAX_STRIKES))


def _unchanged(tx: Reader, step: Step) -> Session | None:
    """Returns the Session, unless it was stopped or another turn has moved it on while the model was thinking."""
    session = tx.get(Session, step.session.id)
    return session if session.version == step.session.version and not session.closed else None


def _run_tool(context: Context, tools: Mapping[str, Tool], call: m.ToolCallPart) -> Result | Refused:
    try:
        if context.tx.get(Session, context.session.id).closed:
            raise Refused("An earlier call has ended this work.")
        if call.tool_name not in tools:
            raise Refused(f"There is no tool {call.tool_name[:60]!r}. There are: {', '.join(tools)}.")
        with context.tx.savepoint():
            return tools[call.tool_name].run(context, parse_arguments(call.args))
    except Refused as refusal:
        return Refused(f"Refused: {refusal}")
