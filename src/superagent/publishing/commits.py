"""Words and makes the commits of a round: one for the Worker's change, and one by itself for a merge of the base."""

from collections.abc import Sequence
from email.utils import parseaddr
from functools import partial

from superagent.connectors.forges import markup
from superagent.connectors.forges.base import Identity
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries
from superagent.execution.carrying import Step, Work
from superagent.execution.checkouts import with_retries
from superagent.execution.git import AUTHOR, GitFailed
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.store.documents import Branches, Pins
from superagent.store.tables import Proposal
from superagent.util.errors import Refused
from superagent.util.text import clip, one_line, some

MAX_MESSAGE_CHARS = 5000


async def message_for(
    workspace: Workspace, arguments: Propose, workers_own: str, work: Work, earlier: Proposal | None
) -> str:
    """Returns the message of the round's commit. Without `message` it finds the best words that are at hand."""
    if message := workspace.checkout.round.message or arguments.message.strip():
        return message
    if not earlier:  # Without a forge there is no other place for the body.
        return arguments.title if workspace.repository.room else f"{arguments.title}\n\n{arguments.body}"
    if workers_own:
        return clip(workers_own, MAX_MESSAGE_CHARS)
    if arguments.title != earlier.title:
        return arguments.title
    changes = await workspace.repository.mirror.changes(work.before, work.after)
    return one_line(f"Update {some([change.path for change in changes])}", 72)


async def make(
    workspace: Workspace, found: Branches, head: str, steps: Sequence[Step], message: str, remark: str
) -> str:
    """Makes the commits on top of `head`, and returns the last. A `remark` that is not `message` is about the merge."""
    execution = workspace.execution
    repo = workspace.repo
    mirror = workspace.repository.mirror
    await workspace.read(privacy.check, f"{message}\n{remark}")
    author = await identity(workspace)
    trailers = await _trailers(workspace, author)
    has_own_commit = any(not step.merges for step in steps)
    about_merge = "" if has_own_commit and remark.strip() == message else remark
    for step in steps:
        text = f"{_merge_subject(found)}\n\n{about_merge}" if step.merges else message
        whole = f"{markup.defused(text.strip())}\n\n{trailers}".strip() + "\n"
        try:
            head = await mirror.commit(
                step.tree, _parents(head, step), whole, execution.job.created, author, repo.signing_key
            )
        except GitFailed as error:
            raise Refused(
                f'the commit could not be made: {error} Report "failed", so that its signing_key is checked.'
            ) from None
    pinned = (await execution.pin(Pins(commit=head))).commit
    assert pinned
    if pinned != head and not await mirror.has(pinned):  # It began on another replica, and no two signatures match.
        raise Refused("it was interrupted by a restart. Propose again.")
    return pinned


async def draft(workspace: Workspace, found: Branches, head: str, steps: Sequence[Step], message: str) -> str:
    """Makes the same commits for the Workspace alone, where they stand until a conflict is resolved."""
    for step in steps:
        text = _merge_subject(found) if step.merges else message
        head = await workspace.repository.mirror.commit(
            step.tree, _parents(head, step), text, workspace.execution.job.created
        )
    return head


async def identity(workspace: Workspace) -> Identity:
    """Returns the author of the agent's commits."""
    if workspace.repo.author:
        return Identity(*parseaddr(workspace.repo.author))
    return await with_retries(workspace, partial(workspace.repository.forge.identity, None)) or AUTHOR


async def _trailers(workspace: Workspace, author: Identity) -> str:
    trailers = []
    # A public repository is not told who has asked for a change in a chat or by mail.
    is_public = await workspace.read(queries.works_in_public)
    may_be_named = not is_public or workspace.task.room == workspace.repository.room
    asked_by = None if workspace.task.quiet else workspace.task.requester
    accounts = workspace.accounts_of(asked_by) if asked_by and may_be_named else []
    for account in accounts[:1]:
        if requester := await with_retries(workspace, partial(workspace.repository.forge.identity, account)):
            trailers.append(f"Co-authored-by: {one_line(requester.name)} <{requester.email}>")
    if workspace.repo.sign_off:
        trailers.append(f"Signed-off-by: {author.name} <{author.email}>")
    return "\n".join(trailers)


def _parents(head: str, step: Step) -> list[str]:
    return [head, step.merges] if step.merges else [head]


def _merge_subject(found: Branches) -> str:
    return f"Merge branch '{found.base.name}'" + (f" into {found.own.name}" if found.own else "")
