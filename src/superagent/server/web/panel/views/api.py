"""The reference of the HTTP API, made from its OpenAPI schema."""

import json
import re
from typing import Any

from superagent.server.web.panel.views.frame import Values

_EXAMPLE_NAMES = {"number": "7", "room": "dev", "trigger": "trigger-12", "name": "laptop", "source": "webhook"}


def view(schema: dict[str, Any]) -> Values:
    routes = [
        (method.upper(), path, route, _example(schema, method.upper(), path, route))
        for path, methods in schema["paths"].items()
        for method, route in methods.items()
    ]
    return {"schema": schema, "routes": routes}


def _example(schema: dict[str, Any], method: str, path: str, route: dict[str, Any]) -> str:
    address = re.sub(r"(\w+)s/\{id}", r"\1s/\1-12", path).format_map(_EXAMPLE_NAMES)
    lines = [f'curl -X {method} "$SUPERAGENT_URL{address}"']
    if path.startswith("/api/"):
        lines.append('-H "Authorization: Bearer $SUPERAGENT_TOKEN"')
    if path.startswith("/webhooks/"):
        lines += ['-H "Authorization: Bearer $WEBHOOK_SECRET"', "--json @alert.json"]
    if body := route.get("requestBody"):
        taken = body["content"]["application/json"]["schema"]
        name = taken.get("anyOf", [taken])[0]["$ref"].rpartition("/")[2]
        lines.append(f"--json '{json.dumps(schema['components']['schemas'][name]['examples'][0])}'")
    return " \\\n  ".join(lines)
