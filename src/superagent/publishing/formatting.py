"""Runs the repository's `format` on the files that the Worker has changed."""

import shlex

from superagent.domain import inbox
from superagent.execution import change
from superagent.execution.carrying import Work
from superagent.execution.change import Taken
from superagent.execution.site import WORK
from superagent.execution.workspace import Workspace
from superagent.util.text import clip_output, fenced

_PLAIN_FILES = ("100644", "100755")
_FILES_AT_ONCE = 200


async def run(workspace: Workspace, taken: Taken, work: Work) -> str:
    """Formats in the Workspace, and returns the tree of its files afterwards. Other files stay as they were."""
    if not workspace.repo.format:
        return taken.tree
    mirror = workspace.repository.mirror
    paths = [changed.path for changed in await mirror.changes(work.before, work.after) if changed.mode in _PLAIN_FILES]
    for first in range(0, len(paths), _FILES_AT_ONCE):
        await _format(workspace, f"format{first}", paths[first : first + _FILES_AT_ONCE])
    formatted = (await change.take(workspace, "take-formatted")).tree
    if all(changed.path in paths for changed in await mirror.changes(taken.tree, formatted)):
        return formatted
    own = "".join(f"{path}\0" for path in paths)
    await workspace.run_script(
        "unformat", workspace.area(WORK), "change", "undo", stdin=own, FROM=formatted, TO=taken.tree
    )
    return (await change.take(workspace, "take-unformatted")).tree


async def _format(workspace: Workspace, step: str, paths: list[str]) -> None:
    command = workspace.repo.format.replace(
        "{files}", shlex.join(f"./{path}" if path[0] == "-" else path for path in paths)
    )
    output = await workspace.shell(step, command, which=WORK)
    if not output.ok:  # pre-commit and its like fail whenever they have changed a file.
        output = await workspace.shell(f"{step}-again", command, which=WORK)
    if not output.ok:  # It is `check` that decides, so a formatter that is broken holds up no change.
        text = (
            f"The repository's `format` fails on your files. {output.status}\n{fenced(clip_output(output.text, 2000))}"
        )
        await workspace.execution.store.write(lambda tx: inbox.post(tx, workspace.task.session_id, text, linger=None))
