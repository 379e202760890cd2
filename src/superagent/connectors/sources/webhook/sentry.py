"""Reads Sentry's webhooks. Only the fields named here are copied, as the others hold requests and users' data."""

import re
from dataclasses import replace
from typing import Any

from superagent.connectors.sources.webhook.alert import Alert, digest
from superagent.connectors.sources.webhook.lenient import line_at, list_at, object_at, text_at
from superagent.connectors.sources.webhook.sentry_trace import trace

_ISSUE_IN_URL = re.compile(r"/issues/(\d+)")
_ALARMING_ACTIONS = frozenset({"created", "unresolved", "triggered", "critical", "warning"})


def recognises(payload: Any) -> bool:
    return _is_legacy(payload) or (isinstance(payload, dict) and payload.keys() >= {"action", "installation", "data"})


def read(payload: Any, body_hash: str) -> Alert:
    """Tells the resource by the body, because the signature does not cover the header that names it."""
    if _is_legacy(payload):
        return _legacy(payload, body_hash)
    action = line_at(payload, "action")
    data = object_at(payload, "data")
    if event := object_at(data, "error") or object_at(data, "event"):
        alert = _event(event, line_at(data, "triggered_rule"), body_hash)
    elif issue := object_at(data, "issue"):
        alert = _issue(issue, action)
    elif object_at(data, "metric_alert"):
        alert = _metric_alert(data, action)
    else:
        alert = Alert(key=body_hash, title="A notice from Sentry", drop="Sentry's notice is not about an error")
    if not alert.drop and action not in _ALARMING_ACTIONS:
        return replace(alert, key=body_hash, drop=f"Sentry's action '{action}' reports no new error")
    return alert if alert.fingerprint else replace(alert, key=body_hash)


def _is_legacy(payload: Any) -> bool:
    return bool(object_at(payload, "event")) and payload.keys() >= {"id", "project", "culprit"}


def _legacy(payload: Any, body_hash: str) -> Alert:
    outer = {name: payload.get(name) for name in ("culprit", "level", "message")}
    about_issue = {"issue_id": payload["id"], "web_url": payload.get("url"), "project_slug": payload["project"]}
    rules = ", ".join(map(line_at, list_at(payload, "triggering_rules")))
    return _event(outer | payload["event"] | about_issue, rules, body_hash)


def _event(event: dict[str, Any], rule: str, body_hash: str) -> Alert:
    in_url = _ISSUE_IN_URL.search(text_at(event, "issue_url"))
    issue_id = line_at(event, "issue_id") or (line_at(in_url[1]) if in_url else "")
    tags = {text_at(tag[0]): tag[1] for tag in list_at(event, "tags") if isinstance(tag, list) and len(tag) == 2}
    message = text_at(event, "logentry", "formatted") or text_at(event, "message")
    title = line_at(event, "title") or message or "An error in Sentry"
    return Alert(
        key=f"sentry:{digest(issue_id, text_at(event, 'event_id') or body_hash)}",
        fingerprint=issue_id and f"sentry:{issue_id}",
        title=title,
        facts={
            "Message": "" if message == title else message,
            "Culprit": line_at(event, "culprit"),
            "Project": line_at(event, "project_slug"),
            "Level": line_at(event, "level"),
            "Release": line_at(event, "release") or line_at(tags, "release"),
            "Environment": line_at(event, "environment") or line_at(tags, "environment"),
            "Runtime": line_at(tags, "runtime") or line_at(tags, "browser") or line_at(event, "platform"),
            "Rule": rule,
        },
        trace=trace(event),
        url=text_at(event, "web_url"),
    )


def _issue(issue: dict[str, Any], action: str) -> Alert:
    issue_id = line_at(issue, "id")
    if text_at(issue, "issueCategory") == "feedback":
        return Alert(key=f"sentry:{digest(issue_id)}", title="User feedback", drop="User feedback is not an error")
    return Alert(
        # An issue is created once, but it can come back many times.
        key=f"sentry:{digest(issue_id, action, '' if action == 'created' else text_at(issue, 'lastSeen'))}",
        fingerprint=issue_id and f"sentry:{issue_id}",
        title=line_at(issue, "title") or "An issue in Sentry",
        facts={
            "Culprit": line_at(issue, "culprit"),
            "File": line_at(issue, "metadata", "filename"),
            "Function": line_at(issue, "metadata", "function"),
            "Project": line_at(issue, "project", "slug"),
            "Level": line_at(issue, "level"),
            "Status": line_at(issue, "substatus"),
        },
        url=text_at(issue, "web_url") or text_at(issue, "permalink"),
    )


def _metric_alert(data: dict[str, Any], action: str) -> Alert:
    incident = object_at(data, "metric_alert")
    rule = object_at(incident, "alert_rule")
    rule_id = line_at(rule, "id")
    return Alert(
        key=f"sentry:{digest(rule_id, text_at(incident, 'id'), text_at(incident, 'date_started'), action)}",
        fingerprint=rule_id and f"sentry:metric:{rule_id}",
        title=line_at(rule, "name") or line_at(data, "description_title") or "A metric alert in Sentry",
        facts={
            "Description": text_at(data, "description_text"),
            "Level": action,
            "Aggregate": line_at(rule, "aggregate"),
            "Query": line_at(rule, "query"),
            "Project": ", ".join(map(line_at, list_at(incident, "projects"))),
            "Environment": line_at(rule, "environment"),
        },
        url=text_at(data, "web_url"),
    )
