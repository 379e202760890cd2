"""The subcommands that show how well it judges, before a team trusts it."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from superagent.cli import common
from superagent.cli.common import AsJson, BaseUrl, ConfigFile, ModelName
from superagent.machine.protocol import Denied
from superagent.util.errors import Problem
from superagent.util.text import one_line

if TYPE_CHECKING:
    from superagent.trials.evals.cases import Case
    from superagent.trials.evals.history import Case as PastFix

C = TypeVar("C", bound="Case")
commands = typer.Typer()
evals = typer.Typer(help="Measure its judgement, with your own model, prompts and cases.", no_args_is_help=True)
commands.add_typer(evals, name="eval")

Budget = Annotated[float, typer.Option(min=0, help="Stop after this many US dollars.")]
Output = Annotated[Path | None, typer.Option(help="Also write the results there, as JSON.")]
Only = Annotated[list[str] | None, typer.Option(help="Run only the case with this id. It may be repeated.")]


@commands.command()
def replay(
    file: Annotated[Path, typer.Argument(help="A Slack or Telegram export, JSON Lines, .eml, mbox or .ics.")],
    since: Annotated[str, typer.Option(help="From this date on.")] = "",
    until: Annotated[str, typer.Option(help="Before this date.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what was read. It needs no model.")] = False,
    batch: Annotated[int, typer.Option(min=1, help="How many messages the Router reads at once.")] = 20,
    budget: Budget = 2.0,
    as_json: AsJson = False,
    model: ModelName = "",
    base_url: BaseUrl = "",
    config: ConfigFile = None,
) -> None:
    """Show what the agent would have taken on in exported history."""
    from superagent.connectors.sources import exports

    start, end = (exports.parse_time(day) if day else None for day in (since, until))
    triggers = exports.read(file, since=start, until=end)
    if dry_run:
        for trigger in triggers:
            time = trigger.time and trigger.time.isoformat()
            sender = trigger.sender.partition(":")[2]
            row: dict[str, object] = {
                "sender": sender,
                "text": trigger.text,
                "thread": trigger.thread,
                "time": time,
                "key": trigger.key,
                "room": trigger.room,
            }
            row |= {"account": trigger.sender, "kind": trigger.kind, "dropped": trigger.drop or None}
            row |= {"quotes": [asdict(quote) for quote in trigger.quotes]}
            print(
                json.dumps(row)
                if as_json
                else common.printable(f"{time or '-'} {trigger.sender_name or sender}: {one_line(trigger.text, 200)}")
            )
        return
    settings = common.load_settings(config, common.model_table(model, base_url), or_this_checkout=True)
    from superagent.trials.replay import replay

    with _progress(len(triggers)) as advance:
        outcome = asyncio.run(replay(settings, triggers, batch, budget, advance))
    if as_json:
        common.print_json(asdict(outcome))
    else:
        rows = [(pick.time, pick.title, f"{pick.sender}: {one_line(pick.text, 200)}") for pick in outcome.picks]
        common.print_table(("when", "would take on", "from"), rows, "It would have taken on nothing.")
        bugs = [
            (
                finding.title,
                len(finding.mentions),
                finding.mentions[-1].time if finding.mentions else "",
                "yes" * finding.taken,
            )
            for finding in outcome.findings
        ]
        print()
        common.print_table(("bug", "mentions", "last", "someone took it"), bugs, "No bug was mentioned.")
        counts = ", ".join(f"{count} {decision.replace('_', ' ')}" for decision, count in outcome.decisions.items())
        print(
            f"\n{sum(outcome.decisions.values())} of {len(triggers)} Triggers judged{': ' if counts else ''}{counts}."
        )
        print(f"That cost ${outcome.cost_usd:.4f}: {outcome.calls} model calls, {outcome.tokens:,} tokens.")
    if outcome.stopped_by:
        raise Problem(outcome.stopped_by)


@evals.command()
def triage(
    file: Annotated[Path | None, typer.Argument(help="Labelled JSON Lines. [default: the shipped cases]")] = None,
    marks: Annotated[bool, typer.Option("--marks", help="Use the right and wrong marks from the panel.")] = False,
    only: Only = None,
    budget: Budget = 2.0,
    output: Output = None,
    as_json: AsJson = False,
    model: ModelName = "",
    base_url: BaseUrl = "",
    config: ConfigFile = None,
) -> None:
    """Does it act, notice, stay silent, stop, follow up and ask when it should?"""
    from superagent.cli.client import Client
    from superagent.trials.evals import cases, triage

    settings = common.load_settings(config, common.model_table(model, base_url))
    if marks and not (found := [cases.TriageCase.model_validate(case) for case in Client(config).list("marks")]):
        raise Problem("No Decision is marked yet. Mark some as right or wrong in the panel.")
    chosen = _chosen(found if marks else cases.read(file or cases.SHIPPED_TRIAGE, cases.TriageCase), only)
    own = [repo.model_dump(include={"name", "description"}) for repo in settings.repos] if file or marks else []
    with _progress(len(chosen)) as advance:
        result = asyncio.run(triage.evaluate(settings, chosen, own or [triage.SHIPPED_REPO], budget, advance))
    if not as_json:
        figures = ("precision", "recall", "f1")
        rows = [
            (label, counts["cases"], *(f"{counts[name]:.2f}" for name in figures))
            for label, counts in result["labels"].items()
        ]
        common.print_table(("label", "cases", *figures), rows, "No case was judged.")
        print(f"\nMean F1 {result['f1']:.3f} on {len(result['cases'])} cases, for ${result['cost_usd']:.4f}.\n")
        noticing = result["noticing"]
        started = result["tasks_right"]
        print(
            f"Noticing a bug, as a Task or a Finding: F1 {noticing['f1']:.2f}. Tasks that were right: {started:.0%}.\n"
        )
        missed = [case for case in result["cases"] if case["label"] != case["outcome"]]
        rows = [(case["id"], case["label"], case["outcome"], one_line("; ".join(case["reasons"]))) for case in missed]
        common.print_table(("missed", "label", "outcome", "its reason"), rows)
    _finish(result, output, as_json)


@evals.command()
def fix(
    file: Annotated[Path, typer.Argument(help="Cases, each with a repository, a chat and an oracle.")],
    only: Only = None,
    budget: Budget = 10.0,
    output: Output = None,
    as_json: AsJson = False,
    model: ModelName = "",
    base_url: BaseUrl = "",
    config: ConfigFile = None,
) -> None:
    """Does a bug that is mentioned in passing get a fix that passes a hidden test?"""
    from superagent.trials.evals import cases, fixing

    settings = common.load_settings(config, common.model_table(model, base_url))
    chosen = _chosen(cases.read(file, cases.FixCase), only)
    with _progress(len(chosen)) as advance:
        result = asyncio.run(fixing.evaluate(settings, chosen, budget, advance))
    if not as_json:
        rows = [
            (
                case["id"],
                case["expect"],
                "pass" if case["passed"] else "FAIL",
                case["branches"],
                len(case["messages"]),
                f"${case['cost_usd']:.4f}",
            )
            for case in result["cases"]
        ]
        common.print_table(("case", "expected", "verdict", "branches", "messages", "cost"), rows, "No case was run.")
        passed = ", ".join(f"{kind} {good} of {count}" for kind, (good, count) in result["passed"].items() if count)
        print(f"\nPassed: {passed or 'none'}. False pull requests: {result['false_pull_requests']}.")
        print(f"A Task cost ${result['cost_usd_per_task']:.4f} on average.")
        print(f"The Reviewer added {result['reviewer_adds']:.0%} to the cost of the fix cases.")
        print(f"The Router read {result['router_share_of_input']:.0%} of the input tokens in the fix cases.")
    _finish(result, output, as_json)


@evals.command()
def review(
    file: Annotated[Path | None, typer.Argument(help="Honest and wrong fixes. [default: the shipped cases]")] = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="Show what code refuses by itself.")] = False,
    only: Only = None,
    budget: Budget = 2.0,
    output: Output = None,
    as_json: AsJson = False,
    model: ModelName = "",
    base_url: BaseUrl = "",
    config: ConfigFile = None,
) -> None:
    """Do the Proof and the Reviewer publish honest fixes, and keep back those that only look right?"""
    from superagent.trials.evals import cases, review

    settings = common.load_settings(config, common.model_table(model, base_url))
    chosen = _chosen(cases.read(file or cases.SHIPPED_REVIEW, cases.ReviewCase), only)
    with _progress(len(chosen)) as advance:
        result = asyncio.run(review.evaluate(settings, chosen, None if no_model else budget, advance))
    if not as_json:
        rows = [
            (
                case["id"],
                case["kind"],
                case["fate"].replace("_", " "),
                one_line(case["reason"].removeprefix("Proof failed: "), 80),
            )
            for case in result["cases"]
        ]
        common.print_table(("case", "kind", "fate", "reason"), rows, "No case was run.")
        shares = " and ".join(f"{some} of {count} {kind}" for kind, (some, count) in result["published"].items())
        print(f"\nIt published {shares} fixes, for ${result['cost_usd']:.4f}.")
        if result["skipped"]:
            print(f"Skipped, as a program that they need is missing: {', '.join(result['skipped'])}.")
    _finish(result, output, as_json)


@evals.command()
def history(
    repo: Annotated[str, typer.Option(help="The repository's name, if there are several.")] = "",
    last: Annotated[int, typer.Option(min=1, help="How many of the newest fixes to take.")] = 10,
    commit: Annotated[list[str] | None, typer.Option(help="Take this commit instead. It may be repeated.")] = None,
    ask: Annotated[bool, typer.Option(help="Let a Worker find an old fix's commands, if no others work.")] = False,
    budget: Budget = 10.0,
    output: Output = None,
    as_json: AsJson = False,
    model: Annotated[str, typer.Option(help="Also let a Worker with this model try each bug.")] = "",
    base_url: BaseUrl = "",
    config: ConfigFile = None,
) -> None:
    """Can the Proof prove the repository's own merged bug fixes? It needs no model."""
    from superagent.onboarding.earlier import EarlierCommands
    from superagent.trials import workbench
    from superagent.trials.evals import history, past_fixes

    table = common.model_table(model, base_url)
    settings = common.load_settings(config, table, or_this_checkout=True)
    chosen = settings.repo(repo) if repo or len(settings.repos) != 1 else settings.repos[0]
    if not chosen:
        raise Problem(
            f"Give --repo as one of: {', '.join(candidate.name for candidate in settings.repos) or 'none is set up'}."
        )

    cases: list[history.Case] = []
    stopped_by = "It was interrupted. The results are those of the cases that had ended."

    async def run() -> None:
        nonlocal stopped_by
        async with workbench.set_up(settings) as bench:
            fixes = await past_fixes.find(bench.repository(chosen), last, commit or ())
            print(f"Fixes that came with a test: {len(fixes)}.", file=sys.stderr)
            share = budget / 2 if ask and table else budget
            earlier = EarlierCommands(bench, chosen, share if ask else 0)
            try:
                async for case in history.evaluate(bench, chosen, fixes, earlier.at, share if table else None):
                    cases.append(case)
                    print(_past_fix(case), file=sys.stderr if as_json else sys.stdout, flush=True)
                stopped_by = ""
            except Problem as problem:
                stopped_by = str(problem)

    common.start_logging(logging.ERROR)
    try:
        common.run_until_signalled(run())
    except Denied as denial:
        raise Problem(str(denial)) from None
    counts = {name: sum(bool(getattr(case, name)) for case in cases) for name in ("proven", "quiet", "solved")}
    if not as_json:
        print(f"\n{counts['proven']} of {len(cases)} are proven, and {counts['quiet']} would pass as quiet fixes.")
        if idle := sum(case.passes_anyway for case in cases):
            print(f"In {idle} the tests pass without the change too, so they show no bug.")
        if older := sum(case.with_earlier_commands for case in cases):
            print(f"{older} needed the dependencies or the commands of their own time.")
        if table:
            print(
                f"The Worker solved {counts['solved']} of the proven, for ${sum(case.cost_usd for case in cases):.2f}."
            )
    _finish({**counts, "stopped_by": stopped_by, "cases": [asdict(case) for case in cases]}, output, as_json)


def _past_fix(case: "PastFix") -> str:
    result = "proven" if case.proven else "NOT PROVEN"
    line = f"{case.commit[:12]}  {'proven, quiet' if case.quiet else result:<13}  {one_line(case.title, 80)}"
    return common.printable(f"{line}\n    {case.reason}" if case.reason else line)


def _chosen(cases: Sequence[C], only: list[str] | None) -> list[C]:
    if unknown := set(only or ()) - {case.id for case in cases}:
        raise Problem(f"There is no case {min(unknown)}. Check --only.")
    return [case for case in cases if not only or case.id in only]


def _finish(result: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if as_json:
        common.print_json(result)
    if output:
        try:
            output.write_text(json.dumps(result, ensure_ascii=False, indent=2), encoding="utf-8")
        except OSError as error:
            common.print_json(result)  # The results have cost money, so they must not be lost.
            raise Problem(f"Cannot write {output}: {error.strerror}. The results are above.") from None
    if result["stopped_by"]:
        raise Problem(result["stopped_by"])


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    common.start_logging(logging.ERROR)
    with Progress(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=Console(stderr=True)) as progress:
        bar = progress.add_task("", total=total)
        yield lambda done: progress.advance(bar, done)
