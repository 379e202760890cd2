"""Brings the stored state into line with the settings."""

import sqlalchemy as sa

from superagent.agents import seeding
from superagent.domain import people, renaming
from superagent.domain.tasks import brake, placement, queries, record
from superagent.messaging.intake import private_rooms, unlisted
from superagent.server import housekeeping
from superagent.store.kinds import NameKind
from superagent.store.tables import KnownName, Machine, Presence, Task, Token
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem


def reconcile(tx: Tx) -> None:
    """Does all that must follow a change of the settings. With unchanged settings it only renews timers.

    It raises `Problem` if the settings do not fit what is stored.
    """
    renaming.follow_settings(tx)
    _check_repos_are_known(tx)
    private_rooms.follow_settings(tx)
    unlisted.follow_settings(tx)
    seeding.seed(tx)
    brake.apply(tx)
    placement.follow_urls(tx)
    _require_approvals(tx)
    _revoke_what_removed_people_own(tx)
    housekeeping.resume(tx)


def _check_repos_are_known(tx: Reader) -> None:
    """Refuses to guess whether a repository whose URL was never stored has been renamed or removed."""
    known = sa.select(KnownName.name).where(KnownName.kind == NameKind.REPO)
    if task := tx.first(Task, Task.repo.is_not(None), Task.repo.not_in(known), state=queries.LIVE):
        raise Problem(
            f"The repository {task.repo} has open Tasks, and no [[repos]] table has that name. "
            "Start once with its old table, and then rename or remove it."
        )


def _require_approvals(tx: Tx) -> None:
    """A Rule that now asks for approval does so for its open Tasks too. One that no longer does releases none."""
    approving = tuple(rule.name for rule in tx.settings.rules if rule.approve)
    for task in tx.find(Task, state=queries.LIVE, rule=approving):
        if task.policy.began_unasked:
            record.require_approval(tx, task)


def _revoke_what_removed_people_own(tx: Tx) -> None:
    """Deletes for good, so that nothing comes back to life if the name is listed again."""
    for token in tx.find(Token):
        if not tx.settings.person_named(token.person):
            tx.delete(Token, id=token.id)
    for machine in tx.find(Machine):
        holders = filter(None, (machine.owner, machine.added_by))
        if not all(map(tx.settings.person_named, holders)):
            placement.forget(tx, machine)
    for person in tx.connection.scalars(sa.select(Presence.person).distinct()).all():
        if not people.is_listed(tx, person):
            tx.delete(Presence, person=person)
