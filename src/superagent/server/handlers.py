"""Every hand-off in one place: each kind of wake, Job and Effect, with the code that handles it."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TypeVar

from superagent.agents.router import splitting
from superagent.agents.watchdog import rounds
from superagent.agents.worker import forge_jobs, old_reports, reporting
from superagent.agents.worker.mcp_tools import McpServers
from superagent.backlog import passes, proving, verdicts
from superagent.connectors.sources.registry import Sources
from superagent.domain import effects, kept_changes
from superagent.domain import job_arguments as job
from superagent.domain.tasks import lifecycle, placement
from superagent.execution import checkouts, shell_and_files
from superagent.execution.dispatch import Conclusion, Execution, Runner
from superagent.execution.repositories import Repositories
from superagent.execution.workspace import Workspace
from superagent.loop.turn import Loop
from superagent.messaging import findings, reminders, status_lines
from superagent.messaging.intake import rebase, roll_call, unanswered
from superagent.messaging.outbox import Courier, Edits, Files, Messages, Outbox, Reactions
from superagent.publishing import bisecting, kept_tests, merged_branches, others, proposing
from superagent.publishing.publications import Publications, Refreshes
from superagent.quiet import broken_base
from superagent.server import housekeeping
from superagent.store.database import Store
from superagent.store.engine import Engine, Handler
from superagent.store.kinds import EffectKind, JobKind, WakeKind
from superagent.store.transaction import Tx

A = TypeVar("A", bound=job.JobArguments)


def for_wakes(
    engine: Engine, store: Store, loop: Loop, mcp: McpServers, sources: Sources, repositories: Repositories
) -> Mapping[WakeKind, Handler]:
    """Each handler gets the key that was given to `Tx.wake`."""

    def transaction(work: Callable[[Tx, str], None]) -> Handler:
        return lambda key: store.write(work, key)

    return {
        WakeKind.TURN: loop.turn,
        WakeKind.OUTBOX: Outbox(store, for_effects(store, sources, repositories)).drain,
        WakeKind.MCP_CALL: mcp.run_job,
        WakeKind.TASK_DEADLINE: transaction(lifecycle.meet_deadline),
        WakeKind.MACHINE_REVIEW: transaction(placement.review),
        WakeKind.ANSWER_OVERDUE: transaction(unanswered.run_out_of_patience),
        WakeKind.REMINDER: transaction(reminders.fire),
        WakeKind.KEEP_CHANGE: transaction(kept_changes.renew),
        WakeKind.REBASE_ENDED: transaction(rebase.conclude),
        WakeKind.STATUS_LINE: transaction(status_lines.update),
        WakeKind.BASE_WATCH: partial(broken_base.watch, store, repositories),
        WakeKind.BRANCH_WATCH: partial(merged_branches.watch, store, repositories),
        WakeKind.FINDING_DUE: transaction(findings.look_again),
        WakeKind.KEPT_TESTS: partial(kept_tests.look_for_work, store, repositories),
        WakeKind.BACKLOG: partial(passes.advance, store, repositories),
        WakeKind.DIGEST: transaction(findings.send_digest),
        WakeKind.ROUTER_JOIN: transaction(splitting.join_if_calm),
        WakeKind.ROLL_CALL: partial(roll_call.take, store, sources),
        WakeKind.WATCHDOG_ROUND: transaction(rounds.make_round),
        WakeKind.HOUSEKEEPING: partial(housekeeping.keep_house, store, engine),
    }


def for_jobs(repositories: Repositories) -> Mapping[JobKind, Runner]:
    """Two kinds need no Machine: `WakeKind.MCP_CALL` runs a `CallMcpTool`, and a Worker's Session does a `Subtask`."""

    def runs(arguments: type[A], procedure: Callable[[Workspace, A], Awaitable[Conclusion]]) -> tuple[JobKind, Runner]:
        async def run(execution: Execution) -> Conclusion:
            return await procedure(Workspace(execution, repositories), arguments.of(execution.job))

        return arguments.kind, run

    return dict(
        [
            runs(job.RunCommand, shell_and_files.command),
            runs(job.RunSetup, shell_and_files.set_up),
            runs(job.ReadFile, shell_and_files.read),
            runs(job.ReadOutput, shell_and_files.read_output),
            runs(job.WriteFile, shell_and_files.write),
            runs(job.EditFile, shell_and_files.edit),
            runs(job.PrepareWorkspace, checkouts.prepare),
            runs(job.SyncWorkspace, checkouts.sync),
            runs(job.KeepChange, checkouts.keep_change),
            runs(job.CloseSandbox, checkouts.close_sandbox),
            runs(job.ReleaseWorkspace, checkouts.release),
            runs(job.ListPullRequests, forge_jobs.list_pull_requests),
            runs(job.ReadForge, forge_jobs.read),
            runs(job.WriteForge, forge_jobs.write),
            runs(job.ReviewPull, forge_jobs.review),
            runs(job.Retest, kept_tests.retest),
            runs(job.Bisect, bisecting.bisect),
            runs(job.Propose, _prove),
            runs(job.ReportWithFiles, _report_with_files),
            runs(job.MeasureDiff, rounds.measure),
        ]
    )


async def _report_with_files(workspace: Workspace, arguments: job.ReportWithFiles) -> Conclusion:
    if arguments.verdict:
        return await old_reports.report_with_files(workspace, arguments, arguments.verdict)
    return await reporting.report_with_files(workspace, arguments)


async def _prove(workspace: Workspace, arguments: job.Propose) -> Conclusion:
    if arguments.of_pull_request:
        return await others.prove_pull_request(workspace)
    prove = kept_tests.confirm if arguments.only_confirm else proposing.propose
    return await proving.prove_or_look_back(workspace, arguments, prove)


def for_effects(store: Store, sources: Sources, repositories: Repositories) -> Mapping[EffectKind, Courier]:
    return {
        effects.SendMessage.kind: Messages(store, sources),
        effects.SendFile.kind: Files(store, sources),
        effects.EditMessage.kind: Edits(sources),
        effects.AddReaction.kind: Reactions(sources),
        effects.Publish.kind: Publications(store, repositories),
        effects.RefreshPullRequest.kind: Refreshes(store, repositories),
        effects.PostVerdict.kind: verdicts.Comments(store, repositories),
        **{
            act.kind: forge_jobs.ForgeActs(repositories, act)
            for act in (effects.FileIssue, effects.RerunCi, effects.PostReview)
        },
    }
