"""Sees to it that the Worker hears of every file of its own that would not be published, before anything is."""

import posixpath
import re
from collections.abc import Iterable

from superagent.domain import inbox
from superagent.domain.tasks import attachments
from superagent.execution import change
from superagent.execution.change import MAX_BYTES, Taken
from superagent.execution.paths import matches
from superagent.execution.workspace import Workspace
from superagent.store.kinds import JobKind
from superagent.store.tables import Job
from superagent.util.errors import Refused
from superagent.util.text import encodable, some

_BY_PRODUCTS = (
    *("__pycache__/", "*.py[co]", "*.egg-info/", ".*_cache/", ".hypothesis/", ".tox/", ".venv/", "node_modules/"),
    *(".coverage", ".coverage.*", "*.log", "*.o", "*.orig", "*.rej", "nohup.out", f"{attachments.FOLDER}/"),
)
_MOST_NAMED = 30
_WHY_IGNORED = "git ignores them, since a .gitignore says so, or `setup` or builds put their output there"


async def refuse(workspace: Workspace, taken: Taken) -> None:
    if taken.large:
        raise Refused(
            f"a change may have {MAX_BYTES:,} bytes, and these files are too large: {some(taken.large)}. "
            "Delete them, or move them to /tmp."
        )
    if taken.repositories:
        raise Refused(
            f"files inside a submodule or another repository cannot be proposed here: {some(taken.repositories)}. "
            "Undo those changes, or delete the .git of a folder that belongs in this repository."
        )
    if taken.entangled:
        raise Refused(
            f"your change to {some(taken.entangled)} does not apply without the owner's unpublished work. "
            "Make it independent of that, or ask the owner to push it or to send /publish-edits."
        )
    if taken.ignored or taken.empty:
        await _warn_of_ignored(workspace, taken)


async def warn_once(workspace: Workspace, subjects: Iterable[str]) -> list[str]:
    """Returns those that the Worker has not been warned of, and records that it now is."""
    warned = workspace.checkout.warned
    new = [subject for subject in dict.fromkeys(map(encodable, subjects)) if subject not in warned][:_MOST_NAMED]
    if new:
        await change.note(workspace, warned=(*warned, *new))
    return new


async def _warn_of_ignored(workspace: Workspace, taken: Taken) -> None:
    """A file that the Worker has named stops the Proposal once. What its programs have made is only mentioned."""
    store = workspace.execution.store
    task = workspace.task
    kinds = (JobKind.WRITE, JobKind.EDIT, JobKind.COMMAND)
    jobs = await store.read(lambda tx: tx.find(Job, task_id=task.id, kind=kinds))
    written = {posixpath.normpath(job.arguments["path"]) for job in jobs if job.kind is not JobKind.COMMAND}
    words = {word for job in jobs for word in re.findall(r"[\w.@+-]+", job.label)}
    made = [path for path in taken.ignored if not matches(path, _BY_PRODUCTS)]
    own = [path for path in (*taken.ignored, *taken.empty) if path in written]
    own += [path for path in made if words.issuperset(re.findall(r"[\w.@+-]+", path))]
    if new := await warn_once(workspace, own):
        raise Refused(
            f"nothing was published, as these files of yours would be left out: {', '.join(new)}. {_WHY_IGNORED}. "
            "Run `git add -f` on those that belong in the change, then propose again."
        )
    examples = {path.partition("/")[0]: path for path in made if path not in own}
    if places := await warn_once(workspace, examples):
        named = some([examples.get(place, place) for place in places])
        text = f"Your commands have made files that are no part of your change, such as {named}: {_WHY_IGNORED}."
        await store.write(lambda tx: inbox.post(tx, task.session_id, text, linger=None))
