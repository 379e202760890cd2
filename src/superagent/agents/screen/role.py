"""A cheap model ahead of the Router, which lets through only the inferred Triggers that may matter."""

from collections.abc import Sequence

from superagent.agents.router import splitting
from superagent.agents.router.context import prompt
from superagent.config.models import RoleName
from superagent.domain import decisions, ids, inbox
from superagent.loop import compaction
from superagent.loop.role import OUT_OF_BUDGET, Role, Setup, Stall
from superagent.loop.tool import Context, Noted, toolbox
from superagent.memory import showing
from superagent.store.kinds import Decision, EventState, WakeKind
from superagent.store.tables import Event, Session, Trigger
from superagent.store.transaction import Reader, Tx

_MESSAGE_CHARS = 1500


def flag(context: Context, triggers: list[str]) -> Noted:
    """Pass these Triggers on to be read properly."""
    tx = context.tx
    wanted = {ids.cited(context.tx, Trigger, name).id for name in triggers}
    for event in tx.find(Event, Event.trigger_id.in_(wanted), session_id=context.session.id, state=EventState.SHOWN):
        _pass_on(tx, event)
    return Noted()


class Screen(Role):
    name = RoleName.SCREEN
    max_steps = 3
    _tools = toolbox(flag)

    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        return Setup(prompt(tx, self.name), self._tools, history_tokens=4000)

    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        return showing.show_trigger(tx, tx.get(Trigger, event.trigger_id), min(chars, _MESSAGE_CHARS))

    def get_ready(self, tx: Tx, session: Session) -> bool:
        splitting.split_if_behind(tx, session)
        return True

    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        for trigger in tx.find(Trigger, Trigger.decision.is_(None), id=tuple(event.trigger_id for event in shown)):
            decisions.record(tx, trigger, Decision.IGNORED, "Screened out")

    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        """Passes everything on to the Router while the screen's model is down."""
        if stall.kind not in OUT_OF_BUDGET:
            for event in tx.find(Event, session_id=session.id):
                _pass_on(tx, event)
            compaction.start_afresh(tx, session)


def _pass_on(tx: Tx, event: Event) -> None:
    trigger = tx.get(Trigger, event.trigger_id)
    router = inbox.router_of(tx, trigger.room, trigger.circle)
    tx.update(Event, event.id, session_id=router, state=EventState.UNREAD, due=tx.now)
    tx.wake(WakeKind.TURN, router)
