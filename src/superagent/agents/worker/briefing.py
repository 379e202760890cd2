"""What a Worker knows at its start, and again word for word after each compaction."""

from superagent.domain import audience, findings, ids, jobs, proposals, revisions
from superagent.domain.job_arguments import Subtask
from superagent.domain.tasks import attachments, queries
from superagent.execution.instructions import shortened
from superagent.memory import notes, showing
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Attachment, Job, Machine, Report, Session, Task, Trigger
from superagent.store.transaction import Reader
from superagent.util import phrases
from superagent.util.text import clip, fenced, one_line, shares

_CONTEXT_CHARS = 2000
_SETUP_CHARS = 500
_ON_AN_OLD_REPORT = """It is quiet: the team wants a verdict on an old bug report, which may have been fixed long ago.
Before you change any code, write a test of all that the report describes, and run it. Code will run it on old commits
too, so put it in a new file, and let it use only what the report uses.
- It fails, if only in part: `propose` a simple fix. If there is none, or yours is refused, report `confirmed`.
- It passes: change nothing, and report `already_fixed`. Code checks that it failed then, and finds the fixing commit.
- You cannot write it: report `not_a_bug`, `nothing`, or `question` with the one fact that is missing.
Each verdict ends the Task, a `question` too. Your summary may be posted on the issue, so write it for its reporter."""
_NO_QUESTIONS = "You cannot ask. If you find nothing to do, report `nothing` with the reason."
_BROWSER = (
    "The command `agent-browser` is a Chromium on your loopback that keeps its page between commands: `open URL`, "
    "`snapshot -i`, `click @e1`, `set viewport 390 844`, `screenshot /tmp/a.png` (then `read` that), `--help`."
)


def briefing(tx: Reader, session: Session, task: Task, chars: int) -> str:
    sections = {
        phrases.TASK(id=ids.name(Task, task.id), title=one_line(task.title)): [
            standing(tx, task),
            f"The Router's brief: {task.brief}",
        ],
        **what_people_said(tx, task, chars),
        "The team's notes": [f"- {showing.note_line(note)}" for note in notes.newest(tx, audience.of_task(tx, task))],
        "Workspace": _workspace(tx, task),
        "The repository's instructions": _instructions(task, chars),
        "Your plan and notes": [session.plan],
        "Where things stand": _progress(tx, session, task),
        phrases.SUBTASK(): _subtask(tx, session),
    }
    return in_sections(sections)


def what_people_said(tx: Reader, task: Task, chars: int) -> dict[str, list[str]]:
    asked = queries.requests(tx, task)
    each = max(chars // 8, min(chars, 3 * chars // max(1, len(asked))))
    requests = {"The request, and any follow-ups": [show(tx, task, trigger, each) for trigger in asked]}
    if tx.first(Session, id=task.session_id, narrowed=True):
        return requests
    return requests | _background(tx, task, asked, chars)


def has_background(tx: Reader, task: Task) -> bool:
    """Whether the briefing holds anyone's words besides the request."""
    return any(_background(tx, task, queries.requests(tx, task), _CONTEXT_CHARS).values())


def _background(tx: Reader, task: Task, asked: list[Trigger], chars: int) -> dict[str, list[str]]:
    return {
        "What it is about": _about(tx, task, chars),
        "Said around it": _conversation(tx, task, asked, chars),
        "What else is known of this bug": _finding(tx, task, asked, chars),
        "The earlier Task that this goes on from": _earlier(tx, task, chars),
    }


def in_sections(sections: dict[str, list[str]]) -> str:
    return "\n\n".join(
        f"# {title}\n" + "\n".join(filter(None, parts)) for title, parts in sections.items() if any(parts)
    )


def standing(tx: Reader, task: Task) -> str:
    if not task.quiet:
        return f"It is requested, by {one_line(task.requester or '', 60)}."
    line = f"It is quiet, under the Rule {task.rule}: {revisions.current(tx, RevisionKind.RULE, task.rule or '')}"
    line = _ON_AN_OLD_REPORT if task.policy.from_backlog else f"{line}\n{_NO_QUESTIONS}"
    rule = tx.settings.rule(task.rule)
    repo = tx.settings.repo(task.repo)
    if room := audience.results_room(tx, task.rule, tx.get(Trigger, task.trigger_id)):
        return f"{line}\nIt needs no Proposal: what you report as `done` is posted in {room}."
    if rule and rule.review:
        return f"{line}\n`review` only if a failing test can show a fault of this pull request."
    if repo:
        line += (
            f"\nA fix may change {repo.quiet.lines} lines in {repo.quiet.files} files besides its tests, and no "
            "configuration. It needs a test of code that the base has. You may add to tests and a changelog, but "
            "weaken no test."
        )
    return line


def show(tx: Reader, task: Task, trigger: Trigger, chars: int) -> str:
    """Shows a Trigger, and says where its attachments are. Those that are not the Task's are only named."""
    owned = trigger.has_attachments and trigger.id in attachments.triggers_of(tx, task)
    hint = f'read(path="{ids.name(Trigger, trigger.id)}") has all of it'
    root = "$AREA/repo/" if queries.checkout_of(task).in_place else ""
    files = [root + attachments.path_of(file) for file in tx.find(Attachment, trigger_id=trigger.id)] if owned else []
    shown = showing.show_trigger(tx, trigger, chars, hint, with_contents=owned)
    return f"{shown}\nSaved in your Workspace: {', '.join(files)}" if files else shown


def _about(tx: Reader, task: Task, chars: int) -> list[str]:
    about = queries.checkout_of(task).about
    if not about or queries.machine_owner(tx, task):
        return []
    lines = [f"{about.url}, opened by {about.author}:", fenced(clip(about.text, chars))]
    for comment, size in zip(
        about.comments, shares([len(comment.text) for comment in about.comments], chars), strict=True
    ):
        lines += [f"Then {one_line(comment.author, 80)} wrote:", fenced(clip(comment.text, size))]
    return [*lines, f"Its files are in your Workspace: {', '.join(about.files)}" if about.files else ""]


def _conversation(tx: Reader, task: Task, asked: list[Trigger], chars: int) -> list[str]:
    origin = tx.get(Trigger, task.trigger_id)
    known = {trigger.id for trigger in asked + queries.unread(tx, task)}
    around = [other for other in showing.conversation_around(tx, origin) if other.id not in known]
    if queries.machine_owner(tx, task):
        around = [other for other in around if other.own or queries.may_steer(tx, task, other)]
    elif about := queries.checkout_of(task).about:
        shown = {comment.text for comment in about.comments}
        around = [other for other in around if other.kind != about.kind and other.text not in shown]
    return [show(tx, task, other, min(_CONTEXT_CHARS, 2 * chars // len(around))) for other in around]


def _finding(tx: Reader, task: Task, asked: list[Trigger], chars: int) -> list[str]:
    finding = findings.of_task(tx, task)
    if not finding:
        return []
    said = queries.other_mentions(tx, task, [message.id for message in asked + queries.unread(tx, task)])
    lines = [show(tx, task, message, min(2 * _CONTEXT_CHARS, 2 * chars // len(said))) for message in said]
    readers = audience.of_task(tx, task)
    if not (readers.may_read(finding) and findings.may_know_diagnosis(tx, finding, readers)):
        return lines
    found = (finding.diagnosis, findings.reason_for(finding, readers))
    lines += [f"An earlier look found: {clip(text, 3000)}" for text in found if text]
    if test := finding.test:
        lines += [f"This test failed, run as `{test.command}`:", fenced(clip(test.diff, chars), "diff")]
    return lines


def _earlier(tx: Reader, task: Task, chars: int) -> list[str]:
    readers = audience.of_task(tx, task)
    earlier = tx.first(Task, readers.filter(Task), id=task.follows_id) if task.follows_id else None
    if not earlier:
        return []
    lines = [showing.task_line(tx, earlier, readers), f"Its brief: {clip(earlier.brief, 1000)}"]
    if session := tx.first(Session, id=earlier.session_id):
        lines.append(session.plan and f"Its notes: {session.plan}")
    for report in tx.find(Report, task_id=earlier.id, room=task.room, newest=True, limit=2)[::-1]:
        lines += ["It reported:", fenced(clip(f"{report.summary}\n\n{report.details}", chars // 2))]
    if proposal := queries.published(tx, earlier):
        lines.append(f"Its change is commit {proposal.commit[:12]}, of origin/{proposal.branch} if that still exists.")
    return lines


def _workspace(tx: Reader, task: Task) -> list[str]:
    repo = queries.repo_of(tx, task)
    if not repo:
        return ["An empty folder. This Task has no repository."]
    checkout = queries.checkout_of(task)
    lines = [f"The repository {repo.name}, whose base is origin/{checkout.base}."]
    if pull := checkout.pull:
        where = "are added to it" if pull.writable else "go to a pull request of your own"
        lines.append(f"The head of {pull.url} is checked out. Any commits that you propose {where}.")
    if checkout.local:
        what = "You work in the owner's own folder" if checkout.in_place else "It is a copy of the owner's folder"
        lines.append(f"{what}, with their uncommitted edits. Those are published only if they send /publish-edits.")
    for folder in repo.all_folders:
        where = "" if folder.path == "." else f" (in {folder.path}/)"
        commands = {
            "Setup has run": clip(folder.setup, _SETUP_CHARS),
            "Its check": folder.check,
            "Give only `tests`, and code runs": folder.test,
        }
        lines += [f"{what}{where}: {command}" for what, command in commands.items() if command]
    lines += [f"Tests in {' '.join(suite.patterns)} are run by: {suite.test}" for suite in repo.suites]
    for service in repo.services:
        lines.append(
            f"The service {service.name} is started for you on your loopback: {service.image or service.command}"
        )
    machine = tx.first(Machine, name=task.machine) if task.machine else None
    if machine and machine.traits and machine.traits.browser:
        lines.append(_BROWSER)
    if repo.allow_hosts and not repo.network:
        hosts = "any public host" if "*" in repo.allow_hosts else f"only: {', '.join(repo.allow_hosts)}"
        lines.append(f"Through HTTP(S)_PROXY you can reach {hosts}")
    return [*lines, *checkout.missing, checkout.restored, checkout.conventions]


def _instructions(task: Task, chars: int) -> list[str]:
    checkout = queries.checkout_of(task)
    guides = [f"For {place}:\n{text}" for place, text in checkout.guides.items()]
    skills = ["Its skills. Read one when it fits your work:", *checkout.skills] if checkout.skills else []
    return [
        shortened(checkout.instructions, chars),
        *(shortened(guide, chars // len(guides)) for guide in guides),
        *skills,
    ]


def _progress(tx: Reader, session: Session, task: Task) -> list[str]:
    proposal = queries.published(tx, task)
    return [
        f"You have published {queries.link(proposal)} ({proposal.state})." if proposal else "",
        "Your proven fix waits for a person's approval." if proposals.held(tx, task) else "",
        f"Your question has no answer yet:\n{fenced(task.question)}" if task.question else "",
        *(f"{ids.name(Job, job.id)} is running: {job.label}" for job in jobs.live(tx, session_id=session.id)),
    ]


def _subtask(tx: Reader, session: Session) -> list[str]:
    if not session.parent_id:
        return []
    return [
        "You help the Worker of the Task above, in its Workspace. Do only this, and `report` the result to it:",
        Subtask.of(tx.get(Job, session.job_id)).subtask,
    ]
