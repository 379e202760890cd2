"""Pushes a Proposal's commit. A refusal that lasts is worked around where it can be, and told where it cannot."""

from dataclasses import dataclass

from superagent.connectors.sources.base import Undeliverable
from superagent.execution.git import PushRefused
from superagent.execution.refusals import Refusal
from superagent.execution.repositories import NoSuchBranch, Repository, other_name
from superagent.store.tables import Proposal


@dataclass(frozen=True)
class Pushed:
    pass


@dataclass(frozen=True)
class Rename:
    """The branch needs this name instead."""

    branch: str


@dataclass(frozen=True)
class Remake:
    """The same change must be carried onto the base as it is now, and proven there."""


@dataclass(frozen=True)
class BackToWorker:
    cause: str


async def push(
    repository: Repository, proposal: Proposal, began_on_base: bool
) -> Pushed | Rename | Remake | BackToWorker:
    """Raises `Undeliverable` for a refusal that nothing here can lift, and any other error for one that may pass."""
    is_new_on_base = began_on_base and not proposal.expected
    try:
        if not await repository.mirror.has(proposal.commit):  # Another replica has made the commit.
            for ref in proposal.proof.builds_on:
                await repository.fetch(ref)
            if not await repository.mirror.has(proposal.proof.on):
                return Remake()
            await repository.mirror.unpack(proposal.bundle or b"")
        base = await repository.fetch(proposal.base) if is_new_on_base else proposal.proof.on
    except NoSuchBranch:
        return Remake()
    # A commit may have been pushed off the base during the review or the wait for approval, and must not come back.
    if not await repository.mirror.is_ancestor(proposal.proof.on, base) and not await repository.branches(
        proposal.branch
    ):
        return Remake()
    try:
        await repository.push(proposal.commit, proposal.branch, proposal.expected)
    except PushRefused as refused:
        return _way_around(refused, proposal, base_has_moved=base != proposal.proof.on)
    return Pushed()


def _way_around(refused: PushRefused, proposal: Proposal, base_has_moved: bool) -> Rename | Remake | BackToWorker:
    changes_a_workflow = any(path.startswith(".github/workflows/") for path in proposal.proof.files)
    match refused.refusal:
        case Refusal.BEHIND:
            return BackToWorker(
                "someone has pushed to the branch meanwhile. Propose again: that builds on their commits."
            )
        case Refusal.NAME_TAKEN if not proposal.expected and other_name(proposal.branch) != proposal.branch:
            return Rename(other_name(proposal.branch))
        case Refusal.WORKFLOW if base_has_moved and not changes_a_workflow:
            return Remake()
        case Refusal.WORKFLOW if proposal.expected and not changes_a_workflow:
            advice = f"Run `git merge origin/{proposal.base}`, and propose again."
            return BackToWorker(f"the forge refuses a branch whose workflows are older than its base's. {advice}")
    raise Undeliverable(str(refused)) from None
