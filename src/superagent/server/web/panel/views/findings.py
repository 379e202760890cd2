"""The ranked list of Findings, and one Finding with its evidence."""

from collections.abc import Sequence

import sqlalchemy as sa

from superagent.config.repos import Repo
from superagent.domain import findings
from superagent.server.web import finding_actions
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS, PAGE, Listing, Related
from superagent.server.web.panel.views.frame import Values
from superagent.store import search
from superagent.store.kinds import FindingState
from superagent.store.tables import Card, Finding, Mention, Trigger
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
    return {
        "findings": found[:PAGE],
        "next_skip": listing.skip + PAGE if len(found) > PAGE else None,
        "filters": list(_FILTERS),
        "needs_a_repo": {finding.id for finding in found if len(_repos_for(tx, finding)) != 1},
        "standings": {finding.id: _standing(tx, viewer, finding) for finding in found[:PAGE]},
    }


def one(tx: Reader, viewer: Viewer, name: str) -> Values:
    finding = viewer.find(tx, Finding, name)
    alike = search.alike(tx, finding.title, viewer.sees(Card), _MOST_ALIKE + 1)
    repos = _repos_for(tx, finding)
    return {
        "finding": finding,
        "mentions": findings.mentions_of(tx, finding, viewer.sees(Trigger), limit=MOST_ROWS),
        "standing": _standing(tx, viewer, finding),
        "alike": findings.ranked(tx, Finding.id.in_(set(alike) - {finding.id}), limit=_MOST_ALIKE),
        "repos": [repo.name for repo in repos],
        "forge_repos": [repo.name for repo in repos if tx.settings.forge_room(repo)],
    }


def _repos_for(tx: Reader, finding: Finding) -> Sequence[Repo]:
    """Returns the Finding's repository or, if that is not known, all that it may be in."""
    known = tx.settings.repo(finding.repo)
    return [known] if known else tx.settings.repos


def _standing(tx: Reader, viewer: Viewer, finding: Finding) -> Values:
    """Returns what is being done about a Finding, and what the viewer can do next."""
    task = findings.main_task_of(tx, finding)
    fix = findings.fix_of(tx, finding)
    may_see = task is not None and viewer.may_see(task)
    return {
        "stage": findings.FIXING if fix else finding.state,
        "task": task if may_see else None,
        "fix": fix if may_see else None,
        "may_fix": finding.state in findings.OPEN and not fix and not findings.live_task_of(tx, finding),
        "may_reopen": finding_actions.may_reopen(tx, finding),
    }
