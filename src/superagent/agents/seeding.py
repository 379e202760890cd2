"""Gives prompts, Rules, filters and the mode the values that they have until someone edits them."""

from importlib.resources import files

from superagent.config.models import RoleName
from superagent.config.settings import Settings
from superagent.domain import revising, revisions
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Revision
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem

QUIET_FIX_NAME = "quiet-fix"
QUIET_FIX = (
    "When people mention a bug in one of our repositories, or agree on a small change, and a failing test could show "
    "it, write that test and propose the fix."
)


def seed(tx: Tx) -> None:
    settings = tx.settings
    revising.seed(tx, RevisionKind.PROMPT, {name: _prompt(settings, name) for name in RoleName})
    rules = {rule.name: rule.text for rule in settings.rules if "text" in rule.model_fields_set}
    revising.seed(tx, RevisionKind.RULE, {QUIET_FIX_NAME: QUIET_FIX, **rules})
    _check_rule_tables(tx)
    revising.seed(tx, RevisionKind.FILTER, settings.filters)
    revising.seed(tx, RevisionKind.MODE, {revisions.OVERALL: settings.mode})


def _check_rule_tables(tx: Reader) -> None:
    """Refuses a table that only adds settings to a Rule which has never existed, as a misspelt name would."""
    for rule in tx.settings.rules:
        if "text" not in rule.model_fields_set and not tx.first(Revision, kind=RevisionKind.RULE, name=rule.name):
            known = ", ".join(revisions.in_force(tx, RevisionKind.RULE)) or "none"
            raise Problem(
                f"The [[rules]] table {rule.name} has no text, and there is no such Rule. "
                f"Give it a text, or the name of a Rule in force: {known}."
            )


def _prompt(settings: Settings, name: RoleName) -> str:
    own = settings.prompts.get(name)
    try:
        return (own or files(__package__) / name / "prompt.md").read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise Problem(f"Cannot read the {name}'s prompt: {error}. Check prompts.{name}.") from None
