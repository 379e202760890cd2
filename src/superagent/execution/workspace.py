"""A Task's folders on its Machine, as one of its Jobs sees them."""

from dataclasses import dataclass

from superagent.config.sources import source_of
from superagent.domain.tasks.queries import checkout_of
from superagent.execution.dispatch import Execution
from superagent.execution.repositories import Repositories
from superagent.execution.site import WORK, Site
from superagent.store.tables import Trigger
from superagent.util.errors import Refused

MAX_BUNDLE_BYTES = 20_000_000


@dataclass(frozen=True)
class Snapshot:
    tree: str
    base: str
    """The newest commit of the base that it holds."""
    tip: str
    """A commit with that tree. Between it and the target lie the Worker's own commits, if they can be kept."""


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

    async def snapshot(self, target: str, base: str, published: str, with_owners_edits: bool) -> Snapshot:
        """Fetches the Workspace as it stands, merged with `target`. An owner's history never leaves the Machine."""
        output = await self.run_script(
            "snapshot",
            self.area(WORK),
            "snapshot",
            TARGET=target,
            BASE=base,
            PUBLISHED=published,
            KEEP_COMMITS="" if self.task.quiet else "yes",
            WITH_OWNERS_EDITS="yes" if with_owners_edits else "",
        )
        bundle = await self.execution.get(self.area(WORK), "proposal.bundle", MAX_BUNDLE_BYTES)
        if bundle is None:
            raise Refused(f"the change is larger than {MAX_BUNDLE_BYTES:,} bytes. Take out what was built or fetched.")
        mirror = self.repository.mirror
        tree = await mirror.resolve(f"{(tip := await mirror.unpack(bundle))}^{{tree}}")
        claimed = output.text.rpartition("base ")[2][: len(base)]
        # The Worker controls the folder that printed this, so only a commit that the base really has is believed.
        return Snapshot(tree, await mirror.merge_base(claimed if claimed.isalnum() else target, base), tip)
