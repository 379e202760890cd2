"""Works out which of the check runs and workflow runs that GitHub lists for a commit count, without I/O."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from superagent.connectors.forges.github.parser import check_run, workflow_run
from superagent.connectors.forges.parser import Check, CiResult, Json, time_of

_SKIPPED = "skipped"


def current_jobs(jobs: Sequence[Json], runs: Sequence[Json]) -> list[tuple[Json, Json]]:
    """Returns the newest run of each check, with its workflow's run, which is empty for a check from elsewhere."""
    by_suite = {run.get("check_suite_id"): run for run in runs}
    by_id = {run["id"]: run for run in runs}
    current = _current_runs(runs)
    newest = {}
    for job in sorted(jobs, key=_recency):
        suite = (job.get("check_suite") or {}).get("id")
        run = by_id.get(job.get("run_id")) or (by_suite.get(suite) if suite else None) or {}
        if not run or run in current:
            owner = run.get("workflow_id") or (job.get("app") or {}).get("slug")
            newest[owner, job["name"]] = (job, run)
    return list(newest.values())


def judge(jobs: Sequence[tuple[Json, Json]], runs: Sequence[Json], timed_out: Collection[int]) -> list[Check]:
    """Returns a Check for each job, and one for each workflow that holds back a success or fails without a job."""
    checks = [_of_job(job, run, job["id"] in timed_out) for job, run in jobs]
    for run in _current_runs(runs):
        has_jobs = any(its_run is run for _, its_run in jobs)
        is_replaced = any(other["workflow_id"] == run["workflow_id"] and other["id"] > run["id"] for other in runs)
        check = workflow_run(run)
        if run["conclusion"] == "startup_failure":
            checks.append(replace(check, verdict=CiResult.FAILED))
        elif run["status"] != "completed" or not (has_jobs or is_replaced or run["conclusion"] == "success"):
            checks.append(check)
    return checks


def ended_on_the_minute(job: Json) -> bool:
    """Guesses at a time-out where annotations cannot be read: limits are round, and stopping takes seconds."""
    started = time_of(job.get("started_at"))
    ended = time_of(job.get("completed_at"))
    minutes, seconds = divmod((ended - started).total_seconds() if started and ended else 0, 60)
    return minutes >= 5 and minutes % 5 == 0 and seconds <= 30


def _of_job(job: Json, run: Json, is_timed_out: bool) -> Check:
    check = replace(check_run(job), workflow=run.get("name") or "")
    if is_timed_out:
        check = replace(check, verdict=CiResult.FAILED, state="timed out", summary="It was stopped at its time limit.")
    if check.verdict is not CiResult.FAILED or not run:
        return check
    # GitHub shows that a job has `continue-on-error` only by the success of its workflow.
    if run["conclusion"] == "success":
        return replace(check, verdict=CiResult.EXEMPT, state=f"{check.state}, which is allowed")
    if run["status"] != "completed":
        return replace(check, verdict=CiResult.UNDECIDED, state=f"{check.state}, in a workflow that is still running")
    return check


def _current_runs(runs: Sequence[Json]) -> list[Json]:
    return list({(run["workflow_id"], run["event"]): run for run in sorted(runs, key=_recency)}.values())


def _recency(run: Json) -> tuple[bool, int]:
    """Puts the newest last. One that was skipped, as when a label set it off, replaces none that ran."""
    return run["conclusion"] != _SKIPPED, run["id"]
