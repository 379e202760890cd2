"""Finds the services that a CI job starts by a command or an action, and the ways to start them here."""

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from superagent.machine.images import missing_tools
from superagent.onboarding import toolchains
from superagent.onboarding.ci.jobs import Container, Step, expand, items, load, table, text, variables
from superagent.onboarding.recipes import Project, Table

_COMPOSE = re.compile(r"\bdocker[ -]compose\b(?P<options>.*?) (?P<verb>up|start|run)\b(?P<rest>.*)")
_COMPOSE_FILES = ("compose", "docker-compose", "compose.override", "docker-compose.override")
_DOCKER_RUN = re.compile(r"\bdocker run\b(?=.* (?:-d|--detach)\b)(.*)")
_SYSTEM_SERVICE = re.compile(r"\bsystemctl (?:re)?start ([a-z]+)|\bservice ([a-z]+) (?:re)?start")
_DATABASE = re.compile("postgres|mysql|mariadb|mongo|redis|valkey|memcached|elasticsearch|rabbitmq")
_DOCKER_FLAG = re.compile(r"-[dit]+|--(?:detach|rm|privileged|init)|-.*=.*")


def started_by(command: str, project: Project, env: dict[str, str]) -> list[Container]:
    if compose := _COMPOSE.search(command):
        return list(_of_compose(compose, project, env))
    if run := _DOCKER_RUN.search(command):
        return list(_of_docker_run(shlex.split(expand(run[1], env))))
    system = _SYSTEM_SERVICE.search(command)
    return _named_in(system[0], env) if system else []


def of_action(step: Step) -> list[Container]:
    """Returns the database that an action such as `setup-postgres` starts, with the user that it is given."""
    env = {}
    for key, value in step.inputs.items():
        if re.search("user", key):
            env["POSTGRES_USER"] = value
        elif re.search(r"\b(?:db|database)\b", key):
            env["POSTGRES_DB"] = value
    return _named_in(step.action.rpartition("/")[2], env)


def ways_to_start(container: Container) -> tuple[Table, ...]:
    """Returns `[[repos.services]]` tables. This machine's own program needs no download, so it comes first."""
    name = re.sub(r"[^\w.-]+", "-", container.name).strip("-.")[:60] or "service"
    ways = [_with_own_program(container), {} if missing_tools() else _with_image(container)]
    return tuple({"name": name, **way} for way in ways if way)


def mounts_for(container: Container) -> tuple[str, ...]:
    program = _own_program(container)
    return toolchains.mounts_for(toolchains.home_of(str(program))) if program else ()


def _named_in(words: str, env: dict[str, str]) -> list[Container]:
    found = _DATABASE.search(words)
    if not found:
        return []
    own = {key: value for key, value in env.items() if key.lower().startswith(found[0])}
    trust = {"POSTGRES_HOST_AUTH_METHOD": "trust"} if found[0] == "postgres" else {}
    return [Container(name=found[0], image=found[0], env=trust | own)]


def _of_compose(call: re.Match[str], project: Project, env: dict[str, str]) -> Iterator[Container]:
    named_files = re.findall(r"(?:-f|--file)[= ](\S+)", call["options"])
    usual_files = [f"{stem}.{ending}" for stem in _COMPOSE_FILES for ending in ("yaml", "yml")]
    known = {key: value.strip("\"'") for key, value in variables(project.text(".env").splitlines()).items()} | env
    services: dict[str, Table] = {}
    for file in named_files or usual_files:
        for name, service in table(load(project.text(file)).get("services")).items():
            services[name] = services.get(name, {}) | table(service)
    wanted = [word for word in call["rest"].split() if word in services] or list(services)
    for name in wanted:
        needed = services[name].get("depends_on")
        wanted += [other for other in table(needed) or items(needed) if other in services and other not in wanted]
    for name in wanted:
        service = services[name]
        if "build" in service:  # It is the application itself.
            continue
        check = [text(word) for word in items(table(service.get("healthcheck")).get("test"))]
        yield Container(
            name=name,
            image=expand(text(service.get("image")), known),
            env={key: expand(value, known) for key, value in variables(service.get("environment")).items()},
            ports=tuple(expand(text(port), known) for port in items(service.get("ports"))),
            arguments=" ".join(map(text, items(service.get("command")))),
            health_check=shlex.join(check[1:]) if check[:1] == ["CMD"] else "".join(check[-1:]).replace("$$", "$"),
        )


def _of_docker_run(words: list[str]) -> Iterator[Container]:
    options: dict[str, list[str]] = {}
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if words and not _DOCKER_FLAG.fullmatch(option):
            options.setdefault(option, []).append(words.pop(0))
    if words:
        yield Container(
            name=options.get("--name", [_kind(words[0])])[0],
            image=words[0],
            env=variables([*options.get("-e", ()), *options.get("--env", ())]),
            ports=tuple(options.get("-p", ())),
            arguments=shlex.join(words[1:]),
        )


def _kind(image: str) -> str:
    return re.split("[:@]", image.partition("@")[0].rpartition("/")[2])[0]


def _with_image(container: Container) -> Table:
    if not re.fullmatch(r"\w[\w.:/@-]*", container.image):
        return {}
    way = {
        "image": container.image,
        "command": container.arguments and f"$ENTRYPOINT {container.arguments}",
        "env": container.env,
        "ready": container.health_check if not container.ports else "",
    }
    return {key: value for key, value in way.items() if value}


def _own_program(container: Container) -> Path | None:
    programs = {"postgres": "initdb", "postgresql": "initdb", "redis": "redis-server", "mongo": "mongod"}
    name = programs.get(_kind(container.image), "")
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) if name == "initdb" else []
    found = shutil.which(name) or next(reversed(debians), None)
    return Path(found) if found else None


def _with_own_program(container: Container) -> Table:
    program = _own_program(container)
    if not program:
        return {}
    published = next((port.split(":")[-2] for port in container.ports if re.search(r"\d:\d+$", port)), "")
    if program.name == "redis-server":
        port = published or "6379"
        return {"command": f"redis-server --port {port} --save ''", "ready": f"redis-cli -p {port} ping"}
    if program.name == "mongod":
        port = published or "27017"
        return {"command": f"mongod --port {port} --dbpath $(mktemp -d)", "ready": f": </dev/tcp/127.0.0.1/{port}"}
    port = published or "5432"
    user = shlex.quote(container.env.get("POSTGRES_USER") or "postgres")
    database = shlex.quote(container.env.get("POSTGRES_DB", "")) if container.env.get("POSTGRES_DB") else user
    folder = program.resolve().parent
    connection = f"-h localhost -p {port} -U {user} {database}"
    make = f"D=$(mktemp -d) && {folder}/initdb -N -A trust -E UTF8 -U {user} $D"
    return {
        "command": f"{make} && {folder}/postgres -F -D $D -k $D -p {port}",
        "ready": f"{folder}/createdb {connection}; {folder}/psql {connection} -c 'SELECT 1'",
    }
