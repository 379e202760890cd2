"""The Job behind `propose`: from the Workspace as it stands to one proven commit in the outbox."""

from functools import partial

from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.publishing import files, judging, publications
from superagent.publishing.candidate import build
from superagent.quiet import broken_base
from superagent.quiet.fixes import BaseIsBroken
from superagent.store.documents import Proof
from superagent.util.errors import Refused


async def propose(workspace: Workspace, arguments: Propose) -> Conclusion:
    execution = workspace.execution
    earlier = await workspace.read(queries.published)
    shown = await files.take_for_a_forge(workspace, arguments.files)
    candidate = await build(workspace, arguments)
    try:
        judged = await judging.judge(workspace, arguments, candidate, earlier)
    except BaseIsBroken as refusal:
        if workspace.task.policy.from_backlog:  # A verdict cannot wait for the base to move.
            raise Refused(f'{refusal} Report "confirmed".') from None
        return partial(broken_base.wait, job=execution.job, base=candidate.base, refusal=refusal)

    verdict = judged.verdict
    proof = Proof(
        **vars(verdict.reproduction),
        on=candidate.before,
        builds_on=candidate.builds_on,
        files=tuple(change.path for change in candidate.changes[:200]),
        check=verdict.check,
        changed=verdict.changed,
        questions=verdict.questions,
    )
    before = await files.of_proof(verdict.pictures, "before")
    after = await files.of_proof(verdict.pictures, "after")
    await workspace.read(privacy.check_files, before + after)
    bundle = await workspace.repository.mirror.pack(candidate.commit, candidate.parents)
    offer = publications.Offer(
        arguments, candidate, bundle, judged.diff, judged.fingerprint, proof, before, after, shown
    )
    return lambda tx: publications.offer(tx, execution.job, offer)
