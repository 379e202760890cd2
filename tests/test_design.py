"""Holds the rules of `docs/architecture.md` that import-linter and mypy do not."""

import ast
import re

import pytest
import sqlalchemy as sa

from superagent.domain import transitions
from superagent.domain.job_arguments import CallMcpTool, JobArguments, Subtask
from superagent.domain.tasks import lifecycle
from superagent.server import handlers
from superagent.store import kinds
from superagent.store.tables import Row, Task
from superagent.util import phrases
from tests.scripts import BUG, fixer
from tests.support import ROOT

PACKAGE = ROOT / "src/superagent"
OWNERS = {
    ("Task", None): "domain/tasks/record.py",
    ("Finding", None): "domain/findings.py",
    ("Issue", None): "domain/issues.py",
    ("Trigger", "decision"): "domain/decisions.py",
    ("Job", "state"): "domain/jobs.py",
    ("Proposal", "state"): "domain/proposals.py",
    ("Effect", "state"): "domain/effects.py",
    ("Session", "slot"): "domain/tasks/slots.py",
}


def test_each_state_is_changed_by_one_module():
    writers = {owned: set() for owned in OWNERS}
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if (
                isinstance(node, ast.Call)
                and getattr(node.func, "attr", "") in ("update", "update_where")
                and node.args
            ):
                table = ast.unparse(node.args[0]).removeprefix("t.")
                for column in (None, *(keyword.arg for keyword in node.keywords)):
                    writers.get((table, column), set()).add(str(file.relative_to(PACKAGE)))
    assert writers == {owned: {owner} for owned, owner in OWNERS.items()}


async def test_every_kind_of_wake_job_and_effect_has_its_handler(team):
    await team.start()
    assert set(team.runtime.engine.handlers) == set(kinds.WakeKind)
    assert {*team.runtime.runners, CallMcpTool.kind, Subtask.kind} == set(kinds.JobKind)
    assert sorted(arguments.kind for arguments in JobArguments.__subclasses__()) == sorted(kinds.JobKind)
    assert set(handlers.for_effects(team.store, None, None)) == set(kinds.EffectKind)


@pytest.mark.both_databases
async def test_an_illegal_move_is_refused_by_the_code_and_a_broken_row_by_the_database(team):
    await team.start()
    await team.ask("do it")
    await team.settled()
    with pytest.raises(transitions.IllegalTransition, match="from done to working"):
        await team.store.write(lambda tx: lifecycle.work(tx, tx.get(Task, 1)))
    for statement in (
        "UPDATE tasks SET state = 'sleeping'",
        "UPDATE tasks SET waiting_for = 'review'",
        "UPDATE tasks SET trigger_id = 999",
        "UPDATE jobs SET result = NULL",
        "DELETE FROM triggers",
    ):
        with pytest.raises(sa.exc.IntegrityError):
            await team.store.write(lambda tx, sql: tx.connection.exec_driver_sql(sql), statement)
    assert await team.states() == ["done"]


def test_the_migrations_check_for_exactly_the_declared_states(migrated_sqlite):
    inspector = sa.inspect(sa.create_engine(f"sqlite:///{migrated_sqlite}", poolclass=sa.NullPool))
    for table in Row.metadata.tables.values():
        checks = (one for one in table.constraints if isinstance(one, sa.CheckConstraint))
        declared = {one.name: str(one.sqltext.compile(compile_kwargs={"literal_binds": True})) for one in checks}
        assert {one["name"]: one["sqltext"] for one in inspector.get_check_constraints(table.name)} == declared


async def test_the_scripted_model_follows_reworded_prompts(team, monkeypatch):
    monkeypatch.setattr(phrases.TRIGGER, "template", "[{id}] {speaker} wrote a {standing}{kind} to {room} ({details})")
    monkeypatch.setattr(phrases.TASK, "template", "You have {id}, called {title}")
    (team.folder / "other.md").write_text("Entirely other words.")
    team.worker = fixer()
    await team.start(prompts={"router": "other.md", "worker": "other.md"})
    await team.say(BUG)
    await team.settled()
    assert (len(team.branches()), team.asked("worker")[0].title) == (1, BUG)


def test_each_promise_names_tests_that_exist():
    promises = re.split(r"^\d+\. ", (ROOT / "docs/promises.md").read_text(), flags=re.M)[1:]
    for promise in promises:
        cited = re.findall(r"`(tests/\S+\.py)(?:::(\w+))?`", promise)
        assert cited, promise
        for file, test in cited:
            assert f"def {test}" in (ROOT / file).read_text(), (file, test)
    assert promises
