"""A Task's folders on its Machine, as one of its Jobs sees them."""

from superagent.config.sources import source_of
from superagent.domain.tasks.queries import checkout_of
from superagent.execution.dispatch import Execution
from superagent.execution.repositories import Repositories
from superagent.execution.site import Site


class Workspace(Site):
    execution: Execution

    def __init__(self, execution: Execution, repositories: Repositories) -> None:
        task = execution.task
        super().__init__(execution, task.workspace, repositories, task.repo, execution.store.settings.limits)
        self.task = task
        self.allowed_hosts = task.allowed_hosts
        self.checkout = checkout_of(task)
        self.repo_file = self.checkout.repo_file
        self.in_place = self.checkout.in_place

    def accounts_of(self, name: str) -> list[str]:
        """Returns a listed person's accounts on the repository's forge. A room's member is named by their account."""
        person = self.execution.store.settings.person_named(name)
        accounts = person.accounts if person else (name,)
        return [account for account in accounts if source_of(account) == source_of(self.repository.room or "")]
