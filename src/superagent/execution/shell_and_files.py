"""The Jobs behind a Worker's shell and file tools. File tools are commands too, so the same sandbox holds them."""

import asyncio
import hashlib
from functools import partial
from io import BytesIO

from superagent.domain import ids, inbox, jobs, kept_changes
from superagent.domain.job_arguments import EditFile, ReadFile, ReadOutput, RunCommand, RunSetup, WriteFile
from superagent.domain.tasks import record
from superagent.execution import instructions
from superagent.execution.dispatch import Conclusion
from superagent.execution.procedure import Output
from superagent.execution.site import WORK, Access, script
from superagent.execution.text_files import TextFile
from superagent.execution.workspace import Workspace
from superagent.machine.protocol import CHUNK_BYTES
from superagent.store.tables import Image, Job, Task
from superagent.store.transaction import Tx
from superagent.util import pictures
from superagent.util.errors import Refused
from superagent.util.terminal import as_shown
from superagent.util.text import clip, clip_output

SHOWN_CHARS = 16_000
MAX_FILE_BYTES = 2 * CHUNK_BYTES
_STEP = "command"
_SAVED_FROM_BYTES = 4000


async def command(workspace: Workspace, arguments: RunCommand) -> Conclusion:
    workspace.which = arguments.checkout
    output = await workspace.shell(_STEP, arguments.command, with_services=True)
    return await _with_instructions(workspace, arguments.command, await _conclude(workspace, output))


async def set_up(workspace: Workspace, _: RunSetup) -> Conclusion:
    scripts = " && ".join(folder.script(folder.setup) for folder in workspace.repo.set_up_folders)
    return await _conclude(workspace, await workspace.shell(_STEP, scripts, access=Access.REBUILD))


async def read(workspace: Workspace, arguments: ReadFile) -> Conclusion:
    workspace.which = arguments.checkout
    execution = workspace.execution
    (data, encoding, crlf) = await _content(workspace, arguments.path)
    if media_type := pictures.media_type_of(data):
        return partial(_show_image, job=execution.job, path=arguments.path, media_type=media_type, data=data)
    text = page(TextFile.of(arguments.path, data, encoding, crlf).shown, arguments.offset, arguments.limit)
    return await _with_instructions(workspace, arguments.path, execution.done(text))


async def read_output(workspace: Workspace, arguments: ReadOutput) -> Conclusion:
    data = await workspace.execution.whole_output(f"{arguments.key}/{_STEP}")
    return workspace.execution.done(page(await _shown(data), arguments.offset, arguments.limit))


async def write(workspace: Workspace, arguments: WriteFile) -> Conclusion:
    path = arguments.path
    await _save(
        workspace, path, TextFile.of(path, *await _content(workspace, path, whole=False)).replaced(arguments.content)
    )
    return await _with_instructions(workspace, path, workspace.execution.done(f"Wrote {path}."))


async def edit(workspace: Workspace, arguments: EditFile) -> Conclusion:
    path = arguments.path
    content = await _content(workspace, arguments.path)
    edited, line = TextFile.of(path, *content).edited(arguments.old, arguments.new)
    await _save(workspace, path, edited, only_if=_still_holds(content[0]))
    return await _with_instructions(workspace, path, workspace.execution.done(f"Edited {path} at line {line}."))


async def first_bytes(workspace: Workspace, step: str, path: str, most: int) -> bytes:
    """Returns up to `most` bytes of a file. They come as a command's output, in which the Machine masks its secrets."""
    printing = '[ -f "$FILE" ] || { echo "There is no file $FILE."; exit 1; }; head -c "$MOST" < "$FILE"'
    await _on_file(workspace, step, path, printing, MOST=str(most))
    return await workspace.execution.whole_output(f"{workspace.execution.key}/{step}")


def page(text: str, offset: int, limit: int) -> str:
    """Returns numbered lines from `offset` on, as many as fit."""
    lines = text.removesuffix("\n").split("\n") if text else []
    shown: list[str] = []
    room = SHOWN_CHARS
    for number, line in enumerate(lines[offset - 1 : offset - 1 + limit], offset):
        row = f"{number}\t{clip(line.removesuffix(chr(13)), SHOWN_CHARS // 2)}"
        room = room - len(row) - 1
        if room < 0:
            break
        shown.append(row)
    following = offset + len(shown)
    if following <= len(lines):
        shown.append(f"[{len(lines)} lines in all; go on with offset={following}]")
    return "\n".join(shown) or f"[It has {len(lines)} lines.]"


async def _conclude(workspace: Workspace, output: Output) -> Conclusion:
    """Makes a command's result. An output that may have to be cut is also saved whole, for the Worker to search."""
    execution = workspace.execution
    note = ""
    text = output.text
    if len(output.data) > _SAVED_FROM_BYTES:
        file = f"{ids.name(Job, execution.job.id)}.log"
        text = await _shown(await execution.whole_output(f"{execution.job.key}/{_STEP}"))
        await execution.put(workspace.area(workspace.which), file, BytesIO(text.encode()))
        note = f" Your shell finds all of this output in $AREA/{file}."
    text = clip_output(as_shown(text), SHOWN_CHARS).rstrip()
    return execution.done(f"{text}\n[{output.status}{note}]".lstrip("\n"), output.ok)


async def _shown(output: bytes) -> str:
    return await asyncio.to_thread(as_shown, output.decode(errors="replace"))


async def _with_instructions(workspace: Workspace, mention: str, conclusion: Conclusion) -> Conclusion:
    """Also tells the Worker, once, the instructions of a folder that it enters, and what was turned down in a file."""
    checkout = workspace.checkout
    job = workspace.execution.job
    if workspace.which != WORK:
        return conclusion
    guides = {path: checkout.turned_down[path] for path in instructions.named_in(mention, checkout.turned_down)}
    for folder in instructions.named_in(mention, checkout.guided_folders)[-3:]:
        if f"{folder}/" not in checkout.guides:
            guides[f"{folder}/"] = await instructions.of_folder(
                workspace.repository.mirror, await _base(workspace), folder
            )

    def conclude(tx: Tx) -> None:
        for place, text in guides.items():
            if record.note_guide(tx, tx.get(Task, job.task_id), place, text) and job.session_id:
                inbox.post(tx, job.session_id, f"For {place}:\n{text}", linger=None)
        kept_changes.renew_soon(tx, workspace.task)
        conclusion(tx)

    return conclude


async def _base(workspace: Workspace) -> str:
    checkout = workspace.checkout
    repository = workspace.repository
    return (
        checkout.base_commit
        if await repository.mirror.has(checkout.base_commit)
        else await repository.fetch(checkout.base)
    )


def _show_image(tx: Tx, job: Job, path: str, media_type: str, data: bytes) -> None:
    tx.put(Image, job_id=job.id, media_type=media_type, data=data)
    jobs.finish(tx, job.id, f"{path} is an image. It follows, if your model takes images.")


async def _content(workspace: Workspace, path: str, whole: bool = True) -> tuple[bytes, str, bool]:
    """Returns a file's bytes, and the encoding and whether CRLF that `.gitattributes` declares for it.

    Without `whole`, the file may be missing or too large.
    """
    output = await _on_file(
        workspace, "read", path, script("read"), MOST=str(MAX_FILE_BYTES - 200), NEEDED="yes" * whole
    )
    line_end, encoding, data = output.split(b"\n", 2)
    if whole and len(data) >= MAX_FILE_BYTES - 200:
        raise Refused(f"{path} is larger than 2 MB. Work on it with bash.")
    return (
        data,
        "" if encoding in (b"unspecified", b"unset") else encoding.decode(errors="replace"),
        line_end == b"crlf",
    )


async def _save(workspace: Workspace, path: str, data: bytes, only_if: str = "true") -> None:
    writing = f'{only_if} && mkdir -p -- "$(dirname -- "$FILE")" && cat > "$FILE"'
    await _on_file(workspace, "write", path, writing, data.decode(errors="surrogateescape"))


def _still_holds(data: bytes) -> str:
    """Returns a shell test that fails if the file is not `data`: it has changed, or a secret in it was masked."""
    blob = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
    return (
        f'[ "$( (cd / && git hash-object --stdin) < "$FILE")" = {blob} ] || '
        '{ echo "$FILE has just changed, or holds a secret. Edit it with bash."; false; }'
    )


async def _on_file(workspace: Workspace, step: str, path: str, action: str, stdin: str = "", **env: str) -> bytes:
    output = await workspace.shell(step, f"\n{script('inside')}\n{action}", stdin=stdin, env={"FILE": path, **env})
    if not output.ok:
        raise Refused(output.text.strip() or output.status)
    return output.data
