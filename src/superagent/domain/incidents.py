"""Faults that maintainers hear of once when they begin, and once when they are over."""

import logging

from superagent.domain import effects
from superagent.store.kinds import IncidentKind
from superagent.store.tables import Effect, Incident
from superagent.store.transaction import Reader, Tx

log = logging.getLogger(__name__)
_ALERT_KEY = "incident "


def ongoing(tx: Reader, key: str) -> Incident | None:
    latest = tx.last(Incident, key=key)
    return latest if latest and latest.ended is None else None


def all_ongoing(tx: Reader) -> list[Incident]:
    return tx.find(Incident, Incident.ended.is_(None))


def note(tx: Tx, kind: IncidentKind, key: str, text: str) -> Incident:
    """Records that an Incident has begun, or what its cause is now, without telling anyone."""
    incident = ongoing(tx, key)
    if not incident:
        return tx.get(Incident, tx.insert(Incident, kind=kind, key=key, text=text))
    if incident.text != text:
        tx.update(Incident, incident.id, text=text)
    return incident


def alert(tx: Tx, kind: IncidentKind, key: str, text: str) -> None:
    incident = note(tx, kind, key, text)
    if not incident.alerted:
        log.warning("%s", text)
        tx.update(Incident, incident.id, alerted=True)
        tell_maintainers(tx, incident.id, text)


def end(tx: Tx, key: str) -> None:
    if incident := ongoing(tx, key):
        tx.update(Incident, incident.id, ended=tx.now)
        if incident.alerted:
            tell_maintainers(tx, f"{incident.id} over", f"Over now: {incident.text}")


def dismiss(tx: Tx, incident: Incident) -> None:
    """Takes it off the panel. If the fault ends and comes back, that is a new Incident."""
    tx.update(Incident, incident.id, dismissed=True)
    if incident.kind is IncidentKind.DEFECT:
        tx.update(Incident, incident.id, ended=tx.now)


def tell_maintainers(tx: Tx, occasion: int | str, text: str) -> None:
    effects.say(tx, f"{_ALERT_KEY}{occasion}", tx.settings.watchdog.room, text)


def is_alert(effect: Effect) -> bool:
    return effect.key.startswith(_ALERT_KEY)
