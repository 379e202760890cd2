"""The Job behind `/prove`: puts someone's pull request to the Proof."""

from functools import partial

from superagent.execution.checkouts import with_retries
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.proof import patch as patches
from superagent.proof import wording
from superagent.proof.checkout import ProofCheckout
from superagent.proof.prover import claim_of, prove
from superagent.store.documents import Pins
from superagent.util.errors import Refused


async def prove_pull_request(workspace: Workspace) -> Conclusion:
    """Ends with the verdict in Markdown as its output."""
    repository = workspace.repository
    mirror = repository.mirror
    pull = await with_retries(workspace, partial(repository.forge.pull_request, workspace.task.pull_request))
    if not pull or not pull.open:
        raise Refused("`/prove` works on an open pull request.")
    tips = (await repository.fetch(pull.base), await repository.fetch(pull.ref))
    base, head = (await workspace.execution.pin(Pins(compared=tips))).compared or tips
    before = await mirror.fork_point(base, head)
    if before in ("", head):
        raise Refused(f"it has no commit on top of {pull.base}.")
    await workspace.read_repo_file(base)
    patch = await patches.read(mirror, workspace.repo, before, head, await mirror.changes(before, head))
    # `setup` has the network and secrets, so it runs on a commit of the base and never on one of the pull request.
    checkout = ProofCheckout(workspace, before, before, head)
    verdict = await prove(checkout, patch, await claim_of(workspace, patch))
    return workspace.execution.done(wording.in_markdown(verdict, before, head))
