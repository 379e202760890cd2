"""Lets one Task reach a host that its repository's `allow_hosts` does not list."""

from superagent.config.repos import host_entry
from superagent.domain import inbox, jobs
from superagent.domain.job_arguments import CloseSandbox
from superagent.domain.tasks import queries, record
from superagent.store.tables import Task
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

_MOST = 20
_LONGEST = 260


def allow(tx: Tx, task: Task, named: str, by: str | None) -> str:
    """Allows a host and tells the Worker. Returns the host as it is stored."""
    if not tx.settings.is_maintainer(by):
        raise Refused("Only maintainers can allow a host.")
    if not queries.is_live(task):
        raise Refused("That Task has ended. For later ones, add the host to `allow_hosts`.")
    host = _one_host(named)
    if host in task.allowed_hosts:
        return host
    if len(task.allowed_hosts) >= _MOST:
        raise Refused(f"It has been allowed {_MOST} hosts already. Add them to `allow_hosts`.")
    record.allow_host(tx, task, host)
    if task.checkout and task.machine:
        jobs.create(tx, task, CloseSandbox(), "close the sandbox")
    news = f"{by} has allowed {host} for this Task, through HTTP(S)_PROXY. Start again any server that you need."
    inbox.post(tx, task.session_id, news)
    return host


def _one_host(named: str) -> str:
    try:
        host = host_entry(named)
    except ValueError:
        host = ""
    if not host or "*" in host or len(host) > _LONGEST:
        raise Refused("Name one host, such as example.org or 10.0.0.5:8080.")
    return host
