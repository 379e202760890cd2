"""A Task's folders on its Machine, as one of its Jobs sees them."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from superagent.config.sources import source_of
from superagent.domain.tasks.queries import checkout_of
from superagent.execution.dispatch import Execution
from superagent.execution.repositories import Repositories
from superagent.execution.site import Site
from superagent.store.tables import Task
from superagent.store.transaction import Reader

P = ParamSpec("P")
R = TypeVar("R")


class Workspace(Site):
    execution: Execution

    def __init__(self, execution: Execution, repositories: Repositories) -> None:
        task = execution.task
        super().__init__(execution, task.workspace, repositories, task.repo, execution.store.settings.limits)
        self.task = task
        """As it was when the Job began. Decisions go through `read`."""
        self.allowed_hosts = task.allowed_hosts
        self.checkout = checkout_of(task)
        self.repo_file = self.checkout.repo_file
        self.in_place = self.checkout.in_place

    async def read(self, work: Callable[Concatenate[Reader, Task, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls `work` with the Task as it is now, since a reload may have renamed its repository or its person."""
        task_id = self.task.id
        return await self.execution.store.read_in_thread(lambda tx: work(tx, tx.get(Task, task_id), *args, **kwargs))

    def accounts_of(self, name: str) -> list[str]:
        """Returns a listed person's accounts on the repository's forge. A room's member is named by their account."""
        person = self.execution.store.settings.person_named(name)
        accounts = person.accounts if person else (name,)
        return [account for account in accounts if source_of(account) == source_of(self.repository.room or "")]
