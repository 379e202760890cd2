"""`superagent doctor --report`. It is made of versions, counts and names of settings, and never of people's words."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from superagent.config.settings import Settings
from superagent.connectors.records import CheckResult
from superagent.store import connecting
from superagent.store.tables import Effect, Incident, Job, Task, Trigger
from superagent.util.credentials import redact
from superagent.util.errors import Problem

_PACKAGES = ("superagent", "dbos", "pydantic-ai-slim", "openai", "sqlalchemy", "fastapi")


def gather(settings: Settings, results: Sequence[tuple[str, CheckResult]]) -> dict[str, Any]:
    return {
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "versions": {name: metadata.version(name) for name in _PACKAGES},
        "models": {role: model.name for role, model in settings.models.by_role().items()},
        "settings_in_use": sorted(_names_set(settings)),
        "checks": [
            f"{subject.split()[0]}: {'ok' if result.ok else redact(result.text)}" for subject, result in results
        ],
        "records": _counts(settings),
    }


def _names_set(value: object, prefix: str = "") -> set[str]:
    if isinstance(value, BaseModel):
        return {
            name for key in value.model_fields_set for name in _names_set(getattr(value, key), f"{prefix}.{key}")
        } or {prefix[1:]}
    return {name for item in value for name in _names_set(item, prefix)} if isinstance(value, tuple) else {prefix[1:]}


def _counts(settings: Settings) -> dict[str, dict[str, int]]:
    url = connecting.database_url(settings.server)
    if url.get_backend_name() != "sqlite" or Path(url.database or "").exists():
        with suppress(Problem, sa.exc.DBAPIError), connecting.peek(url) as database, database.connect() as connection:
            return {
                column.table.name: {
                    str(value): count
                    for value, count in connection.execute(sa.select(column, sa.func.count()).group_by(column))
                }
                for column in (Task.state, Job.state, Effect.state, Trigger.decision, Incident.kind)
            }
    return {}
