"""The Jobs that make, refresh and free a Workspace."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from io import BytesIO
from typing import TypeVar

from superagent.connectors.records import MAX_ATTACHMENTS, Incoming
from superagent.connectors.sources.base import RetryLater, Unavailable, Undeliverable
from superagent.domain import audience, ids, jobs, proposals
from superagent.domain.job_arguments import (
    CloseSandbox,
    KeepChange,
    PrepareWorkspace,
    ReleaseWorkspace,
    SyncWorkspace,
)
from superagent.domain.tasks import attachments, record
from superagent.domain.tasks.queries import machine_owner, published
from superagent.execution import branches, building, change, instructions, keeping, mirrors, rights
from superagent.execution.dispatch import Conclusion
from superagent.execution.procedure import Interrupted
from superagent.execution.repositories import NoSuchBranch, is_own_branch
from superagent.execution.site import WORK
from superagent.execution.workspace import Workspace
from superagent.store.documents import CheckedOutPull, Checkout, Opening, Pins
from superagent.store.tables import Attachment
from superagent.store.transaction import Tx
from superagent.util.concurrency import backoff
from superagent.util.credentials import describe
from superagent.util.errors import Problem
from superagent.util.text import clip

T = TypeVar("T")

_OPENING_CHARS = 30_000
_FORGE_ATTEMPTS = 6


async def prepare(workspace: Workspace, _: PrepareWorkspace) -> Conclusion:
    execution = workspace.execution
    task = workspace.task
    if task.repo:
        checkout = await with_retries(workspace, lambda: _check_out(workspace))
    else:
        await workspace.run_script("folders", workspace.area(WORK), "folders")
        checkout = Checkout()
    await _attach(workspace)

    def conclude(tx: Tx) -> None:
        record.set_checkout(tx, task, checkout)
        jobs.finish(tx, execution.job.id, "Ready.")

    return conclude


async def sync(workspace: Workspace, arguments: SyncWorkspace) -> Conclusion:
    """Moves the Workspace to what it has published. Before news it also brings attachments, and updates `origin/*`."""
    if arguments.event:
        await _attach(workspace)
    if workspace.task.repo:
        async with change.lock(workspace):
            await keeping.settle(workspace)
            if arguments.event:
                found = await branches.look(workspace, workspace.checkout.base, workspace.checkout.pull)
                await branches.show(workspace, found)
    return workspace.execution.done("Fetched.")


async def keep_change(workspace: Workspace, _: KeepChange) -> Conclusion:
    await keeping.keep(workspace)
    return workspace.execution.done("Kept.")


async def close_sandbox(workspace: Workspace, _: CloseSandbox) -> Conclusion:
    await keeping.keep(workspace)
    await workspace.execution.machine.close(workspace.task.workspace)
    return workspace.execution.done("Closed.")


async def release(workspace: Workspace, arguments: ReleaseWorkspace) -> Conclusion:
    if arguments.workspace == workspace.task.workspace:
        await keeping.keep(workspace)
    await workspace.execution.machine.remove(arguments.workspace)
    await mirrors.tidy_on_machine(workspace)
    return workspace.execution.done("Freed.")


async def with_retries(workspace: Workspace, work: Callable[[], Awaitable[T]]) -> T:
    """Retries `work` through a forge's rate limit or a short outage, which are no reason to fail a Task."""
    attempts = 0
    while True:
        try:
            return await work()
        except (RetryLater, Unavailable, Undeliverable) as error:
            attempts += 1
            if attempts == _FORGE_ATTEMPTS or isinstance(error, Undeliverable):
                raise (Problem if isinstance(error, Undeliverable) else Interrupted)(describe(error)) from None
            seconds = error.seconds if isinstance(error, RetryLater) else backoff(attempts)
        await workspace.execution.store.clock.sleep(seconds)


async def _check_out(workspace: Workspace) -> Checkout:
    execution = workspace.execution
    task = workspace.task
    repository = workspace.repository
    if repository.room:
        await execution.store.write(audience.note_visibility, repository.room, await repository.forge.is_public())
    pull = (await execution.pin(Pins(pull=await _pull_request(workspace)))).pull
    found = await branches.look(workspace, pull.base if pull else await _base_branch(workspace), pull)
    base = found.trusted.commit
    start = found.head
    warnings = await workspace.read_repo_file(base)
    await building.check_out(workspace, "work", WORK, base)

    traits = execution.machine.traits
    local = not pull and task.repo in traits.folders and await execution.store.read(machine_owner, task) is not None
    await workspace.run_script(
        "open",
        workspace.area(WORK),
        *("contents", "track", "open", "change", "give"),
        reads={"OWNER": f"@{task.repo}"} if local else None,
        TIPS=branches.tip_lines(found),
        COMMIT=start,
        SUBMODULES=workspace.submodule_lines(start),
    )
    own = await execution.store.read(published, task)
    workspace.checkout = Checkout(
        base=found.trusted.name,
        commit=start,
        mirror=repository.key,
        branches=found,
        published=own.commit if own else "",
        pull=pull,
        local=local,
        in_place=(task.repo or "") if local and traits.in_place else "",
        about=await _opening(workspace),
        instructions=await instructions.of_folder(repository.mirror, base, ""),
        base_commit=base,
        repo_file=workspace.repo_file,
        guided_folders=await instructions.folders_with_own(repository.mirror, base),
        conventions=await instructions.conventions(repository.mirror, base, on_a_forge=bool(repository.room)),
        turned_down=await execution.store.read(proposals.reasons_by_file, task),
        skills=await instructions.skills(repository.mirror, base),
        missing=(*workspace.contents[start].missing[:10], *warnings),
    )
    return await keeping.restore(workspace)


async def _attach(workspace: Workspace) -> None:
    execution = workspace.execution
    area = workspace.area(WORK)
    files = await execution.store.read(
        lambda tx: tx.find(Attachment, trigger_id=tuple(attachments.triggers_of(tx, workspace.task)))
    )
    for file in files:
        upload = ids.name(Attachment, file.id)
        await execution.put(area, upload, BytesIO(file.data))
        await workspace.run_script(upload, area, "attach", UPLOAD=upload, FILE=attachments.path_of(file))


async def attach_files(workspace: Workspace, item: Incoming) -> list[str]:
    """Puts the files of an issue or pull request into the Workspace, and returns their paths."""
    area = workspace.area(WORK)
    paths = []
    for number, file in enumerate(item.attachments[:MAX_ATTACHMENTS], 1):
        upload = f"item-{item.thread.lstrip('!')}-{number}"
        await workspace.execution.put(area, upload, BytesIO(file.data))
        paths.append(attachments.path_for(upload, file.name))
        await workspace.run_script(upload, area, "attach", UPLOAD=upload, FILE=paths[-1])
    return paths


async def _opening(workspace: Workspace) -> Opening | None:
    """Fetches the issue or pull request that the requester points at, which may be older than any stored Trigger."""
    task = workspace.task
    store = workspace.execution.store
    if task.quiet or not task.pull_request:
        return None
    opening = await workspace.repository.forge.opening(task.pull_request)
    if not opening:
        return None
    files = await attach_files(workspace, opening)
    on_the_team = opening.member or store.settings.person(opening.sender)
    author = opening.sender_name + ("" if on_the_team else " (not on the team)")
    return Opening(
        kind=opening.kind,
        url=opening.url,
        author=author,
        text=clip(opening.text, _OPENING_CHARS),
        comments=opening.quotes,
        files=tuple(files),
    )


async def _pull_request(workspace: Workspace) -> CheckedOutPull | None:
    """Returns the open pull request that the Task is about. A quiet Task never checks out one from a fork."""
    task = workspace.task
    repository = workspace.repository
    if task.base:
        return None
    pull = await repository.forge.pull_request(task.pull_request) if task.pull_request else None
    if not pull:
        return await _earlier_branch(workspace)
    if not pull.open or (task.quiet and not pull.branch):
        return None
    is_a_topic_branch = pull.branch not in ("", repository.settings.base, await repository.default_branch())
    writable = task.policy.may_write and is_a_topic_branch and await rights.all_may_write(workspace)
    return CheckedOutPull(**vars(pull), writable=writable)


async def _earlier_branch(workspace: Workspace) -> CheckedOutPull | None:
    """Returns the branch of the Task that this one follows, if that is ours and has not been merged or closed."""
    repository = workspace.repository
    proposal = await workspace.read(branches.earlier_proposal)
    if not proposal or not is_own_branch(proposal.branch):
        return None
    if proposal.thread:
        pull = await repository.forge.pull_request(proposal.thread)
        return CheckedOutPull(**vars(pull), writable=True) if pull and pull.open else None
    with suppress(NoSuchBranch):
        branch = proposal.branch
        tips = [await repository.fetch(name) for name in (proposal.branch, proposal.base)]
        if not await repository.mirror.is_merged(*tips):
            return CheckedOutPull(
                thread="", url=branch, ref=branch, branch=branch, base=proposal.base, open=True, writable=True
            )
    return None


async def _base_branch(workspace: Workspace) -> str:
    asked = workspace.task.base.removeprefix("origin/")
    # The base's `setup` has the network and secrets, so it must not be a Worker's code or a fork's.
    if is_own_branch(asked) or asked.startswith("refs/"):
        raise Problem(f"Work cannot start from {asked}. Name one of the team's own branches.")
    return asked or await workspace.repository.base_branch()
