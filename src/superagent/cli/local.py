"""The subcommands that set up or run something on this machine."""

import asyncio
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import typer

from superagent.cli import administering, common
from superagent.cli.common import AsJson, BaseUrl, ConfigFile, ModelName
from superagent.util.credentials import optional_secret, secret
from superagent.util.errors import Problem
from superagent.util.text import one_line

commands = typer.Typer()
NoSandbox = Annotated[bool, typer.Option("--no-sandbox", help="Run commands unconfined.")]
LogJson = Annotated[bool, typer.Option("--log-json", help="Log one JSON object a line.")]


@commands.command()
def demo(
    model: ModelName = "",
    base_url: BaseUrl = "",
    keep: Annotated[bool, typer.Option("--keep", help="Leave the panel up afterwards.")] = False,
    no_sandbox: NoSandbox = False,
) -> None:
    """Play a team chat against a sample repository."""
    from rich.console import Console

    from superagent.trials.demo.play import play

    common.start_logging(logging.ERROR)
    table = common.model_table(model, base_url)
    real = table or optional_secret("DEEPSEEK_API_KEY")
    common.run_until_signalled(
        play(Console(markup=False, highlight=False), table if real else None, keep, not no_sandbox)
    )


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A git checkout.")] = Path(),
    forge: Annotated[
        Literal["github", "gitea", "gitlab", "none"] | None, typer.Option(help="Where its origin is.")
    ] = None,
    login: Annotated[str, typer.Option(help="Your login on that forge.")] = "",
    name: Annotated[str, typer.Option(help="What to call you.")] = "",
    setup: Annotated[str | None, typer.Option(help="The command that installs its dependencies.")] = None,
    check: Annotated[str | None, typer.Option(help="The command that runs its tests.")] = None,
    mode: Annotated[Literal["off", "observe", "auto"], typer.Option(help="For bugs mentioned in passing.")] = "observe",
    model: ModelName = "",
    base_url: BaseUrl = "",
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("superagent.toml"),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the file, and do not only add the repository to it.")
    ] = False,
    no_run: Annotated[bool, typer.Option("--no-run", help="Write the first guess without trying it.")] = False,
    repo_file: Annotated[
        bool, typer.Option("--repo-file", help="Put the commands into the repository's own .superagent.toml.")
    ] = False,
) -> None:
    """Find out how a repository is tested, try that in the sandbox, and write it to superagent.toml."""
    from superagent.cli import adding_repos, init_questions
    from superagent.onboarding import detecting, writing

    root = detecting.checkout_at(folder)
    asking = sys.stdin.isatty() and not yes
    origin = detecting.origin(root)
    chosen = common.model_table(model, base_url)
    wishes = init_questions.Wishes(setup=setup, check=check, model=chosen, asking=asking, running=not no_run)
    if forge not in (None, "none") and not origin:
        raise Problem(f"{root} has no remote `origin` on a forge. Add one, or leave --forge out.")
    if config.exists() and not force:
        outcome = adding_repos.add_checkout(config, root, "" if forge == "none" else forge, wishes, repo_file)
        print(administering.put_in_force(config, ""))
        raise typer.Exit(1 if outcome.failure else 0)
    if forge is None and (known := {"github.com": "github", "gitlab.com": "gitlab"}.get(urlsplit(origin).netloc)):
        question = f"Listen on {origin} and open pull requests there? It needs {known.upper()}_TOKEN"
        on_forge = known if f"{known.upper()}_TOKEN" in os.environ or (asking and typer.confirm(question)) else ""
    else:
        on_forge = "" if forge in (None, "none") else str(forge)
    outcome = init_questions.repository(root, wishes)
    repo = init_questions.offer_repo_file(root, outcome, repo_file, asking)
    choices = writing.Choices(
        repo=repo | ({"url": origin} if on_forge else {}),
        person=name or detecting.user_name(root),
        mode=mode,
        forge=on_forge,
        login=login if on_forge else "",
        model=chosen | init_questions.price(chosen, asking),
    )
    try:
        config.write_text(writing.settings_text(choices, config.absolute().parent), encoding="utf-8")
    except OSError as error:
        raise Problem(f"Cannot write {config}: {error.strerror}. Give another --config.") from None
    needs = ["DEEPSEEK_API_KEY"] * (not chosen) + [f"{on_forge.upper()}_TOKEN"] * bool(on_forge)
    unset = " and ".join(variable for variable in needs if variable not in os.environ)
    print(f"Wrote {config} for {repo['name']}. {outcome.summary}")
    if outcome.failure:
        typer.echo(common.printable(outcome.failure), err=True)
        raise typer.Exit(1)
    print(f"Next: {f'set {unset}, then ' if unset else ''}`superagent serve`. `superagent doctor` tries it all first.")


@commands.command("mcp-login")
def mcp_login(name: str, config: ConfigFile = None) -> None:
    """Sign in to an MCP server that uses OAuth."""
    settings = common.load_settings(config)
    server = next((server for server in settings.mcp if server.name == name and server.url), None)
    if not server or server.token_env:
        raise Problem(f"No [[mcp]] table named {name} has a url and no token_env. Add one.")
    from superagent.connectors.mcp import require_sdk

    require_sdk()
    from superagent.connectors.mcp.connection import count_tools

    async def consent(url: str) -> str:
        typer.echo(f"Open this in a browser, and agree. The last page will fail to load, as it should.\n\n{url}\n")
        return str(typer.prompt("Paste that page's address"))

    typer.echo(f"{name} offers {asyncio.run(count_tools(server, settings.server.state_dir, consent))} tools.")


@commands.command()
def doctor(
    config: ConfigFile = None,
    as_json: AsJson = False,
    is_live: Annotated[
        bool, typer.Option("--live", help="Also see a cache hit, post a message and push a branch.")
    ] = False,
    room: Annotated[list[str] | None, typer.Option(help="With --live: a room to post in. It may be repeated.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --live: ask nothing.")] = False,
    report: Annotated[bool, typer.Option("--report", help="Print a bug report without secrets or messages.")] = False,
) -> None:
    """Try the models, Sources, sandbox, repositories and database."""
    settings = common.load_settings(config, or_this_checkout=True)
    from superagent.connectors.records import CheckResult
    from superagent.onboarding import bug_report, live
    from superagent.onboarding.doctor import examine

    if room and not is_live:
        raise Problem("--room posts a message, so it needs --live.")
    if is_live:
        typer.echo("\n- ".join(["Besides the usual checks, this will:", *live.plan(settings, room or ())]), err=True)
        if sys.stdin.isatty() and not yes:
            typer.confirm("Go on?", abort=True, err=True)

    async def run() -> list[tuple[str, CheckResult]]:
        found = []
        async for subject, result in examine(settings, is_live, room or ()):
            found.append((subject, result))
            if not (as_json or report):
                verdict = typer.style("ok  ", fg="green") if result.ok else typer.style("FAIL", fg="red")
                typer.echo(f"{verdict}  {subject}: {common.printable(result.text)}")
        return found

    common.start_logging(logging.ERROR)
    results = asyncio.run(run())
    if report:
        common.print_json(bug_report.gather(settings, results))
    elif as_json:
        common.print_json([{"subject": subject, **vars(result)} for subject, result in results])
    raise typer.Exit(0 if report or all(result.ok for _, result in results) else 1)


@commands.command()
def serve(
    config: ConfigFile = None,
    log_json: LogJson = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log more.")] = False,
) -> None:
    """Run the service. With no settings file, on this git checkout. SIGHUP reloads the settings."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # It would end a service that is still starting.
    file = common.settings_file(config, or_this_checkout=True)
    settings = file.settings()
    from superagent.server.startup import served

    async def run() -> None:
        hung_up = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hung_up.set)
        async with served(settings, file=file) as service:
            repos = one_line(", ".join(repo.name for repo in settings.repos), 300) or "none"
            logging.getLogger("superagent").info("Listening on %s. Repositories: %s.", service.url, repos)
            if sys.stdout.isatty():
                print(f"The panel: {service.panel_link}")
            elif not log_json:  # Output that is no terminal may be a log, where the token must not go.
                print(f"The panel: {service.url}/ (`superagent panel` prints a link that signs you in)", flush=True)
            await service.runtime.reloader.reload_whenever(hung_up)

    common.start_logging(logging.DEBUG if verbose else logging.INFO, log_json)
    common.run_until_signalled(run())


@commands.command()
def daemon(
    server: Annotated[list[str], typer.Option(help="The service's URL. Repeat it for several replicas.")],
    state_dir: Annotated[Path, typer.Option(help="For Workspaces, and commands.log.")] = Path("~/.superagent-daemon"),
    folder: Annotated[list[str] | None, typer.Option(help="REPO=PATH: your checkout, which Workers may copy.")] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Let Workers change those folders themselves.")] = False,
    mount: Annotated[list[Path] | None, typer.Option(help="A toolchain that commands may read.")] = None,
    env: Annotated[list[str] | None, typer.Option(help="A variable to pass on. It is masked in output.")] = None,
    key_file: Annotated[list[Path] | None, typer.Option(help="A file that commands may read. Masked too.")] = None,
    network: Annotated[bool, typer.Option("--network", help="Allow the network, which `setup` needs.")] = False,
    no_sandbox: NoSandbox = False,
    log_json: LogJson = False,
) -> None:
    """Run commands for a server. Its token is in SUPERAGENT_MACHINE_TOKEN."""
    from superagent.machine import daemon
    from superagent.machine.grants import Grants
    from superagent.machine.protocol import Denied

    def existing(path: Path | str) -> Path:
        whole = Path(path).expanduser().absolute()
        if not whole.exists():
            raise Problem(f"{whole} does not exist. Check the path.")
        return whole

    token = secret("SUPERAGENT_MACHINE_TOKEN", "the token that `superagent machines add` printed")
    named = (
        pair.partition("=")[::2] if "=" in pair else (existing(pair).resolve().name, pair) for pair in folder or ()
    )
    grants = Grants(
        network=network,
        mounts=tuple(map(existing, mount or ())),
        variables=tuple(env or ()),
        key_files=tuple(map(existing, key_file or ())),
        folders={repo: existing(path).resolve() for repo, path in named},
        in_place=in_place,
    )
    common.start_logging(as_json=log_json)
    try:
        common.run_until_signalled(daemon.run(server, token, state_dir.expanduser().absolute(), grants, not no_sandbox))
    except Denied as denial:
        raise Problem(str(denial)) from None


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file.")], config: ConfigFile = None) -> None:
    """Copy the SQLite database, also while the service runs."""
    from superagent.store import connecting, copying

    copying.back_up(connecting.database_url(common.load_settings(config).server), file)
    print(f"Wrote {file}.")


@commands.command()
def copy_database(
    url: Annotated[str, typer.Argument(help="An empty PostgreSQL database.")], config: ConfigFile = None
) -> None:
    """Copy a stopped SQLite deployment into PostgreSQL."""
    from superagent.store import connecting, copying

    server = common.load_settings(config).server
    target = connecting.database_url(server.model_copy(update={"database_url": url}))
    rows = copying.copy_to_postgres(connecting.database_url(server), target)
    print(f"Copied {rows:,} rows. Now set server.database_url, and start the service.")
