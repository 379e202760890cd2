"""Publishes proven commits. A Proof's Job ends only when its commit has arrived, so the Worker learns the outcome."""

from dataclasses import dataclass, replace
from functools import partial

from superagent.config.models import RoleName
from superagent.connectors.forges.base import Publication, PullRequest
from superagent.connectors.records import Attachment, TriggerKind
from superagent.connectors.sources.base import RetryLater, Undeliverable
from superagent.domain import doubts, effects, inbox, jobs, proposals, task_files
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import approval, clearance, lifecycle, queries, reports
from superagent.execution.repositories import NoSuchBranch, Repositories
from superagent.messaging import uploads
from superagent.messaging.intake import forge_events
from superagent.messaging.outbox import Courier, Record
from superagent.publishing import describing, kept_tests, pushing, reviewers
from superagent.publishing.candidate import Candidate
from superagent.quiet import duplicates
from superagent.store.database import Store
from superagent.store.documents import Proof, Review
from superagent.store.kinds import JobResult, Occasion, ProposalState
from superagent.store.tables import Effect, Job, Proposal, Session, Subscription, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.credentials import describe
from superagent.util.errors import Refused
from superagent.util.text import one_line

_KEPT_CHARS = 40_000
_UNTOLD_SECONDS = 120


@dataclass(frozen=True)
class Offer:
    """A commit that has passed its Proof, with all that its Proposal records."""

    arguments: Propose
    candidate: Candidate
    bundle: bytes
    diff: str
    fingerprint: tuple[str, ...]
    proof: Proof
    pictures_before: tuple[Attachment, ...]
    pictures_after: tuple[Attachment, ...]
    files: tuple[Attachment, ...]


def offer(tx: Tx, job: Job, proven: Offer) -> None:
    """Stores the Proposal and gives it to the Reviewer."""
    task = tx.get(Task, job.task_id)
    try:
        # Another Task may have got there during the Proof.
        if task.policy.simple_only and not queries.published(tx, task):
            duplicates.check_records(tx, task, proven.fingerprint)
    except Refused as refusal:
        jobs.finish(tx, job.id, f"Proof failed: {refusal}", JobResult.FAILED)
        return
    if doubts.send_back_check(tx, job, proven.proof.check):
        return
    proposal_id = tx.insert(
        Proposal,
        task_id=task.id,
        job_id=job.id,
        repo=task.repo or "",
        title=proven.arguments.title,
        body=proven.arguments.body,
        commit=proven.candidate.commit,
        base=proven.candidate.base_branch,
        branch=proven.candidate.branch,
        expected=proven.candidate.expected,
        bundle=proven.bundle,
        diff=proven.diff,
        proof=proven.proof,
        attachments=_keep_files(tx, task, proven),
        fingerprint=proven.fingerprint,
        quiet=task.policy.simple_only,
        state=ProposalState.REVIEWING,
    )
    jobs.hand_over(tx, job)
    earlier = queries.published(tx, task)
    if earlier and proven.arguments.rebase_for:  # The review, and any approval, were of this very change.
        tx.update(Proposal, proposal_id, approved_by=earlier.approved_by)
        pass_review(tx, tx.get(Proposal, proposal_id), earlier.review)
    else:
        inbox.post(tx, tx.insert(Session, role=RoleName.REVIEWER, job_id=job.id, task_id=task.id), "Begin.")


def _keep_files(tx: Tx, task: Task, proven: Offer) -> tuple[int, ...]:
    """Returns the Proposal's files. A rebase, which no Worker proposes, keeps those that the Worker gave before."""
    kept = [
        *task_files.keep(tx, task.id, proven.pictures_before, "before"),
        *task_files.keep(tx, task.id, proven.pictures_after, "after"),
        *task_files.keep(tx, task.id, proven.files),
    ]
    earlier = queries.published(tx, task)
    if earlier and proven.arguments.rebase_for:
        kept += [file.id for file in task_files.by_the_worker(task_files.listed(tx, earlier.attachments))]
    return tuple(kept)


def pass_review(tx: Tx, proposal: Proposal, review: Review | None) -> None:
    """Lets a Proposal go on to approval or the outbox, as a draft if any doubt still stands."""
    tx.update(Proposal, proposal.id, review=review)
    tx.update(Proposal, proposal.id, draft=bool(doubts.standing(tx.get(Proposal, proposal.id))))
    task = tx.get(Task, proposal.task_id)
    kept_tests.keep_from(tx, task, proposal)
    approval.release(tx, task, proposal)


class Publications(Courier):
    patience_seconds = 86400

    def __init__(self, store: Store, repositories: Repositories) -> None:
        self._store = store
        self._repositories = repositories

    def is_wanted(self, tx: Reader, effect: Effect) -> bool:
        return clearance.obstacle(tx, _proposal_of(tx, effect)) is None

    def cancel(self, tx: Tx, effect: Effect) -> None:
        proposal = _proposal_of(tx, effect)
        obstacle = clearance.obstacle(tx, proposal)
        assert obstacle
        if proposal.state is ProposalState.HELD:  # Its approval was taken back.
            return
        is_unread = obstacle is clearance.Obstacle.UNREAD_MESSAGE
        if obstacle.awaits_approval or (is_unread and proposal.approved_by):
            approval.hold(tx, tx.get(Task, proposal.task_id), proposal, obstacle)
        elif is_unread:
            cause = "a message has arrived, so nothing was published. Read it, and propose again if it still holds."
            _withdraw(tx, proposal, cause)
        else:
            _withdraw(tx, proposal, f"nothing was published. {obstacle}")

    async def look_for(self, effect: Effect) -> Record | None:
        """A commit that has arrived gets its pull request, unless that would be a new one for an ended Task."""
        proposal = await self._store.read(_proposal_of, effect)
        if not await self._has_arrived(proposal):
            return None
        task = await self._store.read(lambda tx: tx.get(Task, proposal.task_id))
        earlier = await self._store.read(queries.published, task)
        if earlier or queries.is_live(task):
            return await self.deliver(effect)
        return partial(_record_stray_branch, proposal=proposal)

    async def _has_arrived(self, proposal: Proposal) -> bool:
        if not self._store.settings.repo(proposal.repo):
            return False
        repository = self._repositories[proposal.repo]
        try:
            tip = await repository.fetch(proposal.branch)
        except NoSuchBranch:
            return False
        mirror = repository.mirror
        return await mirror.has(proposal.commit) and await mirror.is_ancestor(proposal.commit, tip)

    async def deliver(self, effect: Effect) -> Record:
        try:
            return await self._publish(await self._store.read(_proposal_of, effect))
        except Undeliverable:
            raise
        except Exception as error:
            await self._store.write(_tell_of_a_long_wait, effect, error)
            raise

    async def _publish(self, proposal: Proposal) -> Record:
        repository = self._repositories[proposal.repo]
        task = await self._store.read(lambda tx: tx.get(Task, proposal.task_id))
        match await pushing.push(repository, proposal, began_on_base=not queries.checkout_of(task).pull):
            case pushing.Rename(branch):
                return await self._publish(await self._store.write(proposals.rename, proposal, branch))
            case pushing.Remake():
                return partial(_remake, proposal=proposal)
            case pushing.BackToWorker(cause):
                return partial(_withdraw, proposal=proposal, cause=cause)
        proposal, publication = await self._store.read(_publication, proposal.id)
        if not publication or not repository.room:
            return partial(_record, proposal=proposal, pull=None, room=repository.room)
        asked = await self._store.read(reviewers.requester, task) or await reviewers.code_owners(repository, proposal)
        publication = replace(publication, reviewers=tuple(dict.fromkeys((*publication.reviewers, *asked))))
        return partial(
            _record, proposal=proposal, pull=await repository.forge.publish(publication), room=repository.room
        )

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        proposal = _proposal_of(tx, effect)
        _withdraw(
            tx, proposal, f'the change was proven, but it cannot be published: {cause} Report "failed" and say why.'
        )


class Refreshes(Courier):
    patience_seconds = 86400

    def __init__(self, store: Store, repositories: Repositories) -> None:
        self._store = store
        self._repositories = repositories

    async def deliver(self, effect: Effect) -> Record:
        payload = effects.RefreshPullRequest.of(effect)
        if payload.uploads_files:
            await self._upload(payload.proposal)
        proposal, publication = await self._store.read(_publication, payload.proposal)
        if publication and proposal.state is ProposalState.OPEN:
            await self._repositories[proposal.repo].forge.publish(publication)
        return lambda tx: None

    async def _upload(self, proposal_id: int) -> None:
        proposal, publication = await self._store.read(_publication, proposal_id)
        if publication and proposal.state is ProposalState.OPEN:
            repository = self._repositories[proposal.repo]
            room = repository.room or ""
            await uploads.upload(self._store, repository.forge, room, proposal.thread, proposal.attachments)


def _proposal_of(tx: Reader, effect: Effect) -> Proposal:
    return tx.get(Proposal, effects.Publish.of(effect).proposal)


def _publication(tx: Reader, proposal_id: int) -> tuple[Proposal, Publication | None]:
    """Returns the Proposal and its pull request's text. Someone else's pull request keeps its text, and gets None."""
    proposal = tx.get(Proposal, proposal_id)
    task = tx.get(Task, proposal.task_id)
    repo = tx.settings.repo(proposal.repo)
    if not repo or ((pull := queries.checkout_of(task).pull) and proposal.branch == pull.branch):
        return proposal, None
    room = tx.settings.forge_room(repo) or ""
    threads = tx.find(Subscription, task_id=task.id, room=room)
    files = describing.files_in_markdown(tx, proposal, room)
    issues = [subscription.thread for subscription in threads if _is_issue(tx, task, subscription)]
    companions = [companion.url for companion in _companions(tx, task)]
    return proposal, Publication(
        branch=proposal.branch,
        base=proposal.base,
        title=proposal.title,
        body=describing.pull_request_body(proposal, issues, companions, files),
        draft=proposal.draft,
        labels=repo.labels,
        reviewers=repo.reviewers,
    )


def _companions(tx: Reader, task: Task) -> list[Proposal]:
    """Returns the pull requests of the same request in other repositories. A public one names no private one."""
    others = queries.siblings(tx, task)
    if queries.works_in_public(tx, task):
        others = [sibling for sibling in others if queries.works_in_public(tx, sibling)]
    return [proposal for proposal in queries.published_by_task(tx, others).values() if proposal.url]


def _is_issue(tx: Reader, task: Task, followed: Subscription) -> bool:
    if followed.thread == task.pull_request and (about := queries.checkout_of(task).about):
        return about.kind is TriggerKind.ISSUE
    return tx.first(Trigger, room=followed.room, thread=followed.thread, kind=TriggerKind.ISSUE) is not None


def _record(tx: Tx, proposal: Proposal, pull: PullRequest | None, room: str | None) -> None:
    task = tx.get(Task, proposal.task_id)
    place = pull or (queries.checkout_of(task).pull if room else None)
    for other in queries.published_by_task(tx, queries.siblings(tx, task)).values() if pull else ():
        proposals.refresh(tx, other, f"with {proposal.id}")
    proposals.record_publication(tx, proposal, place.url if place else "", place.thread if place else "")
    jobs.finish(tx, proposal.job_id, describing.verdict(tx.get(Proposal, proposal.id)))
    if room and place and queries.is_live(task):
        lifecycle.subscribe(tx, task, room, place.thread)
    if pull and proposal.attachments and queries.is_live(task):
        proposals.upload_files(tx, proposal)
    if room and pull:
        forge_events.catch_up(tx, room, pull.thread)


def _record_stray_branch(tx: Tx, proposal: Proposal) -> None:
    """Records a push that seemed to fail, and had in fact arrived before its Task ended."""
    task = tx.get(Task, proposal.task_id)
    proposals.record_publication(tx, proposal, url="", thread="")
    if not task.quiet:
        text = f"The push of {proposal.branch} had already arrived when {reports.called(task)} ended."
        reports.notify(tx, task, Occasion.PUSH_ARRIVED, text)


def _tell_of_a_long_wait(tx: Tx, effect: Effect, error: Exception) -> None:
    next_attempt = tx.now + (error.seconds if isinstance(error, RetryLater) else 0)
    proposal = _proposal_of(tx, effect)
    task = tx.get(Task, proposal.task_id)
    if next_attempt - effect.created >= _UNTOLD_SECONDS and queries.is_live(task) and not task.quiet:
        text = (
            f"The change for {reports.called(task)} is proven, but I cannot publish {proposal.branch} yet, and will "
            f"keep trying. The remote says: {one_line(describe(error), 200)}"
        )
        reports.notify(tx, task, Occasion.PUSH_DELAYED, text, subject=proposal.commit)


def _remake(tx: Tx, proposal: Proposal) -> None:
    if tx.get(Proposal, proposal.id).state is ProposalState.PENDING:
        proposals.move(tx, proposal, ProposalState.WITHDRAWN)
        jobs.repeat(tx, tx.get(Job, proposal.job_id))


def _withdraw(tx: Tx, proposal: Proposal, cause: str) -> None:
    if tx.get(Proposal, proposal.id).state is ProposalState.PENDING:
        proposals.move(tx, proposal, ProposalState.WITHDRAWN)
    jobs.finish(tx, proposal.job_id, f"Proof failed: {cause}", JobResult.FAILED)
