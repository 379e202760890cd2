"""Reads the jobs of GitLab CI."""

import itertools
import re
from collections.abc import Iterator

from superagent.onboarding.ci.jobs import CHECKOUT, Container, Job, Step, expand, items, load, table, text, variables
from superagent.onboarding.recipes import Project, Table

FILES = re.compile(r"\.gitlab-ci\.yml")
_MOST_LINES = 500


def jobs(project: Project, file: str) -> Iterator[Job]:
    pipeline = load(project.text(file))
    for included in items(pipeline.get("include")):
        pipeline = load(project.text(text(table(included).get("local", included)).lstrip("/"))) | pipeline
    shared = {key: pipeline[key] for key in ("image", "services", "before_script") if key in pipeline}
    for name in pipeline:
        job = shared | table(pipeline.get("default")) | _extended(pipeline, name)
        if "script" not in job or text(name).startswith("."):
            continue
        env = variables(pipeline.get("variables")) | variables(job.get("variables")) | _first_of_matrix(job)
        env = {key: expand(value, env | {"CI_PROJECT_DIR": CHECKOUT}) for key, value in env.items()}
        lines = itertools.islice(_lines([job.get("before_script"), job["script"]]), _MOST_LINES)
        yield Job(
            file=file,
            name=name,
            steps=(Step(script="\n".join(lines)),),
            env={key: value for key, value in env.items() if "$" not in value},
            services=tuple(_service(service, env) for service in items(job.get("services")) if _image(service, env)),
            image=_image(job.get("image"), env),
            secrets=tuple(key for key, value in env.items() if "$" in value),
            is_for_changes=job.get("when") != "manual",
        )


def _extended(pipeline: Table, name: str, depth: int = 4) -> Table:
    job = table(pipeline.get(name))
    parents = [_extended(pipeline, text(parent), depth - 1) for parent in items(job.get("extends"))[:5] if depth]
    merged: Table = {}
    for part in (*parents, job):
        merged |= part | {"variables": variables(merged.get("variables")) | variables(part.get("variables"))}
    return merged


def _first_of_matrix(job: Table) -> dict[str, str]:
    entries = items(table(job.get("parallel")).get("matrix"))
    return {key: text(items(values)[0]) for entry in entries[:1] for key, values in table(entry).items() if values}


def _lines(script: object, depth: int = 3) -> Iterator[str]:
    if isinstance(script, str):
        yield script
    elif depth:
        for part in items(script):
            yield from _lines(part, depth - 1)


def _image(declared: object, env: dict[str, str]) -> str:
    return expand(text(table(declared).get("name", declared)), env)


def _service(declared: object, env: dict[str, str]) -> Container:
    service = table(declared)
    image = _image(declared, env)
    return Container(
        name=text(service.get("alias")).split(",")[0] or re.sub(r"(?::[^/]*|@.*)$", "", image).replace("/", "-"),
        image=image,
        env=env | variables(service.get("variables")),
        arguments=" ".join(map(text, items(service.get("command")))),
    )
