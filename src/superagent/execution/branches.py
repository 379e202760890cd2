"""Finds a Task's base and own branch as they are now, and tells the Worker how they have moved."""

from contextlib import suppress
from dataclasses import replace

from superagent.domain import inbox
from superagent.domain.tasks import queries, record
from superagent.execution.git import Mirror
from superagent.execution.repositories import NoSuchBranch, Repository
from superagent.execution.site import WORK
from superagent.execution.workspace import Workspace
from superagent.store.documents import Branch, Branches, CheckedOutPull, Checkout, Pins
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.text import encodable, fenced, one_line

_FORKS_HEAD = "pull-request"
_COMMITS_NAMED = 5


async def look(workspace: Workspace, base: str, pull: CheckedOutPull | None, stray: str = "") -> Branches:
    """Fetches the Task's branches and sends them to its Machine. `base` is the name that the base last had.

    A `stray` branch is one that the Task has pushed, though the records do not say so.
    """
    execution = workspace.execution
    repository = workspace.repository
    published = await workspace.read(queries.continued)
    name = ref = published.branch if published else stray
    if pull and not name:
        name = pull.branch or _FORKS_HEAD
        ref = pull.branch if pull.writable else pull.ref
    trusted = base
    # People retarget, rename and delete branches during a review, so the forge is asked each time.
    thread = published.thread if published else pull and pull.thread
    if thread and (current := await repository.forge.pull_request(thread)):
        base = current.base
        trusted = trusted if pull and base == pull.branch else base
        if name == ref and current.branch and not current.branch.startswith("refs/"):
            name = ref = current.branch

    trusted_tip = await _fetch(repository, trusted, trusted)
    if not trusted_tip:  # It was renamed, or merged and deleted. Work cannot begin on a branch that is missing, though.
        usual = await repository.base_branch() if workspace.task.checkout or published else trusted
        trusted_tip = Branch(usual, usual, await repository.fetch(usual))
    found = Branches(
        trusted=trusted_tip,
        base=(base != trusted and await _fetch(repository, base, base)) or trusted_tip,
        own=await _fetch(repository, name, ref) if name else None,
        sources=await _sources_of_a_backport(workspace),
    )
    branches = (await execution.pin(Pins(branches=found))).branches
    assert branches
    await workspace.send("branches", branches.tips.values(), reviewed=branches.trusted.commit)
    return branches


async def show(workspace: Workspace, branches: Branches) -> None:
    """Points `origin/*` at the branches, and tells the Worker how they have moved."""
    earlier = workspace.checkout.branches
    if branches == earlier:
        return
    await workspace.run_script("track", workspace.area(WORK), "track", TIPS=tip_lines(branches))
    news = await _news(workspace.repository.mirror, earlier, branches) if earlier else ""

    def updated(checkout: Checkout) -> Checkout:
        return replace(checkout, branches=branches, base=branches.trusted.name, base_commit=branches.trusted.commit)

    def write(tx: Tx) -> None:
        task = tx.get(Task, workspace.task.id)
        if task.checkout and task.checkout.branches == earlier and queries.is_live(task):
            record.set_checkout(tx, task, updated(task.checkout))
            if news:
                inbox.post(tx, task.session_id, news, linger=None)

    await workspace.execution.store.write(write)
    workspace.checkout = updated(workspace.checkout)


def tip_lines(branches: Branches) -> str:
    """Returns what `track.sh` takes."""
    lines = {name: f"{commit} other {name}" for name, commit in branches.tips.items()}
    for role, branch in (("base", branches.base), ("branch", branches.own)):
        if branch:
            lines[branch.name] = f"{branch.commit} {role} {branch.name}"
    return "\n".join(lines.values())


def earlier_proposal(tx: Reader, task: Task) -> Proposal | None:
    """Returns what the Task that this one follows has published."""
    earlier = tx.first(Task, id=task.follows_id) if task.follows_id else None
    return queries.published(tx, earlier) if earlier else None


async def _fetch(repository: Repository, name: str, ref: str) -> Branch | None:
    with suppress(NoSuchBranch):
        return Branch(name, ref, await repository.fetch(ref))
    return None


async def _sources_of_a_backport(workspace: Workspace) -> tuple[Branch, ...]:
    task = workspace.task
    repository = workspace.repository
    if not task.base:
        return ()
    usual = await repository.base_branch()
    refs = {usual: usual}
    if proposal := await workspace.execution.store.read(earlier_proposal, task):
        refs[proposal.branch] = proposal.branch
    if task.pull_request and (pull := await repository.forge.pull_request(task.pull_request)):
        refs[pull.branch or _FORKS_HEAD] = pull.ref
    return tuple(filter(None, [await _fetch(repository, name, ref) for name, ref in refs.items()]))


async def _news(mirror: Mirror, old: Branches, new: Branches) -> str:
    lines = []
    if new.base.name != old.base.name:
        lines.append(f"The base is now origin/{new.base.name}, and no longer origin/{old.base.name}.")
    else:
        lines += await _movement(mirror, "The base", old.base, new.base)
    if old.own and not new.own:
        lines.append(f"Your branch {old.own.name} has been deleted.")
    elif old.own and new.own:
        lines += [f"Your branch is now called {new.own.name}."] if new.own.name != old.own.name else []
        lines += await _movement(mirror, "Your branch", old.own, new.own)
    advice = "You need not merge, reset or rebase: `propose` carries only your own change onto them as they are."
    return "\n".join([*lines, advice]) if lines else ""


async def _movement(mirror: Mirror, what: str, old: Branch, new: Branch) -> list[str]:
    if old.commit == new.commit:
        return []
    if not await mirror.has(old.commit):  # This replica has fetched all that the branch holds.
        return [f"{what}, origin/{new.name}, was force-pushed."]
    added = await _commits(mirror, old.commit, new.commit)
    dropped = await _commits(mirror, new.commit, old.commit)
    return [
        f"{what}, origin/{new.name}, {'was force-pushed' if dropped else 'has moved'}.",
        *([f"New on it:\n{added}"] if added else []),
        *([f"No longer on it, and not to be brought back:\n{dropped}"] if dropped else []),
    ]


async def _commits(mirror: Mirror, without: str, tip: str) -> str:
    """Lists the newest commits that only `tip` has, each with who has made it."""
    form = "--format=%h%x00%an%x00%cn%x00%s"
    listed = await mirror.run("log", f"-n{_COMMITS_NAMED + 1}", form, f"{without}..{tip}", "--")
    lines = []
    for line in encodable(listed).split("\n")[:-1]:
        commit, author, committer, subject = line.split("\0", 3)
        who = author if committer == author else f"{author}, committed by {committer}"
        lines.append(f"{commit} {one_line(subject, 80)} (by {one_line(who, 80)})")
    if len(lines) > _COMMITS_NAMED:
        lines[-1] = "and more"
    return fenced("\n".join(lines)) if lines else ""
