import os

import pytest

from superagent.config.editing import editing
from superagent.util.errors import Problem

WRITTEN_BY_HAND = """\
# Ask in #agent before you change this.
mode = "auto"  # since March

# The team
[[people]]
name = "lead"
accounts = [
    "api:lead",  # for the panel
]
# maintainer = true

# Our code
[[repos]]
name = "shop"
url = "shop"
check = '''
[ -f x ] || exit 1
[[people]]
# no comment
'''

# It needs a database.
[[repos.services]]
name = "db"
command = "postgres"

# Joined later
[[people]]
name = "dev"
accounts = ["api:dev"]

# Money
[budget]
day_usd = 3
"""
SAM = {"name": "sam", "accounts": ["api:sam"]}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "superagent.toml").write_text(WRITTEN_BY_HAND)
    return tmp_path / "superagent.toml"


def test_a_table_joins_the_last_of_its_kind_and_nothing_else_moves(file):
    with editing(file) as draft:
        draft.append("people", SAM)
        draft.append("repos", {"url": "b", "env": {"A": "1"}, "services": [{"name": "x", "command": "y"}]})
    sam = '[[people]]\nname = "sam"\naccounts = ["api:sam"]\n\n'
    repo = '[[repos]]\nurl = "b"\nenv = {A = "1"}\n\n[[repos.services]]\nname = "x"\ncommand = "y"\n\n'
    assert file.read_text() == WRITTEN_BY_HAND.replace("# Money", sam + "# Money").replace("# Joi", repo + "# Joi")
    with editing(file) as draft:
        draft.remove("people", 2)
        draft.remove("repos", 1)
    assert file.read_text() == WRITTEN_BY_HAND


def test_a_removal_takes_the_inner_tables_and_leaves_the_comments_above(file):
    with editing(file) as draft:
        draft.remove("repos", 0)
        with draft.change("people", 0) as person:
            person["accounts"].append("slack:U1")
        settings = draft.settings()
    assert not settings.repos and [person.name for person in settings.people] == ["lead", "dev"]
    assert settings.people[0].accounts == ("api:lead", "slack:U1")
    for comment in ("# Our code", "# Joined later\n[[people]]", "# for the panel", "# maintainer = true"):
        assert comment in file.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "",
        'mode = "auto"',
        "\ufeff" + WRITTEN_BY_HAND.replace("\n", "\r\n"),
        'people = [\n    { name = "lead", accounts = ["api:lead"] },  # the first\n]\n\n[budget]\nday_usd = 3\n',
        "people = []\n",
    ],
)
def test_a_file_is_edited_however_it_was_saved(file, text):
    file.write_bytes(text.encode())
    identity = os.stat(file).st_ino
    name = 'O\'Neil "#1"\n[[repos]]'
    with editing(file) as draft:
        draft.append("people", SAM | {"name": name})
        draft.add_source("on-call", {"type": "webhook"})
        people = draft.settings().people
    assert people[-1].name == name and os.stat(file).st_ino == identity
    with editing(file) as draft:
        draft.remove("people", len(people) - 1)
        assert draft.settings().people == people[:-1]
    assert file.read_bytes().decode().startswith(text)


def test_an_edit_that_would_make_the_file_wrong_is_not_saved(file):
    with pytest.raises(Problem, match="the account api:dev is listed already"), editing(file) as draft:
        draft.append("people", {"name": "other", "accounts": ["api:dev"]})
    assert file.read_text() == WRITTEN_BY_HAND
