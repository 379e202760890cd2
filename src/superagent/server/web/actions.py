"""What people can do through the API and the panel alike."""

import uuid

from fastapi import HTTPException

from superagent.config.settings import OPERATOR, Mode
from superagent.config.sources import BUILT_IN, source_of
from superagent.connectors.records import Incoming
from superagent.domain import audience, decisions, examples, findings, ids, revising, revisions
from superagent.domain.tasks import approval, hosts, lifecycle, placement, queries
from superagent.domain.tokens import digest, new_token
from superagent.memory import notes
from superagent.messaging.intake import accepting, gate, routing, slash_commands
from superagent.server.web.access import Viewer
from superagent.store.kinds import Decision, Mark, RevisionKind
from superagent.store.tables import Finding, Machine, Note, Reminder, Revision, Task, Token, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused


def built_in(name: str) -> str:
    return name if name.startswith(f"{BUILT_IN}:") else f"{BUILT_IN}:{name}"


def say(tx: Tx, viewer: Viewer, incoming: Incoming) -> int:
    """Posts to the built-in chat. Outsiders may not write in a private room, since who writes there counts as in it."""
    if viewer.audience and tx.settings.room(incoming.room).private and incoming.room not in viewer.audience.circles:
        raise HTTPException(403, "That room is private, and you are not in it. Ask the operator.")
    name = incoming.room.partition(":")[2]
    if ids.names_a(Finding, name) and viewer.audience:
        viewer.find(tx, Finding, name)  # The results of a private Finding's fix go to that room.
    if viewer.audience and ids.names_a(Task, name):
        raise HTTPException(403, "That room is a Task's own. Write on the Task's page in the panel.")
    return accepting.accept(tx, incoming)


def steer(tx: Tx, viewer: Viewer, name: str, text: str) -> None:
    """Writes to a Task: on its own thread if that is in the built-in chat, and else in a room of its page."""
    task = viewer.find(tx, Task, name)
    origin = tx.get(Trigger, task.trigger_id)
    on_its_thread = source_of(origin.room) == BUILT_IN
    said = Incoming(
        key=uuid.uuid4().hex,
        room=origin.room if on_its_thread else audience.page_room(task),
        thread=origin.thread if on_its_thread else ids.name(Task, task.id),
        sender=viewer.account,
        text=text,
        private=bool(task.circle),
    )
    trigger = tx.get(
        Trigger, accepting.record(tx, said, gate.Admission(viewer.name, explicit=True), circle=task.circle)
    )
    if not queries.is_live(task):
        raise Refused("That Task has ended. Ask for new work in the chat.")
    if not queries.may_steer(tx, task, trigger):
        raise Refused("That Task runs on someone's own Machine, and only they can steer it.")
    lifecycle.subscribe(tx, task, trigger.room, trigger.thread)
    if not slash_commands.obey(tx, trigger):
        routing.deliver(tx, trigger, [task])


def stop(tx: Tx, viewer: Viewer, name: str) -> Task:
    task = viewer.find(tx, Task, name)
    lifecycle.stop(tx, task, viewer.name)
    return tx.get(Task, task.id)


def approve(tx: Tx, viewer: Viewer, name: str, commit: str) -> Task:
    task = viewer.find(tx, Task, name)
    approval.approve(tx, task, viewer.name, commit)
    return tx.get(Task, task.id)


def reject(tx: Tx, viewer: Viewer, name: str, reason: str, commit: str) -> Task:
    task = viewer.find(tx, Task, name)
    approval.reject(tx, task, viewer.name, reason.strip(), commit)
    return tx.get(Task, task.id)


def promote(tx: Tx, viewer: Viewer, name: str) -> Task:
    trigger = viewer.find(tx, Trigger, name)
    if trigger.decision is not Decision.WOULD_ACCEPT or not trigger.plan:
        raise Refused("Only a 'would accept' Trigger can be started.")
    if finding := findings.of_trigger(tx, trigger):
        findings.check_free(tx, finding)
    mark(tx, viewer, name, Mark.RIGHT)
    return lifecycle.start(tx, trigger, trigger.plan, asked_by=viewer.name)


def mark(tx: Tx, viewer: Viewer, name: str, verdict: Mark | None) -> None:
    decisions.mark(tx, viewer.find(tx, Trigger, name), verdict)
    examples.refresh(tx, viewer.name)


def raise_budget(tx: Tx, viewer: Viewer, name: str, usd: float | None) -> Task:
    viewer.must_maintain()
    task = viewer.find(tx, Task, name)
    lifecycle.raise_budget(tx, task, usd)
    return tx.get(Task, task.id)


def allow_host(tx: Tx, viewer: Viewer, name: str, host: str) -> Task:
    viewer.must_maintain()
    task = viewer.find(tx, Task, name)
    hosts.allow(tx, task, host, viewer.name)
    return tx.get(Task, task.id)


def set_mode(tx: Tx, viewer: Viewer, mode: Mode) -> None:
    viewer.must_maintain()
    if mode != revisions.overall_mode(tx):
        revising.revise(tx, RevisionKind.MODE, revisions.OVERALL, mode, viewer.name)


def revert_or_apply(tx: Tx, viewer: Viewer, name: str) -> None:
    viewer.must_maintain()
    revision = ids.cited(tx, Revision, name)
    if revision.draft:
        revising.apply_draft(tx, revision, viewer.name)
    else:
        revising.revert(tx, revision, viewer.name)


def forget(tx: Tx, viewer: Viewer, name: str) -> None:
    if not ids.names_a(Reminder, name):
        notes.forget(tx, viewer.find(tx, Note, name).id)
        return
    reminder = viewer.find(tx, Reminder, name)
    if reminder.person != viewer.name:
        viewer.must_maintain()
    tx.delete(Reminder, id=reminder.id)


def add_machine(tx: Tx, viewer: Viewer, name: str, owner: str | None) -> str:
    if owner != viewer.name:
        viewer.must_maintain()
    if owner:
        _must_be_listed(tx, owner)
    if tx.first(Machine, name=name) or name == "server":
        raise Refused(f"There is already a Machine {name}. Remove it first, or choose another name.")
    token = new_token()
    tx.insert(Machine, name=name, owner=owner, added_by=viewer.name, token_hash=digest(token))
    return token


def remove_machine(tx: Tx, viewer: Viewer, name: str) -> None:
    if not (machine := tx.first(Machine, name=name)):
        raise HTTPException(404, f"There is no Machine {name}. Check its name.")
    if machine.owner != viewer.name:
        viewer.must_maintain()
    if machine.link and not machine.token_hash:
        raise Refused("That is the server's own Machine. Set server.run_commands = false instead.")
    placement.forget(tx, machine)


def add_token(tx: Tx, viewer: Viewer, person: str) -> tuple[int, str]:
    _must_own(viewer, person)
    _must_be_listed(tx, person)
    if person == OPERATOR:
        raise Refused("The operator's token is SUPERAGENT_TOKEN. Name a person from the settings.")
    token = new_token()
    return tx.insert(Token, hash=digest(token), person=person, maker_hash=viewer.token_hash), token


def revoke_token(tx: Tx, viewer: Viewer, name: str) -> None:
    """Revokes a token, and with it all that were made with it."""
    if not (token := ids.find(tx, Token, name)) or token.parent_hash:
        raise HTTPException(404, f"There is no token {name[:60]}. `superagent tokens` lists them.")
    _must_own(viewer, token.person)
    revoked = [token]
    for maker in revoked:
        revoked += tx.find(Token, maker_hash=maker.hash)
        tx.delete(Token, id=maker.id)


def _must_own(viewer: Viewer, person: str) -> None:
    if viewer.audience and viewer.name != person:
        raise HTTPException(403, "Only the operator can manage other people's tokens.")


def _must_be_listed(tx: Reader, person: str) -> None:
    if not tx.settings.person_named(person):
        raise Refused(f"Nobody is listed as {person}. Add a [[people]] table with that name.")
