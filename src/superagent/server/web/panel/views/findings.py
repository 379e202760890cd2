"""The ranked list of Findings, and one Finding with its evidence."""

from collections.abc import Sequence

import sqlalchemy as sa

from superagent.config.repos import Repo
from superagent.domain import findings
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS, PAGE, Listing, Related
from superagent.server.web.panel.views.frame import Values
from superagent.store import search
from superagent.store.kinds import FindingState
from superagent.store.tables import Card, Finding, Mention, Task, Trigger
from superagent.store.transaction import Condition, Reader

_FILTERS: dict[str, list[Condition]] = {
    "open": [Finding.state.in_(findings.OPEN)],
    **{state: [Finding.state == state] for state in FindingState},
    "all": [],
}
_MOST_ALIKE = 5


def listed(tx: Reader, viewer: Viewer, listing: Listing) -> Values:
    mentions = sa.select(Mention.finding_id).join(Trigger.__table__, Trigger.id == Mention.trigger_id)
    related = [Related(mentions.where(viewer.sees(Trigger)), (Trigger.text,))]
    columns = (Finding.title, Finding.diagnosis, Finding.reason, Finding.repo, Finding.room)
    wanted = listing.where(tx, Finding, *columns, related=related)
    wanted += _FILTERS.get(listing.show, _FILTERS["open"])
    found = findings.ranked(tx, viewer.sees(Finding), *wanted, limit=PAGE + 1, offset=listing.skip)
    tasks = tx.find(Task, viewer.sees(Task), id=tuple(one.task_id for one in found if one.task_id))
    return {
        "findings": found[:PAGE],
        "next_skip": listing.skip + PAGE if len(found) > PAGE else None,
        "filters": list(_FILTERS),
        "needs_a_repo": {finding.id for finding in found if len(_repos_for(tx, finding)) != 1},
        "tasks": {task.id: task for task in tasks},
    }


def one(tx: Reader, viewer: Viewer, name: str) -> Values:
    finding = viewer.find(tx, Finding, name)
    alike = search.alike(tx, finding.title, viewer.sees(Card), _MOST_ALIKE + 1)
    repos = _repos_for(tx, finding)
    return {
        "finding": finding,
        "mentions": findings.mentions_of(tx, finding, viewer.sees(Trigger), limit=MOST_ROWS),
        "task": tx.first(Task, viewer.sees(Task), id=finding.task_id) if finding.task_id else None,
        "alike": findings.ranked(tx, Finding.id.in_(set(alike) - {finding.id}), limit=_MOST_ALIKE),
        "repos": [repo.name for repo in repos],
        "forge_repos": [repo.name for repo in repos if tx.settings.forge_room(repo)],
    }


def _repos_for(tx: Reader, finding: Finding) -> Sequence[Repo]:
    """Returns the Finding's repository or, if that is not known, all that it may be in."""
    known = tx.settings.repo(finding.repo)
    return [known] if known else tx.settings.repos
