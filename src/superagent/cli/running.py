"""`superagent run` in a terminal: which repository it works on, what it shows, and where it leaves the work."""

import asyncio
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import typer

from superagent.cli import checkout, common
from superagent.config.loading import SettingsFile
from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.connectors.records import Attachment, Quote
from superagent.execution.repositories import OWN_BRANCHES, other_name
from superagent.onboarding import detecting, here, one_issue
from superagent.proof import wording
from superagent.publishing import describing
from superagent.store.tables import KeptChange, Proposal
from superagent.trials import one_request
from superagent.trials.one_request import Request, Result
from superagent.util.errors import Problem
from superagent.util.text import one_line


class _Terminal:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def show(self, step: str) -> None:
        typer.echo(f"{time.monotonic() - self._began:4.0f} s  {common.printable(step)}", err=True)

    async def ask(self, question: str) -> str:
        print(f"\n{common.printable(question)}\n> ", end="", flush=True)
        answer = Future[str]()
        answer.set_running_or_notify_cancel()
        # A thread of the loop's own pool would keep the program from ending after Ctrl-C.
        threading.Thread(target=lambda: answer.set_result(_read_answer()), daemon=True).start()
        return await asyncio.wrap_future(answer)


def run(text: str, repo_name: str, config: Path | None, flags: dict[str, object]) -> int:
    """Returns the exit code."""
    root = here.checkout()
    file = common.settings_file(config)
    if root and not file.settings(flags).repos:
        file = SettingsFile(file.path, file.tables | {"repos": [detecting.repository(root)]})
    repo = here.choose(file.settings(flags), repo_name, root)
    is_here = root is not None and here.is_checkout_of(root, repo)
    issue = one_issue.named_by(text, detecting.origin(root) if root and is_here else _web_address(repo))
    if issue and not file.tables.get("sources"):
        file = SettingsFile(file.path, file.tables | {"sources": here.source_for(issue.repository)})
    settings = file.settings(flags)
    terminal = _Terminal()
    if root and is_here:
        repo = _as_checked_out(repo, root, terminal)
    results: list[Result] = []

    async def work() -> None:
        request = await _about(settings, issue) if issue else Request(one_line(text), text)
        results.append(await one_request.carry_out(settings, repo, request, terminal))

    common.run_until_signalled(work())
    if not results:
        return common.INTERRUPTED
    _print(results[0], repo)
    if results[0].interrupted:
        return common.INTERRUPTED
    return 0 if results[0].succeeded else 1


def _as_checked_out(repo: Repo, root: Path, terminal: _Terminal) -> Repo:
    """Returns the repository with this checkout in its place, so that the work starts from it and stays in it."""
    branch = here.git(root, "branch", "--show-current")
    if not (branch and here.git(root, "rev-parse", "--verify", "--quiet", "HEAD")):
        raise Problem("The work starts from the current branch, and there is none with a commit. Check one out.")
    has_edits = here.git(root, "status", "--porcelain", "--untracked-files=no")
    terminal.show(f"Starting from {branch}" + (", without your uncommitted edits" if has_edits else ""))
    return repo.model_copy(update={"url": str(root), "base": branch})


def _web_address(repo: Repo) -> str:
    host, path = Repo.locate(repo.url)
    if not host:
        return ""
    return repo.url if repo.url.startswith("http") else f"https://{host}/{path.lstrip('/')}"


async def _about(settings: Settings, issue: one_issue.Reference) -> Request:
    opening = await one_issue.read(settings, issue)
    words = [("its reporter", opening.text), *((comment.author, comment.text) for comment in opening.quotes)]
    quotes = tuple(Quote(author=author, text=text, forwarded=True) for author, text in words)
    return Request(one_line(opening.text.partition("\n")[0]), f"Resolve {issue}.", quotes)


def _read_answer() -> str:
    return next((line.strip() for line in sys.stdin if line.strip()), "") if sys.stdin else ""


def _print(result: Result, repo: Repo) -> None:
    lines = ["", result.text, ""]
    if result.proposal:
        lines += _about_the_change(result.proposal)
    if result.unpublished:
        lines.append(_keep(result, result.unpublished, repo))
    elif not result.proposal:
        lines.append("Nothing was changed.")
    if result.files:
        lines.append(f"Its files: {', '.join(map(str, _save(result.files)))}")
    task = result.task
    lines.append(f"Cost: {task.unpriced_tokens:,} tokens" if task.unpriced_tokens else f"Cost: ${task.usd:.2f}")
    print(common.printable("\n".join(lines)))


def _save(files: Sequence[Attachment]) -> list[Path]:
    """Writes them outside the checkout, each into a folder of its own, since two may have one name."""
    paths = []
    for file in files:
        path = Path(tempfile.mkdtemp(prefix="superagent-")) / Path(file.name).name
        path.write_bytes(file.data)
        paths.append(path)
    return paths


def _about_the_change(proposal: Proposal) -> list[str]:
    proof = proposal.proof
    shown = wording.what_was_shown(proof) if proof.reproduce else "No failing test was offered for this change."
    lines = [
        f"Branch: {proposal.branch}" + (f" ({proposal.url})" if proposal.url else ""),
        f"Proof: {shown} {describing.about_the_check(proposal)}".replace("**", ""),
    ]
    if review := proposal.review:
        lines.append(f"The Reviewer {'consents' if review.publish else 'has doubts'}: {review.reason}")
    return lines


def _keep(result: Result, kept: KeptChange, repo: Repo) -> str:
    """Puts work that no Proof has covered on a branch or, if the repository is elsewhere, into a file."""
    name = f"unfinished-{result.task.workspace[:6]}"
    host, path = Repo.locate(repo.url)
    work = checkout.Handover(
        task="superagent run", title=result.task.title, patch=kept.patch, base=kept.base, head=kept.head
    )
    if not host:
        branch = f"{OWN_BRANCHES}{name}"
        branch = other_name(branch) if here.git(Path(path), "branch", "--list", OWN_BRANCHES.rstrip("/")) else branch
        here.git(Path(path), "branch", branch, checkout.as_commit(work, Path(path)))
        return f"The unfinished work, which no Proof has covered, is on the branch {branch}."
    Path(f"{name}.patch").write_bytes(kept.patch)
    return f"The unfinished work is in {name}.patch, for `git apply` on {kept.base[:12]}."
