"""`superagent doctor`: really tries everything that the settings name, and unless it is live changes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from superagent.config.models import ModelSettings
from superagent.config.repos import Folder, Repo
from superagent.config.settings import McpServer, Settings
from superagent.config.sources import BUILT_IN
from superagent.connectors.mcp import require_sdk
from superagent.connectors.records import WRITTEN, CheckResult
from superagent.connectors.sources.registry import Sources
from superagent.execution.building import SetupFailed
from superagent.execution.procedure import Procedure
from superagent.loop.failures import ModelFailure
from superagent.machine.browser import PROGRAM, find_browser
from superagent.machine.protocol import Denied
from superagent.machine.sandbox import find_sandbox
from superagent.onboarding import live, model_checks
from superagent.proof.checkout import ProofCheckout
from superagent.proof.commands import Invocation
from superagent.server.own_machine import WAIVER
from superagent.store import connecting, migrating
from superagent.store.kinds import Ground
from superagent.store.tables import Trigger
from superagent.trials import workbench
from superagent.util.clock import Clock
from superagent.util.credentials import describe
from superagent.util.errors import Problem, Refused
from superagent.util.text import one_line

_RECENT_TRIGGERS = 5000


async def examine(
    settings: Settings, is_live: bool = False, rooms: Sequence[str] = ()
) -> AsyncIterator[tuple[str, CheckResult]]:
    sources = Sources(settings, Clock())
    checks: dict[str, Awaitable[list[CheckResult]]] = {"database": asyncio.to_thread(_database, settings)}
    checks |= {
        f"model {name}": model_checks.examine(model, is_live) for name, model in _distinct_models(settings).items()
    }
    checks |= {name: _source(sources, name) for name in sources.names if name != BUILT_IN}
    checks |= {f"MCP {server.name}": _mcp(server, settings) for server in settings.mcp}
    checks["sandbox"] = asyncio.to_thread(_sandbox, settings)
    if settings.server.run_commands:
        checks["browser"] = _browser(settings)
    checks |= {f"repository {repo.name}": _repository(settings, repo) for repo in settings.repos}
    if is_live:
        checks |= {f"room {room}": live.send_and_find(sources, room) for room in rooms}
        checks |= {f"pushing to {repo.name}": live.push_and_remove(settings, repo) for repo in settings.repos}
    try:
        for subject, check in checks.items():
            try:
                results = await check
            except (Denied, ModelFailure) as error:
                results = [CheckResult(False, str(error))]
            except Exception as error:
                results = [CheckResult(False, describe(error))]
            for result in results:
                yield subject, result
        if not settings.repos:
            yield "repository", CheckResult(False, "There is none to work on. Run `superagent init` in a checkout.")
    finally:
        await sources.aclose()


def _database(settings: Settings) -> list[CheckResult]:
    url = connecting.database_url(settings.server)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        connecting.make_state_dir(settings.server.state_dir)
        return [CheckResult(True, f"SQLite will be made in {settings.server.state_dir}.")]
    with connecting.peek(url) as database, database.connect() as connection:
        connecting.begin_writing(connection)
        used = migrating.is_up_to_date(connection)
        return [
            CheckResult(True, f"{database.dialect.name} takes writes."),
            *(_heard(connection, settings) if used else ()),
        ]


def _heard(connection: sa.Connection, settings: Settings) -> list[CheckResult]:
    """Tells from the stored Triggers who was turned away, and whether messages arrive without a mention."""
    columns = sa.select(Trigger.room, Trigger.sender, Trigger.explicit, Trigger.ground)
    recent = columns.where(Trigger.kind.in_(WRITTEN), ~Trigger.own).order_by(Trigger.id.desc()).limit(_RECENT_TRIGGERS)
    rows = connection.execute(recent).all()
    dropped = sorted(
        {row.sender for row in rows if row.ground is Ground.UNLISTED_SENDER and not settings.person(row.sender)}
    )
    results = []
    if dropped:
        remedy = "To hear them, add them to [[people]], or let their room admit members."
        results.append(CheckResult(True, f"Dropped as unlisted: {', '.join(dropped[:20])}. {remedy}"))
    for name, source in settings.sources.configured().items():
        heard = [row.explicit for row in rows if row.room.startswith(f"{name}:")]
        if heard and name != BUILT_IN and source.messenger:
            text = f"{heard.count(False)} of {name}'s last {len(heard)} messages came without a mention."
            results.append(
                CheckResult(True, text + (" If people do talk there, check its scopes." if all(heard) else ""))
            )
    return results


def _distinct_models(settings: Settings) -> dict[str, ModelSettings]:
    found: dict[str, ModelSettings] = {}
    waiting = list(settings.models.by_role().values())
    for model in waiting:
        found.setdefault(model.name + (f" at {model.base_url}" if model.base_url else ""), model)
        waiting += [model.fallback] if model.fallback else []
    return found


async def _source(sources: Sources, name: str) -> list[CheckResult]:
    return await sources[name].check()


async def _mcp(server: McpServer, settings: Settings) -> list[CheckResult]:
    require_sdk()
    from superagent.connectors.mcp.connection import count_tools

    return [CheckResult(True, f"It offers {await count_tools(server, settings.server.state_dir)} tools.")]


def _sandbox(settings: Settings) -> list[CheckResult]:
    if not settings.server.run_commands:
        return [CheckResult(True, "Commands are left to daemons, and each tries its own sandbox when it starts.")]
    if settings.sandbox == "none":
        return [CheckResult(True, 'Waived by sandbox = "none": commands can reach all that this user can.')]
    return [CheckResult(True, f"{find_sandbox(WAIVER).name} confines commands.")]


async def _browser(settings: Settings) -> list[CheckResult]:
    """Opens a page with one command, and reads it with the next."""
    try:
        find_browser()
    except Denied as lack:
        return [CheckResult(True, f"Workers have none. To give them one: {lack}")]
    async with workbench.set_up(settings) as bench:
        if not bench.machine.traits.browser:
            return [CheckResult(True, "Workers have none, since it needs the sandbox bubblewrap.")]
        procedure = Procedure(bench.machine, "browser", bench.locks)
        run = partial(procedure.run, area="tasks/doctor/work", sandbox="doctor", timeout=120)
        opened = await run("open", script=f"{PROGRAM} open 'data:text/html,<p>a page'")
        read = await run("read", script=f"{PROGRAM} get text p") if opened.ok else opened
    if read.text.strip() == "a page":
        return [CheckResult(True, "Chromium starts in the sandbox, and keeps its page between commands.")]
    remedy = f"Check that Chromium starts outside the sandbox, or uninstall {PROGRAM}."
    return [CheckResult(False, f"It does not work in the sandbox ({one_line(read.text, 400)}). {remedy}")]


async def _repository(settings: Settings, repo: Repo) -> list[CheckResult]:
    async with workbench.set_up(settings) as bench:
        repository = bench.repository(repo)
        branch = await repository.base_branch()
        base = await repository.fetch(branch)
        results = [CheckResult(True, f"{branch} is at {base[:12]}.")]
        if not settings.server.run_commands:
            return results
        try:
            async with bench.trial(repo) as trial:
                warnings = await trial.site.read_repo_file(base)
                results += [CheckResult(False, fault) for fault in (*warnings, *trial.site.contents[base].missing)]
                repo = trial.site.repo
                await trial.arrange()
                return results + [
                    await _check(trial, folder) for folder in repo.all_folders if folder.check or not repo.folders
                ]
        except (Problem, Refused) as problem:
            remedy = " Fix `setup`, or add its toolchain to `mounts`." if isinstance(problem, SetupFailed) else ""
            return [*results, CheckResult(False, f"{problem}{remedy}")]


async def _check(trial: ProofCheckout, folder: Folder) -> CheckResult:
    where = "" if folder.path == "." else f" in {folder.path}"
    if not folder.check:
        return CheckResult(True, "It has no `check`, so a Proposal runs only its own test.")
    run = await trial.run(Invocation.of(folder.check, folder.path))
    if run.ok:
        return CheckResult(True, f"`setup` and `check` pass{where} in a clean checkout.")
    if run.results.passed and run.results.broken:
        passed = run.results.passed.total()
        failed = run.results.broken.total()
        return CheckResult(
            True, f"`check`{where} passes {passed} tests and fails {failed}. Only new failures will block."
        )
    remedy = "Fix it, or add its toolchain to `mounts`. Tests that are known to fail need a JUnit XML report."
    return CheckResult(False, f"`check` fails{where}. {run.status} {one_line(run.text[-400:], 400)} {remedy}")
