"""Asks the forge what the people who steer a Task may do there, so that none borrows another's right."""

from superagent.domain.tasks import queries
from superagent.execution.workspace import Workspace
from superagent.store.tables import Task
from superagent.store.transaction import Reader


async def all_may_write(workspace: Workspace, or_maintain: bool = False) -> bool:
    """Whether the requester and everyone whose follow-up the Worker has read may write to the repository."""
    store = workspace.execution.store
    forge = workspace.repository.forge
    people = await workspace.read(_who_has_steered)
    for person in people:
        if or_maintain and store.settings.is_maintainer(person):
            continue
        if not any([await forge.may_write(account) for account in workspace.accounts_of(person)]):
            return False
    return bool(people)


def _who_has_steered(tx: Reader, task: Task) -> list[str]:
    follow_ups = [trigger for trigger in queries.requests(tx, task) if trigger.id != task.trigger_id]
    names = [task.requester, *(trigger.person for trigger in follow_ups)]
    return [name for name in dict.fromkeys(names) if name]
