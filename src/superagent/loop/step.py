"""The transactions on either side of a model call."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic_ai import messages as m

from superagent.domain import incidents
from superagent.loop import batch, budget, compaction, replies, transcript
from superagent.loop.batch import Batch
from superagent.loop.history import History, add_reply, images_of, user_says
from superagent.loop.model import Model, Usage
from superagent.loop.role import Pinned, Role
from superagent.loop.tool import Await, Context, Noted, Result, Tool, parse_arguments
from superagent.store.documents import ToolCall
from superagent.store.kinds import EventState
from superagent.store.tables import Call, Event, Session
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import clip, estimate_tokens

_MAX_CALLS = 300
_SHORTEST_RESULT_CHARS = 300
_CUT_OFF = "Your reply was cut off at the length limit, so nothing in it was carried out. Go on, in smaller pieces."
_NOT_A_CALL = "Your reply held a tool call written as text, so nothing was carried out. Make a real tool call."


@dataclass(frozen=True)
class Step:
    """A model call that is paid for and ready to be made."""

    session: Session
    """The Session as it was when the request was built."""
    role: Role
    model: Model
    batch: Batch
    messages: list[m.ModelMessage]
    history: History
    call: Call
    max_output: int

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.batch.setup.tools


def prepare(tx: Tx, session: Session, role: Role, model: Model, history: History) -> Step | None:
    """Builds the next request and reserves its cost. Returns None if nothing needs reading, or raises `OutOfBudget`."""
    chars = batch.chars_per_step(model)
    pinned = Pinned()
    if session.version == 0:
        pinned = role.pinned(tx, session, chars // 3)
        tx.update(Session, session.id, preamble=pinned.text)
        session = tx.get(Session, session.id)
    news = batch.gather(tx, session, role, chars, pinned)
    if not news.events and not session.steps:
        return None

    room = model.settings.context_tokens - model.output_limit(session.cut_offs)
    # A Role's own limit only saves money, so it waits for the end of the turn.
    history_limit = room if session.steps else min(room, news.setup.history_tokens or room)
    does_not_fit = _request_tokens(session, news) > room and session.tokens > room // 8
    if session.tokens > history_limit or does_not_fit:
        compaction.compact(tx, session, role, min(history_limit, session.tokens) // 4, chars // 3)
        session = tx.get(Session, session.id)
        news = batch.gather(tx, session, role, chars, Pinned())

    call, max_output = budget.reserve(tx, session, model, news.events, _request_tokens(session, news))
    history = history.caught_up(tx, session, model.takes_images)
    messages: list[m.ModelMessage] = [m.ModelRequest([m.SystemPromptPart(news.setup.prompt)])]
    if session.preamble:
        messages.append(user_says(session.preamble))
    messages += history.messages
    if news.text:
        messages.append(user_says(news.text, images_of(tx, news.images if model.takes_images else ())))
    return Step(session, role, model, news, messages, history, call, max_output)


def commit(tx: Tx, step: Step, reply: m.ModelResponse) -> None:
    """Stores the reply, marks its Events as shown, runs its tool calls and settles its cost."""
    if session := session_if_unchanged(tx, step):
        _apply(tx, step, session, reply)
    usage = Usage(
        input_tokens=reply.usage.input_tokens or step.call.input_tokens,
        cached_tokens=reply.usage.cache_read_tokens,
        output_tokens=reply.usage.output_tokens,
        cache_write_tokens=reply.usage.cache_write_tokens,
    )
    budget.settle(tx, step.call, step.model, usage)


def end_turn(tx: Tx, session: Session, role: Role, prose: str = "") -> None:
    """Takes the Events of this turn out of the inbox, and lets the Role deal with what the model has left undone."""
    if not session.closed:
        shown = tx.find(Event, session_id=session.id, state=EventState.SHOWN)
        tx.delete(Event, session_id=session.id, state=EventState.SHOWN)
        role.end_turn(tx, session, shown, prose)


def session_if_unchanged(tx: Reader, step: Step) -> Session | None:
    """Returns the Session, unless it was stopped or another turn has moved it on while the model was thinking."""
    session = tx.get(Session, step.session.id)
    return session if session.version == step.session.version and not session.closed else None


def outage_key(role: Role) -> str:
    """Returns the key of the Incident that lasts while a Role's model is failing."""
    return f"model of {role.name}"


def _request_tokens(session: Session, news: Batch) -> int:
    tools = "".join(tool.wording for tool in news.setup.tools.values())
    return estimate_tokens(news.setup.prompt + tools + session.preamble + news.text) + session.tokens


def _apply(tx: Tx, step: Step, session: Session, reply: m.ModelResponse) -> None:
    incidents.end(tx, outage_key(step.role))
    tokens = _record_input(tx, step)
    tokens += add_reply(tx, session.id, reply)
    results, result_tokens = _run_calls(Context(tx, session), step, reply)

    all_refused = all(isinstance(result, Refused) for result in results)
    fumbles = session.fumbles + 1 if all_refused else 0
    has_results_to_read = any(not isinstance(result, Noted) for result in results)
    within_limits = fumbles < step.role.max_fumbles and session.steps + 1 < step.role.max_steps
    goes_on = has_results_to_read and within_limits
    tx.update(
        Session,
        session.id,
        version=session.version + 1,
        tokens=session.tokens + tokens + result_tokens,
        facts=step.batch.setup.facts,
        steps=session.steps + 1 if goes_on else 0,
        fumbles=fumbles if goes_on else 0,
        failures=0,
        failing_since=None,
    )
    # The budget may have allowed less than the limit, and then a higher limit would not have helped.
    if reply.finish_reason == "length" and step.max_output == step.model.output_limit(session.cut_offs):
        tx.update(Session, session.id, cut_offs=session.cut_offs + 1)  # A model that thinks at length needs room.
    if session.strikes and not session.task_id:  # The Worker's Role clears its strikes itself, when there is a result.
        tx.update(Session, session.id, strikes=0)
    if not goes_on:
        end_turn(tx, tx.get(Session, session.id), step.role, replies.prose_of(reply))


def _record_input(tx: Tx, step: Step) -> int:
    """Appends the batch to the transcript and marks its Events as shown. Returns the tokens that this adds."""
    if step.batch.events:
        shown = Event.id.in_([event.id for event in step.batch.events])
        tx.update_where(Event, shown & (Event.session_id == step.session.id), state=EventState.SHOWN)
    if not step.batch.text:
        return 0
    return transcript.add_input(tx, step.session.id, step.batch.text, step.batch.images)


def _run_calls(context: Context, step: Step, reply: m.ModelResponse) -> tuple[list[Result | Refused], int]:
    """Runs a reply's tool calls and appends their results. Returns the results, and the tokens that they add."""
    tx = context.tx
    cut_off = reply.finish_reason == "length"
    if not reply.tool_calls and (cut_off or replies.holds_a_call_as_text(replies.prose_of(reply), step.tools)):
        complaint = _CUT_OFF if cut_off else _NOT_A_CALL
        return [Refused(complaint)], transcript.add_input(tx, step.session.id, complaint)

    results: list[Result | Refused] = []
    tokens = 0
    for number, call in enumerate(reply.tool_calls):
        context.call = ToolCall(id=call.tool_call_id, name=call.tool_name, number=number)
        result: Result | Refused
        if cut_off:
            result = Refused(_CUT_OFF)
        elif number >= _MAX_CALLS:
            result = Refused("Too many calls in one reply.")
        else:
            result = _run_tool(context, step.tools, call)
        results.append(result)
        if isinstance(result, Await):
            context.awaited.append(result.job_id)  # `job_results.collect` appends its result.
            continue
        chars = max(_SHORTEST_RESULT_CHARS, batch.chars_per_step(step.model) // len(reply.tool_calls))
        text = clip(result.text if isinstance(result, Noted) else str(result), chars)
        tokens += transcript.add_result(tx, step.session.id, context.call, text, refused=isinstance(result, Refused))
    return results, tokens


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
