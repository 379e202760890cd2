"""Puts a Verdict into words, for a terminal or a pull request."""

from collections.abc import Sequence

from superagent.proof.verdict import Verdict
from superagent.store.documents import CheckRun, Reproduction
from superagent.store.kinds import CheckVerdict
from superagent.util.text import fenced, one_line, some

_CHECK = {
    CheckVerdict.NONE: "The repository has no check, so nothing else was run.",
    CheckVerdict.PASSED: "The check passes.",
    CheckVerdict.NO_NEW_FAILURES: "The check fails on the base too, and the change adds no failure.",
    CheckVerdict.FAILED: "The check fails with the change.",
    CheckVerdict.UNKNOWN: "The check fails on the base too, and no report tells whether the change adds a failure.",
}


def reason(verdict: Verdict) -> str:
    """Says in a sentence or two why a change is proven, or why not."""
    check = verdict.check
    if verdict.proven:
        return what_was_shown(verdict.reproduction)
    if verdict.breaks_something:
        return " ".join([_CHECK[check.verdict], *casualties(check, ())])
    return _sentence(verdict.not_shown.reason) if verdict.not_shown else _CHECK[check.verdict]


def summary(verdict: Verdict) -> list[str]:
    """Returns a sentence on each thing that the Proof has found."""
    shown = verdict.reproduction
    first = _sentence(verdict.not_shown.reason) if verdict.not_shown else what_was_shown(shown)
    return [first, *shown.notes, _CHECK[verdict.check.verdict], *casualties(verdict.check, verdict.changed)]


def in_markdown(verdict: Verdict, before: str, commit: str) -> str:
    parts = [
        f"## {'Proven' if verdict.proven else 'Not proven'}",
        f"Run by superagent on commit {commit}, in clean checkouts of {before[:12]}.",
        "\n".join(f"- {line}" for line in summary(verdict)),
    ]
    if verdict.reproduction.reproduce:
        parts += _runs_in_markdown(verdict.reproduction)
    if verdict.output:
        parts.append(folded("The output", verdict.output))
    if verdict.questions:
        parts.append(f"### Open questions\n\n{numbered(verdict.questions)}")
    return "\n\n".join(parts)


def reproduction_in_markdown(shown: Reproduction) -> list[str]:
    if not shown.reproduce:
        return ["No failing test was offered for this change."]
    return [*_runs_in_markdown(shown), *shown.notes]


def without_the_fix(shown: Reproduction) -> str:
    if shown.kind == "flake":
        return f"fails in {shown.failures} of {shown.runs} runs"
    return "does not end" if shown.kind == "hang" else f"fails (run {_times(shown.runs)})"


def casualties(check: CheckRun, changed: Sequence[str]) -> list[str]:
    lists = {
        "These now fail or are skipped": check.new_failures,
        "These no longer run": check.gone,
        "Behaviour has changed, as these tests are edited, and fail as the base has them": changed,
        "Flaky, as it failed once and passed when it was run again": check.flaky,
    }
    return [f"{what}: {as_code(*names)}." for what, names in lists.items() if names]


def as_code(*names: str) -> str:
    """Lists the first few names, each as code, so that none of them can pass for markup."""
    return some([f"`{one_line(name).replace('`', ' ')}`" for name in names])


def numbered(questions: Sequence[str]) -> str:
    return "\n".join(f"{number}. {question}" for number, question in enumerate(questions, 1))


def folded(title: str, output: str, language: str = "text") -> str:
    return f"<details><summary>{title}</summary>\n\n{fenced(output, language)}\n\n</details>"


def _runs_in_markdown(shown: Reproduction) -> list[str]:
    runs = shown.passes or shown.runs
    return [
        fenced(shown.reproduce, "sh"),
        folded(f"With only the tests, it {without_the_fix(shown)}", shown.before),
        folded("With the whole change, it passes" + (f" (run {_times(runs)})" if runs > 1 else ""), shown.after),
    ]


def what_was_shown(shown: Reproduction) -> str:
    tests = as_code(*shown.failing or [shown.reproduce])
    if shown.kind == "flake":
        return f"Fails in {shown.failures} of {shown.runs} runs before, and in none of {shown.passes} after: {tests}."
    return f"{'Hangs' if shown.kind == 'hang' else 'Fails'} before and passes after: {tests}."


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _sentence(text: str) -> str:
    return f"{one_line(text[:1].upper() + text[1:], 1000)}."
