"""A Task's folders on its Machine, as one of its Jobs sees them."""

from superagent.config.sources import source_of
from superagent.domain.tasks.queries import checkout_of
from superagent.execution.dispatch import Execution
from superagent.execution.repositories import Repositories
from superagent.execution.site import Site
from superagent.store.tables import Trigger


class Workspace(Site):
    execution: Execution

    def __init__(self, execution: Execution, repositories: Repositories) -> None:
        task = execution.task
        super().__init__(execution, task.workspace, repositories, task.repo, execution.store.settings.limits)
        self.task = task
        self.checkout = checkout_of(task)
        self.repo_file = self.checkout.repo_file
        self.in_place = self.checkout.in_place

    async def requesters_accounts(self) -> list[str]:
        """Returns the requester's accounts on the repository's forge."""
        store, task = self.execution.store, self.task
        origin = await store.read(lambda tx: tx.get(Trigger, task.trigger_id))
        person = store.settings.person_named(task.requester)
        accounts = person.accounts if person else (task.requester or origin.sender,)
        return [account for account in accounts if source_of(account) == source_of(self.repository.room or "")]

    async def requester_may_write(self) -> bool:
        return any([await self.repository.forge.may_write(account) for account in await self.requesters_accounts()])
