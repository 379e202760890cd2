"""Reads the workflows of GitHub Actions, which Gitea and Forgejo share."""

import itertools
import posixpath
import re
from collections.abc import Iterator

from superagent.onboarding.ci.expressions import fill, holds
from superagent.onboarding.ci.jobs import CHECKOUT, Container, Job, Step, items, load, table, text, variables
from superagent.onboarding.recipes import Project, Table

FILES = re.compile(r"\.(?:github|gitea|forgejo)/workflows/[^/]+\.ya?ml")
_FOR_CHANGES = {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call"}
_HEALTH_CHECK = re.compile(r"""--health-cmd[= ]\s*("[^"]*"|'[^']*'|\S+)""")
_MOST_COMBINATIONS = 64
_MOST_STEPS = 200
_CONTEXT = {
    "runner": {"os": "Linux", "temp": "/tmp"},
    "github": {"workspace": CHECKOUT, "event_name": "pull_request"},
}


def jobs(project: Project, file: str) -> Iterator[Job]:
    """Yields each job that runs on Linux, once for each combination of its matrix."""
    workflow = load(project.text(file))
    inputs = _defaults(table(table(workflow.get("on")).get("workflow_call")))
    for name, job in table(workflow.get("jobs")).items():
        for matrix in _combinations(table(table(table(job).get("strategy")).get("matrix"))):
            context = _CONTEXT | {"matrix": matrix, "inputs": inputs}
            machine = " ".join(fill(label, context) for label in items(table(job).get("runs-on")))
            if not re.search("windows|macos", machine.lower()):
                yield _job(project, file, name, workflow, context)


def _job(project: Project, file: str, name: str, workflow: Table, context: Table) -> Job:
    job = table(workflow["jobs"][name])
    container = job.get("container")
    declared = variables(workflow.get("env")) | variables(job.get("env")) | variables(table(container).get("env"))
    env = _filled(declared, context)
    services = [_service(key, service, context | {"env": env}) for key, service in table(job.get("services")).items()]
    ports = {service.name: {"ports": dict(map(_inner_and_outer, service.ports))} for service in services}
    context = context | {"env": env, "job": {"services": ports}}
    folders = [table(table(owner.get("defaults")).get("run")).get("working-directory") for owner in (job, workflow)]
    folder = fill(next(filter(None, folders), "."), context)
    for step in items(job.get("steps")):
        declared |= variables(table(step).get("env")) if table(step).get("run") else {}
    events = workflow.get("on", "push")
    return Job(
        file=file,
        name=name,
        title=fill(job.get("name"), context),
        steps=tuple(itertools.islice(_steps(project, job.get("steps"), folder, context), _MOST_STEPS)),
        env=env,
        services=tuple(service for service in services if service.image),
        image=fill(table(container).get("image", container), context),
        secrets=tuple(key for key, value in declared.items() if "secrets." in value and not fill(value, context)),
        is_for_changes=bool(_FOR_CHANGES & set(map(text, table(events) or items(events)))),
    )


def _steps(project: Project, steps: object, folder: str, context: Table, depth: int = 2) -> Iterator[Step]:
    for step in map(table, items(steps)):
        if not holds(step.get("if"), context):
            continue
        env = _filled(variables(step.get("env")), context)
        own = context | {"env": context["env"] | env}
        action = text(step.get("uses")).partition("@")[0]
        inputs = {key: fill(value, own) for key, value in table(step.get("with")).items()}
        local = load(project.text(f"{action}/action.yml") or project.text(f"{action}/action.yaml"))
        if depth and (inner := table(local.get("runs")).get("steps")):
            yield from _steps(project, inner, ".", own | {"inputs": _defaults(local) | inputs}, depth - 1)
        else:
            where = posixpath.join(CHECKOUT, fill(step.get("working-directory", folder), own))
            script = fill(step.get("run"), own)
            yield Step(script=script, folder=posixpath.relpath(where, CHECKOUT), env=env, action=action, inputs=inputs)


def _service(name: str, declared: object, context: Table) -> Container:
    service = table(declared)
    health_check = _HEALTH_CHECK.search(fill(service.get("options"), context))
    return Container(
        name=name,
        image=fill(service.get("image", declared), context),
        env=_filled(variables(service.get("env")), context),
        ports=tuple(fill(port, context).removesuffix("/tcp") for port in items(service.get("ports"))),
        health_check=re.sub(r"""^(["'])(.*)\1$""", r"\2", health_check[1]) if health_check else "",
    )


def _inner_and_outer(port: str) -> tuple[str, str]:
    """Reads `[address:]5433:5432`. Where the CI would choose the outer port, it is the same as the inner one here."""
    numbers = port.split(":")[-2:]
    return numbers[-1], numbers[0]


def _combinations(matrix: Table) -> list[Table]:
    axes = {key: values for key, values in matrix.items() if key not in ("include", "exclude") and items(values)}
    product = itertools.islice(itertools.product(*map(items, axes.values())), _MOST_COMBINATIONS)
    combinations = [dict(zip(axes, values, strict=True)) for values in product if values]
    for excluded in map(table, items(matrix.get("exclude"))):
        combinations = [found for found in combinations if not (excluded and excluded.items() <= found.items())]
    added = []
    for included in map(table, items(matrix.get("include"))[:_MOST_COMBINATIONS]):
        fitting = [
            found for found in combinations if all(found[key] == included[key] for key in axes.keys() & included)
        ]
        for found in fitting:
            found.update(included)
        if not fitting:
            added.append(included)
    return [*combinations, *added] or [{}]


def _defaults(owner: Table) -> dict[str, str]:
    return {name: text(table(declared).get("default")) for name, declared in table(owner.get("inputs")).items()}


def _filled(env: dict[str, str], context: Table) -> dict[str, str]:
    """Leaves out the variables that come out empty, as one does that holds a secret."""
    filled = {name: fill(value, context) for name, value in env.items()}
    return {name: value for name, value in filled.items() if value or not env[name]}
