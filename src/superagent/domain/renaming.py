"""Lets the records follow a repository or a person that has got another name in the settings.

A repository is known by its URL, and a person by their accounts.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from superagent.domain import effects
from superagent.store.kinds import NameKind
from superagent.store.tables import (
    Backlog,
    Effect,
    Finding,
    Issue,
    KnownName,
    Machine,
    Note,
    Presence,
    Proposal,
    Reminder,
    Task,
    Token,
    Trigger,
)
from superagent.store.transaction import Tx

Renames = Mapping[str, str]
"""Maps old names to new ones."""

_NAMES_A_REPO = (Task.repo, Proposal.repo, Finding.repo, Backlog.repo, Issue.repo)
_NAMES_A_PERSON = (
    Backlog.person,
    Machine.added_by,
    Machine.owner,
    Note.person,
    Proposal.approved_by,
    Reminder.person,
    Task.requester,
    Token.person,
    Trigger.person,
)


def follow_settings(tx: Tx) -> None:
    repos = {repo.name: repo.address for repo in tx.settings.repos}
    if renames := _note_names(tx, NameKind.REPO, repos):
        _rename_repos(tx, renames)
    people = {person.name: " ".join(sorted(map(str.lower, person.accounts))) for person in tx.settings.people}
    if renames := _note_names(tx, NameKind.PERSON, people):
        _rename_people(tx, renames)


def find_renames(known: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Compares two maps from names to identities. Names that share an identity are paired in their order."""
    vacated = [name for name, identity in known.items() if current.get(name) != identity]
    renames = {}
    for name, identity in current.items():
        candidates = [old for old in vacated if known[old] == identity and old not in renames]
        if candidates and known.get(name) != identity:
            renames[candidates[0]] = name
    for name in list(renames.values()):
        if name in known and name not in renames:  # Its former bearer is gone, and the two must not share records.
            renames[name] = f"{name} (removed)"
    return renames


def _note_names(tx: Tx, kind: NameKind, current: Mapping[str, str]) -> Renames:
    """Stores the current names, and returns those that have changed. A removed one is kept, as it may come back."""
    known = {row.name: row.identity for row in tx.find(KnownName, kind=kind)}
    renames = find_renames(known, current)
    now_known = {renames.get(name, name): identity for name, identity in known.items()} | dict(current)
    if now_known != known:
        tx.delete(KnownName, kind=kind)
        for name, identity in now_known.items():
            tx.insert(KnownName, kind=kind, name=name, identity=identity)
    return renames


def _rename_repos(tx: Tx, renames: Renames) -> None:
    for column in _NAMES_A_REPO:
        _rename_in(tx, column, renames)
    for trigger in tx.find(Trigger, Trigger.plan.is_not(None)):
        if trigger.plan and trigger.plan.repo and trigger.plan.repo in renames:
            tx.update(Trigger, trigger.id, plan=replace(trigger.plan, repo=renames[trigger.plan.repo]))
    for effect in tx.find(Effect, state=effects.UNSENT):
        if effect.payload.get("repo") in renames:
            tx.update(Effect, effect.id, payload=effect.payload | {"repo": renames[effect.payload["repo"]]})


def _rename_people(tx: Tx, renames: Renames) -> None:
    for column in _NAMES_A_PERSON:
        _rename_in(tx, column, renames)
    # The name is part of this table's key, so two people could not swap their names in one update.
    seen = tx.find(Presence, person=tuple(renames))
    tx.delete(Presence, person=tuple(renames))
    for row in seen:
        tx.put(Presence, person=renames[row.person], circle=row.circle, seen=row.seen, alone=row.alone)


def _rename_in(tx: Tx, column: InstrumentedAttribute[Any], renames: Renames) -> None:
    table: Any = column.class_
    tx.update_where(table, column.in_(renames), **{column.key: sa.case(dict(renames), value=column)})
