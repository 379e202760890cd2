"""`/rebase`: finds what one of the agent's own branches holds, to rebuild it as one commit on the current base."""

import re
from dataclasses import dataclass

from superagent.domain import proposals
from superagent.domain.tasks import queries
from superagent.execution.carrying import Files, Tip, Work
from superagent.execution.git import Mirror
from superagent.execution.merging import carry
from superagent.execution.repositories import is_own_branch
from superagent.execution.workspace import Workspace
from superagent.store.documents import Branches
from superagent.store.kinds import ProposalState
from superagent.store.tables import Proposal, Task
from superagent.util.errors import Refused
from superagent.util.text import encodable, one_line

_MOST_COMMITS = 300
_TRAILER = re.compile(r"^(?:Co-authored|Signed-off)-by: .*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Rebase:
    work: Work
    message: str


@dataclass(frozen=True)
class _Commit:
    id: str
    parents: list[str]
    stamp: str
    """Who has committed it and when. All commits of one Proposal have the same."""
    committer: str
    message: str


async def begin(workspace: Workspace, found: Branches) -> Rebase:
    """Returns the branch's whole change. Refuses unless the branch is the agent's own, with nobody else's commit."""
    mirror = workspace.repository.mirror
    if not found.own or not is_own_branch(found.own.name):
        raise Refused("only a branch that the agent has made can be rebuilt.")
    states = (*proposals.PUBLISHED, ProposalState.SUPERSEDED)
    name = found.own.name
    published = await workspace.read(lambda tx, task: tx.find(Proposal, repo=task.repo, branch=name, state=states))
    line = await _first_parents(mirror, found.head)
    own = _own_commits(line, {proposal.commit for proposal in published})
    below = line[len(own)]
    if not own or not await _began_on_a_base(workspace, found, published, own[-1]):
        raise Refused(f"{one_line(below.committer, 60)} has committed to this branch, so it is not rewritten.")
    if len(own) == 1 and own[0].parents == [found.base.commit]:
        raise Refused(f"the branch is one commit on the newest {found.base.name} already.")
    before = await _without_own_work(mirror, below.id, own)
    return Rebase(Work(before=before, after=found.head, head=found.head), _message(published[-1].title, own))


async def resumed(workspace: Workspace, found: Branches, files: Files) -> Rebase | None:
    """Returns the rebase whose conflicts the Worker has resolved, unless it has left that or someone has pushed."""
    onto = workspace.checkout.round.rebase_onto
    if Tip(onto, merged=True) not in files.base_tips or files.start != found.head:
        return None
    newest = files.base_tips[-1] if files.base_tips[-1].merged else Tip(onto, merged=True)
    return Rebase(
        Work(before=newest.commit, after=files.tree, head=newest.commit), (await begin(workspace, found)).message
    )


async def _began_on_a_base(workspace: Workspace, found: Branches, published: list[Proposal], oldest: _Commit) -> bool:
    """Whether the commit under ours is a base's, even if that base has lost it since, or is no longer the base."""
    below = oldest.parents[0]
    if await workspace.repository.mirror.is_ancestor(below, found.base.commit):
        return True
    first = next((proposal for proposal in published if proposal.commit == oldest.id), None)
    if not first or first.proof.on != below or first.expected == below:
        return False
    task = await workspace.execution.store.read(lambda tx: tx.get(Task, first.task_id))
    pull = queries.checkout_of(task).pull
    return not pull or bool(pull.branch)  # A branch that began on a fork's pull request holds that author's commits.


async def _first_parents(mirror: Mirror, head: str) -> list[_Commit]:
    form = "--format=%H%x01%P%x01%ce %ct%x01%cn%x01%B"
    listed = await mirror.run("log", "-z", "--first-parent", f"-n{_MOST_COMMITS}", form, head, "--")
    entries = (entry.split("\x01", 4) for entry in encodable(listed).split("\0")[:-1])
    return [_Commit(id, parents.split(), *rest) for id, parents, *rest in entries]


def _own_commits(line: list[_Commit], published: set[str]) -> list[_Commit]:
    """Returns the commits at the top of a line that Proposals have made, newest first."""
    own: list[_Commit] = []
    for commit in line[:-1]:
        if commit.id not in published and not (own and own[-1].stamp == commit.stamp):
            break
        own.append(commit)
    return own


async def _without_own_work(mirror: Mirror, began_on: str, own: list[_Commit]) -> str:
    """Returns the tree of all that the branch has from bases, of which a retargeted one may have had several."""
    held = began_on
    for merged in (parent for commit in reversed(own) for parent in commit.parents[1:]):
        fork = await mirror.fork_point(held, merged) or held
        tree = (await carry(mirror, fork, held, merged, keep_onto=True)).tree
        held = await mirror.commit(tree, [held, merged], "Bases", 0)
    return held


def _message(title: str, own: list[_Commit]) -> str:
    messages = [_TRAILER.sub("", commit.message).strip() for commit in reversed(own) if len(commit.parents) == 1]
    if len(messages) == 1:
        return messages[0]
    return "\n\n".join(
        [title, *(message.removeprefix(f"{title}\n").strip() for message in messages if message != title)]
    )
