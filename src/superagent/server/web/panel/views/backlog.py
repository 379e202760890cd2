"""The last pass through a repository's backlog, with a button to publish each verdict."""

from superagent.backlog import passes, table, verdicts
from superagent.server.web import backlogs
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS
from superagent.server.web.panel.views.frame import Values
from superagent.store.kinds import BacklogOrigin
from superagent.store.tables import Backlog, Issue
from superagent.store.transaction import Reader


def view(tx: Reader, viewer: Viewer, name: str) -> Values:
    repos = {repo.name: repo for repo in tx.settings.repos if backlogs.may_see(tx, viewer, repo.name)}
    wanted = (name,) if name in repos else tuple(repos)
    backlog = tx.last(Backlog, repo=wanted, origin=BacklogOrigin.PERSON) or tx.last(Backlog, repo=wanted)
    repo = repos.get(backlog.repo if backlog else next(iter(wanted), ""))
    values: Values = {
        "repos": list(repos),
        "repo": repo and repo.name,
        "may_start": bool(repo and tx.settings.forge_room(repo)) and not (backlog and backlog.ended is None),
        "budget": passes.usual_budget(tx),
        "backlog": backlog,
    }
    if not backlog:
        return values
    result = table.of(tx, backlog)
    rows = result.issues[:MOST_ROWS]
    shown = tx.find(Issue, repo=backlog.repo, number=tuple(row.number for row in rows))
    return values | {
        "summary": table.summary(result),
        "paused_by": passes.paused_by(tx, backlog),
        "rows": rows,
        "more": len(result.issues) - len(rows),
        "publishable": {issue.number for issue in shown if verdicts.may_publish(tx, issue)},
    }
