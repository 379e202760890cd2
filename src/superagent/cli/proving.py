"""`superagent prove`, which puts anyone's change to the Proof, with no service, settings file or model."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from superagent.cli import common
from superagent.cli.common import AsJson
from superagent.machine.protocol import Denied
from superagent.util.credentials import describe
from superagent.util.errors import Problem, Refused
from superagent.util.text import encodable_json, fenced

if TYPE_CHECKING:
    from superagent.onboarding.proving import Proven

commands = typer.Typer()
_PROVEN = 0
_NOT_PROVEN = 1
_NOT_JUDGED = 2


@commands.command()
def prove(
    base: Annotated[str, typer.Option(help="What the change goes into. [default: the main branch]")] = "",
    head: Annotated[str, typer.Option(help="The change's last commit. [default: this checkout]")] = "",
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    network: Annotated[bool, typer.Option("--network", help="Let the change's own code use the network.")] = False,
    no_sandbox: Annotated[bool, typer.Option("--no-sandbox", help="Run unconfined, on a disposable machine.")] = False,
) -> None:
    """Show that a branch's test fails without it and passes with it, and that nothing else breaks.

    It exits with 0 if that is proven, with 1 if not, and with 2 if it could not judge.
    """
    from superagent.onboarding import proving
    from superagent.proof.checkout import CannotBuild
    from superagent.store.kinds import CheckVerdict

    results: list[Proven] = []

    async def run() -> None:
        results.append(await proving.prove_checkout(Path.cwd(), base, head, network, no_sandbox, _say))

    try:
        common.run_until_signalled(run())
        if not results:
            raise Problem("It was interrupted.")
    except (Problem, Refused, Denied) as failure:
        code = _NOT_PROVEN if isinstance(failure, CannotBuild) else _NOT_JUDGED
        _print_failure(describe(failure) if isinstance(failure, Denied) else str(failure), code, as_json, markdown)
        raise typer.Exit(code) from None

    verdict = results[0].verdict
    _print(results[0], as_json, markdown)
    is_undecided = verdict.check.verdict is CheckVerdict.UNKNOWN and not (verdict.not_shown or verdict.breaks_something)
    if is_undecided:
        raise typer.Exit(_NOT_JUDGED)
    raise typer.Exit(_PROVEN if verdict.proven else _NOT_PROVEN)


def _say(text: str) -> None:
    print(common.printable(text), file=sys.stderr, flush=True)


def _print(result: "Proven", as_json: bool, markdown: bool) -> None:
    from superagent.proof import wording

    verdict = result.verdict
    if as_json:
        found = {
            "proven": verdict.proven,
            "reason": wording.reason(verdict),
            "base": result.before,
            "head": result.commit,
            "reproduction": asdict(verdict.reproduction),
            "output": verdict.output,
            "check": asdict(verdict.check),
            "changed": verdict.changed,
            "questions": verdict.questions,
        }
        common.print_json(encodable_json(found))
    elif markdown:
        print(common.printable(wording.in_markdown(verdict, result.before, result.commit)))
    else:
        _say(f"\n{verdict.output}\n" if verdict.output else "")
        lines = ["Proven." if verdict.proven else "Not proven.", *wording.summary(verdict)]
        lines += ["Open questions:", wording.numbered(verdict.questions)] if verdict.questions else []
        print(common.printable("\n".join(lines)))


def _print_failure(cause: str, code: int, as_json: bool, markdown: bool) -> None:
    heading = "Not proven" if code == _NOT_PROVEN else "Could not judge"
    if as_json:
        common.print_json(encodable_json({"proven": False, "reason": cause}))
    elif markdown:
        print(common.printable(f"## {heading}\n\n{fenced(cause)}"))
    else:
        _say(f"{heading}: {cause}")
