"""Turns the team's corrections into a few examples for the Router's prompt. Each change of them is a revision."""

import sqlalchemy as sa

from superagent.domain import audience, revising, revisions
from superagent.store.kinds import Decision, FindingState, Mark, RevisionKind
from superagent.store.tables import Finding, Mention, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

NAME = "router"
_OF_EACH_KIND = 3
_CHARS = 200
# All Routers share the prompt, so it takes nothing private, and no stranger's words.
_FIT_TO_SHOW = (audience.TEAM.filter(Trigger), Trigger.visible, Trigger.person.is_not(None), ~Trigger.bot)


def refresh(tx: Tx, author: str) -> None:
    text = "\n".join(_lines(tx))
    if text != revisions.current(tx, RevisionKind.EXAMPLES, NAME):
        revising.revise(tx, RevisionKind.EXAMPLES, NAME, text, author)


def _lines(tx: Reader) -> list[str]:
    def marked_wrong(*decisions: Decision) -> list[Trigger]:
        return tx.find(Trigger, *_FIT_TO_SHOW, mark=Mark.WRONG, decision=decisions, newest=True, limit=_OF_EACH_KIND)

    first_mentions = sa.select(sa.func.min(Mention.trigger_id)).join(Finding.__table__).group_by(Finding.id)
    first_mentions = first_mentions.where(Finding.state == FindingState.DISMISSED)
    dismissed = tx.find(Trigger, *_FIT_TO_SHOW, Trigger.id.in_(first_mentions), newest=True, limit=_OF_EACH_KIND)
    groups = {
        "This should have been noticed": marked_wrong(Decision.IGNORED),
        "This should have been left alone": marked_wrong(Decision.ACCEPTED, Decision.WOULD_ACCEPT, Decision.NOTICED),
        "This was no bug worth keeping": dismissed,
    }
    return [f"- {lesson}: “{one_line(trigger.text, _CHARS)}”" for lesson, said in groups.items() for trigger in said]
