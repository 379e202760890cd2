"""The Watchdog keeps Workers honest, and answers to the maintainers."""

from collections.abc import Sequence

from superagent.agents.watchdog import rounds, tools
from superagent.agents.watchdog.tools import request_of
from superagent.config.models import RoleName
from superagent.domain import audience, ids, inbox, revisions
from superagent.loop import compaction
from superagent.loop.role import OUT_OF_BUDGET, Pinned, Role, Setup, Stall, prompt_of
from superagent.memory import showing
from superagent.messaging.intake import unanswered
from superagent.store.kinds import Ground, RevisionKind
from superagent.store.tables import Event, Revision, Session, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line


class Watchdog(Role):
    name = RoleName.WATCHDOG
    max_steps = 10

    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        on_rounds = tools.ON_PRIVATE_ROUNDS if session.circle else tools.ON_ROUNDS
        allowed = tools.FOR_A_MAINTAINER if request_of(tx, session) else on_rounds
        return Setup(prompt_of(tx, self.name), allowed, history_tokens=tx.settings.router.history_tokens)

    def pinned(self, tx: Reader, session: Session, chars: int) -> Pinned:
        """Pins only text that maintainers wrote, since the Watchdog may make an edit because of it."""
        asked = request_of(tx, session)
        if not asked:
            return Pinned()
        earlier = tx.find(
            Trigger,
            Trigger.id < asked.id,
            audience.of(tx, asked).filter(Trigger),
            room=asked.room,
            person=asked.person,
            ground=Ground.ANSWERED_BY_WATCHDOG,
            newest=True,
            limit=3,
        )
        lines = [
            f"The mode is {revisions.overall_mode(tx)}.",
            *(f"Rule {name}: {text}" for name, text in revisions.in_force(tx, RevisionKind.RULE).items()),
            *(f"Filter {name}: {text}" for name, text in revisions.in_force(tx, RevisionKind.FILTER).items()),
            *(
                f"{ids.name(Revision, revision.id)}: {revisions.label(revision)}, by {revision.author}, "
                f"{showing.when(tx, revision.created)}"
                for revision in reversed(tx.find(Revision, Revision.author != revisions.SEEDED, newest=True, limit=10))
            ),
            *(
                f"They wrote earlier, and you answered: “{one_line(message.text, 400)}”"
                for message in reversed(earlier)
            ),
            showing.show_trigger(tx, asked, chars) if session.version else "",
        ]
        return Pinned("\n".join(filter(None, lines)))

    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        if event.trigger_id:
            return f"A maintainer writes. {showing.show_trigger(tx, tx.get(Trigger, event.trigger_id), chars)}"
        return event.text

    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        asked = request_of(tx, session)
        if not asked:
            has_read_all = not session.circle and not tx.first(Event, session_id=session.id)
            rounds.alert_untold(tx, older_than=0 if has_read_all else 60)
            return
        if not asked.answered:
            tools.answer(tx, session, asked, "")
        inbox.close(tx, session.id)

    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        asked = request_of(tx, session)
        if not asked:
            rounds.alert_untold(tx)
            tx.delete(Event, session_id=session.id)  # The next round brings fresher evidence.
            compaction.start_afresh(tx, session)
        elif stall.hopeless or stall.kind in OUT_OF_BUDGET:
            unanswered.give_up(tx, asked, stall.cause)
            inbox.close(tx, session.id)
