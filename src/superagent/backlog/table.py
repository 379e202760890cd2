"""The result of a pass: one ranked table, as data, as Markdown and as a page that stands alone."""

import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from pydantic import BaseModel

from superagent.domain import findings, ids, issues, proposals
from superagent.store.documents import TurningPoint
from superagent.store.kinds import FindingState, IssueVerdict
from superagent.store.tables import Backlog, Finding, Issue, Task
from superagent.store.transaction import Reader
from superagent.util.text import one_line

_RANKS = {verdict: rank for rank, verdict in enumerate(IssueVerdict)}
_REASON_CHARS = 300
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


class Row(BaseModel):
    number: int
    verdict: IssueVerdict | None
    title: str
    url: str
    reason: str = ""
    """What the Worker says."""
    evidence: str = ""
    """What code has seen."""
    commit: str = ""
    """The commit that fixed the bug or, for one that is still there, that brought it."""
    fix: str = ""
    """The pull request or branch of a published fix."""
    published: bool = False
    held_back: str = ""
    """Why its fix or its comment was not published."""
    task: str | None = None
    finding: str | None = None
    cost_usd: float = 0


class Table(BaseModel):
    id: str
    repo: str
    issues: list[Row]
    """Those that have a verdict, with what is most worth acting on first."""
    left: list[int]
    """The numbers of those that have none yet."""
    cost_usd: float
    stopped_by: str


def of(tx: Reader, backlog: Backlog) -> Table:
    rows = [row_of(tx, issue) for issue in tx.find(Issue, repo=backlog.repo, number=backlog.numbers or ())]
    return Table(
        id=ids.name(Backlog, backlog.id),
        repo=backlog.repo,
        issues=ranked([row for row in rows if row.verdict]),
        left=sorted(row.number for row in rows if not row.verdict),
        cost_usd=max(0, backlog.usd),
        stopped_by=backlog.reason,
    )


def ranked(rows: Sequence[Row]) -> list[Row]:
    """Sorts by verdict. Within one, those with a known commit come first, and then the oldest."""
    return sorted(
        rows, key=lambda row: (_RANKS[row.verdict] if row.verdict else len(_RANKS), not row.commit, row.number)
    )


def row_of(tx: Reader, issue: Issue) -> Row:
    url = issue.report.url if issue.report.url.startswith(("https://", "http://")) else ""
    row = Row(
        number=issue.number, verdict=issues.verdict_of(tx, issue), title=one_line(issue.report.title, 200), url=url
    )
    if not row.verdict:
        return row
    row.reason = one_line(issue.reason, _REASON_CHARS)
    row.published = issue.published
    row.held_back = issue.held_back
    if task := tx.first(Task, id=issue.task_id):
        row.task = ids.name(Task, task.id)
        row.cost_usd = task.usd
    finding = tx.first(Finding, id=issue.finding_id)
    row.finding = ids.name(Finding, finding.id) if finding else None
    if finding and issue.verdict is IssueVerdict.CONFIRMED:
        finding = findings.current(tx, finding)
        fix = findings.fix_of(tx, finding)
        row.evidence = _evidence(finding)
        row.commit = finding.turning_point.commit if finding.turning_point else ""
        row.fix = (fix.url or fix.branch) if fix and fix.state in proposals.PUBLISHED else ""
    return row


def summary(table: Table) -> str:
    counts = Counter(row.verdict for row in table.issues)
    total = len(table.issues) + len(table.left)
    found = [f"{counts[verdict]} {in_words(verdict)}" for verdict in IssueVerdict if counts[verdict]]
    found += [f"{len(table.left)} left"] if table.left else []
    listed = f"{total} open issue{'s' * (total != 1)} in {table.repo}" + (f": {', '.join(found)}" if found else "")
    return f"{listed}. It cost ${table.cost_usd:.2f}. {one_line(table.stopped_by, 400)}".strip()


def in_words(verdict: IssueVerdict | None) -> str:
    return verdict.replace("_", " ") if verdict else "waiting"


def why(row: Row) -> str:
    return " ".join(filter(None, [row.reason, row.evidence, row.fix and f"The fix: {row.fix}", row.held_back]))


def as_markdown(table: Table) -> str:
    lines = ["| Issue | Verdict | Title | Why |", "|---|---|---|---|"]
    for row in table.issues:
        cells = (f"#{row.number}", in_words(row.verdict), _as_text(row.title), _as_text(why(row)))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def as_page(table: Table) -> str:
    template = (files(__package__) / "page.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    return page.render(table=table, summary=summary(table), in_words=in_words)


def _evidence(finding: Finding) -> str:
    point = finding.turning_point
    if finding.state is FindingState.FIXED:
        sentences = [f"A test for it failed on {finding.failed_on[:12]}.", f"{finding.reason}."]
        return " ".join([*sentences, *([f"It was fixed by {_named(point)}."] if point else [])])
    if finding.state is FindingState.CONFIRMED:
        regression = f" It is a regression, since {_named(point)}." if point else ""
        return f"A test for it fails on {finding.failed_on[:12]}.{regression}"
    return ""


def _named(point: TurningPoint) -> str:
    others = f", or one of the {point.untested} before it that cannot be tested" if point.untested else ""
    return f"{point.commit[:12]} (“{point.subject}”){others}"


def _as_text(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(words, 2000))
