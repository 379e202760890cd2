import json
import re

import pytest
import typer
import yaml

from superagent.backlog import files, table
from superagent.cli import app
from superagent.util.errors import Problem
from tests.support import ROOT

ISSUE = {"number": 7, "title": "Sums are off", "body": "2 + 2 ≠ 4", "createdAt": "2024-03-01T12:00:00Z"}


def read(tmp_path, content, label="", encoding="utf-8"):
    file = tmp_path / "issues.json"
    file.write_text(content if isinstance(content, str) else json.dumps(content, ensure_ascii=False), encoding)
    return files.read(file, label)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_any_shell_saves_it(tmp_path, encoding):
    (issue,) = read(tmp_path, [ISSUE], encoding=encoding)
    assert (issue.number, issue.body, issue.opened) == (7, "2 + 2 ≠ 4", 1709294400)


def test_what_is_optional_may_be_missing_or_null_and_labels_and_states_choose(tmp_path):
    bare = [{"number": 1, "title": "A", "body": None, "createdAt": None}, {"number": 2, "title": "B", "createdAt": ""}]
    assert [(issue.body, issue.opened) for issue in read(tmp_path, bare)] == [("", None), ("", None)]
    labelled = [
        ISSUE | {"number": 1, "labels": [{"name": "Bug"}], "state": "OPEN"},
        ISSUE | {"number": 2, "labels": [{"name": "bug"}], "state": "CLOSED"},
        ISSUE | {"number": 3, "labels": []},
    ]
    assert [issue.number for issue in read(tmp_path, labelled, "bug")] == [1]


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [
        ("", "", "is not JSON"),
        ("7\tOPEN\tSums are off", "", "is not JSON"),
        ("[" * 100_000, "", "is not JSON"),
        (ISSUE, "", "is not a list"),
        ([ISSUE, {"title": "No number"}], "", "`number` of item 2"),
        ([ISSUE | {"createdAt": "last week"}], "", "`createdAt` of item 1"),
        ([ISSUE, ISSUE], "", "issue 7 twice"),
        ([ISSUE], "bug", "no labels"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, label, cause):
    with pytest.raises(Problem, match=cause):
        read(tmp_path, content, label)


def test_the_table_is_ranked_and_a_reporters_words_stay_text():
    title = "<script>alert(1)</script> | [x](http://x)"
    rows = [
        table.Row(number=1, verdict="not_a_bug", title=title, url=""),
        table.Row(number=2, verdict="confirmed", title="", url=""),
        table.Row(number=3, verdict="confirmed", title="", url="", commit="abc"),
        table.Row(number=4, verdict="fix_ready", title="", url=""),
    ]
    result = table.Table(id="backlog-1", repo="calc", issues=table.ranked(rows), left=[], cost_usd=0, stopped_by="")
    assert [row.number for row in result.issues] == [4, 3, 2, 1]
    assert "<script>" not in table.as_page(result)
    assert r"\<script\>alert(1)\</script\> \| \[x\](http://x)" in table.as_markdown(result)


def test_the_action_passes_only_what_the_command_takes_and_keeps_the_sandbox():
    steps = yaml.safe_load((ROOT / "backlog/action.yml").read_text())["runs"]["steps"]
    (script,) = [step["run"] for step in steps if '" backlog' in step.get("run", "")]
    options = {flag for option in typer.main.get_command(app).commands["backlog"].params for flag in option.opts}
    assert set(re.findall(r"--[a-z-]+", script)) < options - {"--no-sandbox"}
    assert "${{" not in script
