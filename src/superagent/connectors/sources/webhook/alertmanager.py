"""Reads the notifications of Alertmanager, and those of Grafana, which have the same shape."""

import re
from collections import Counter
from typing import Any

from superagent.connectors.sources.webhook.alert import Alert, digest
from superagent.connectors.sources.webhook.lenient import line_at, list_at, object_at, text_at

MAX_ALERTS = 500

# A label with one of these words in its name says where or how badly something fails, and not what fails.
_CIRCUMSTANCES = frozenset(
    {"instance", "pod", "replica", "replicaset", "node", "nodename", "host", "hostname", "ip", "id", "uid"}
    | {"cluster", "region", "zone", "image", "version", "revision", "severity"}
)
_WORD = re.compile("[a-z]+")


def recognises(payload: Any) -> bool:
    return isinstance(payload, dict) and isinstance(payload.get("alerts"), list) and "receiver" in payload


def read(payload: Any, body_hash: str) -> list[Alert]:
    """Returns the alerts up to the limit, and a dropped one that counts whatever was left out."""
    entries = list_at(payload, "alerts")
    alerts = _most_useful_first([_alert(entry) for entry in entries if object_at(entry, "labels")])
    if 0 < len(alerts) == len(entries) <= MAX_ALERTS:
        return alerts
    unreadable = len(entries) - len(alerts)
    excess = max(0, len(alerts) - MAX_ALERTS)
    reason = f"Of {len(entries)} alerts, {unreadable} had no labels and {excess} were over the limit of {MAX_ALERTS}"
    return [*alerts[:MAX_ALERTS], Alert(key=body_hash, title="Alerts that were left out", drop=reason)]


def _alert(entry: Any) -> Alert:
    labels = _texts(entry, "labels")
    annotations = _texts(entry, "annotations")
    identity = {name: value for name, value in labels.items() if _CIRCUMSTANCES.isdisjoint(_WORD.findall(name.lower()))}
    started = line_at(entry, "startsAt")
    resolved = text_at(entry, "status") == "resolved"
    names = [labels.get("alertname") or "Unnamed alert", annotations.pop("summary", "")]
    facts = {
        "Labels": ", ".join(f"{name}={value}" for name, value in labels.items() if name != "alertname"),
        "Values": text_at(entry, "valueString"),
        "Since": started,
    }
    return Alert(
        # A repeat keeps its start, and an alert that fires anew gets another.
        key=f"alertmanager:{digest(labels, started, resolved)}",
        fingerprint=f"alertmanager:{digest(identity)}",
        title=": ".join(filter(None, names)),
        facts=annotations | {name: fact for name, fact in facts.items() if fact},
        url=text_at(entry, "generatorURL"),
        drop="The alert is resolved" if resolved else "",
    )


def _texts(entry: Any, field: str) -> dict[str, str]:
    values = object_at(entry, field)
    return {name: text_at(values, name) for name in sorted(values)}


def _most_useful_first(alerts: list[Alert]) -> list[Alert]:
    """Lets the fingerprints take turns, resolved alerts last, so that a limit cuts repeats before it cuts a bug."""
    seen: Counter[tuple[str, str]] = Counter()

    def turn(alert: Alert) -> tuple[bool, int]:
        seen[alert.fingerprint, alert.drop] += 1
        return bool(alert.drop), seen[alert.fingerprint, alert.drop]

    return sorted(alerts, key=turn)
