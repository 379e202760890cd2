"""The present state of each model, Source, Machine and repository, and what people have asked to be kept."""

from collections.abc import Iterator
from dataclasses import dataclass

from superagent.config.models import RoleName
from superagent.config.sources import BUILT_IN
from superagent.execution.repositories import Repositories, Repository
from superagent.loop import budget
from superagent.messaging.intake import listening
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS
from superagent.server.web.panel.views.frame import Values
from superagent.store.tables import Call, Machine, Note, Reminder
from superagent.store.transaction import Reader

_RECENT_CALLS = 50


@dataclass(frozen=True)
class Part:
    name: str
    about: str
    state: str
    cause: str = ""
    """If it is unwell: why, and what to do."""
    seen: float | None = None


def view(tx: Reader, viewer: Viewer, repositories: Repositories) -> Values:
    return {
        "models": [part for role in tx.settings.models.by_role() for part in _models(tx, viewer, role)],
        "sources": [
            Part("built-in chat" if name == BUILT_IN else name, "", health.state, health.cause)
            for name, health in listening.health(tx).items()
        ],
        "machines": [_machine(machine) for machine in tx.find(Machine, limit=MOST_ROWS)],
        "repositories": [_repository(repository) for repository in repositories.all.values()],
        "notes": tx.find(Note, viewer.sees(Note), newest=True, limit=MOST_ROWS),
        "reminders": tx.find(Reminder, viewer.sees(Reminder), newest=True, limit=MOST_ROWS),
    }


def _models(tx: Reader, viewer: Viewer, role: RoleName) -> Iterator[Part]:
    """A model is as well as its last call. A provider's error may quote anyone's words, so only maintainers see it."""
    if role is RoleName.SCREEN and not tx.settings.models.screen:
        return
    ended = (Call.seconds.is_not(None), Call.error != budget.ABANDONED)
    calls = tx.find(Call, *ended, role=role, newest=True, limit=_RECENT_CALLS)
    chain = [tx.settings.models.by_role()[role]]
    while chain[-1].fallback:
        chain.append(chain[-1].fallback)
    for place, model in enumerate(chain):
        about = f"{'fallback ' if place else ''}for the {role.capitalize()}"
        its_own = (call for call in calls if call.model == model.name and call.attempt % len(chain) == place)
        last = next(its_own, None)
        if not last:
            yield Part(model.name, about, "not called yet")
        elif last.error:
            cause = last.error if viewer.maintainer else "Its last call failed. A maintainer can see why."
            yield Part(model.name, about, "failing", cause, last.created)
        else:
            yield Part(model.name, about, "ok", seen=last.created)


def _machine(machine: Machine) -> Part:
    about = f"{machine.owner}'s own" if machine.owner else "shared"
    about += f" · sandbox: {machine.traits.sandbox}" if machine.traits else ""
    if machine.link:
        return Part(machine.name, about, "online")
    remedy = "Start `superagent daemon` on it" if machine.token_hash else "Start the replica that it belongs to"
    cause = f"It is not connected, so its Tasks wait. {remedy}, or remove it with `superagent machines remove`."
    return Part(machine.name, about, "offline", cause, machine.seen)


def _repository(repository: Repository) -> Part:
    state = {None: "starting", "": "ok"}.get(repository.fault, "unreachable")
    services = ", ".join(service.name for service in repository.settings.services)
    about = (repository.room or "plain git") + (services and f" · services: {services}")
    return Part(repository.settings.name, about, state, repository.fault or "")
