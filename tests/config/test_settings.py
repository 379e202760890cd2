import re
import tomllib

import pytest
from pydantic import BaseModel

from superagent.config import repo_file
from superagent.config.loading import load, parse
from superagent.config.settings import Settings
from superagent.config.sources import OWN_TYPES
from superagent.util.errors import Problem
from tests.support import ROOT

CLEAN = (
    'mode = "auto"\n\n[[people]]\nname = "Zoë"\naccounts = ["api:zoe"]\n\n[[repos]]\nname = "shop"\nurl = "../shop"\n'
)
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def read(folder, content):
    (file := folder / "superagent.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(file)


def rooms(*ids):
    return "".join(f"[[rooms]]\nid = '{id}'\n" for id in ids)


def test_tables_of_rooms_may_overlap_while_each_can_apply(tmp_path):
    ids = ["api:team-pay", "api:team-?", "api:team-*-eu", "api:team-*", "api:*-pay", "slack:*", "*:*"]
    assert [room.id for room in read(tmp_path, rooms(*ids)).rooms] == ids


def test_the_file_reads_the_same_however_it_was_saved(tmp_path):
    clean = read(tmp_path, CLEAN)
    assert clean.repos[0].url == str(tmp_path.parent / "shop")
    for untidy in ("\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n\r\n"), CLEAN.replace("auto", "Auto")):
        assert read(tmp_path, untidy) == clean


def test_the_environment_wins_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERAGENT_MODE", "off")
    monkeypatch.setenv("SUPERAGENT_MODELS__WORKER__CONTEXT_TOKENS", "64000")
    settings = read(tmp_path, CLEAN)
    assert (settings.mode, settings.models.worker.context_tokens, len(settings.people)) == ("off", 64_000, 1)


def test_a_source_has_any_name_and_a_repository_finds_its_own_forge(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERAGENT_SOURCES__FEISHU__APP_ID", "123")
    monkeypatch.setenv("SUPERAGENT_SOURCES__OLD__BOTS", '["ci"]')
    settings = read(
        tmp_path,
        """
        sources.github = {}
        sources.old = {type = "github", api_url = "https://git.test/api/v3"}
        sources.new = {type = "gitea", api_url = "https://git.test:3000/api/v1"}
        sources.on-call = {type = "webhook"}
        repos = [
            {name = "a", url = "git@github.com:acme/a.git"},
            {name = "b", url = "https://git.test/acme/b"},
            {name = "c", url = "https://git.test:3000/acme/c"},
            {name = "d", url = "../d"},
        ]
        """,
    )
    assert list(map(settings.forge_room, settings.repos)) == ["github:acme/a", "old:acme/b", "new:acme/c", None]
    assert settings.sources.of("on-call:alerts").hooks == {"alerts": "ON_CALL_SECRET"}
    assert (settings.sources.of("feishu:x").app_id, settings.sources.of("old:x").bots) == ("123", ("ci",))
    assert parse(settings.model_dump(exclude_unset=True), tmp_path).sources == settings.sources


def test_repositories_share_defaults_and_are_named_after_their_urls(tmp_path):
    short, own, here = read(
        tmp_path,
        """
        repos = [
            {url = "git@example.org:acme/shop.git"},
            {url = "../b/", check = "own", labels = [], protected = ["x"], env = {A = "2"}, quiet = {files = 9}},
            {url = "."},
        ]
        [repo_defaults]
        check = "shared"
        labels = ["bot"]
        protected = [".github/"]
        env = {A = "1", B = "1"}
        quiet = {lines = 5}
        """,
    ).repos
    assert (short.name, own.name, here.name) == ("shop", "b", tmp_path.name)
    assert (short.check, short.labels, short.quiet.lines) == ("shared", ("bot",), 5)
    assert (own.check, own.labels, own.protected, own.env) == ("own", (), (".github/", "x"), {"A": "2", "B": "1"})
    assert (own.quiet.lines, own.quiet.files) == (5, 9)
    assert [repo_file.apply(repo, "check = 'its file'").check for repo in (short, own)] == ["its file", "own"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "chek = 'x'", "unknown setting repos[1].chek. Did you mean check?"),
        ("[repo_defaults]\nurl = 'x'", "unknown setting repo_defaults.url"),
        ('mode = "sometimes"', "mode is wrong"),
        ("[workers]\nmax_running = 0", "workers.max_running is wrong"),
        ("[[repos]]\nname = 'x'", "repos[1].url is missing"),
        (CLEAN.replace("api:zoe", "zoe"), "its Source in front"),
        (CLEAN.replace("../shop", "https://me:hunter2@example.org/a/b"), "holds credentials"),
        (CLEAN + "[[rooms]]\nid = 'api:x'\nrepo = 'shoe'", "names the repository shoe"),
        (rooms("api:team-*", "api:x", "api:Team-pay"), "rooms[3] (api:Team-pay) can never apply, since rooms[1] (api:"),
        (rooms("*:*", "slack:C*"), "since rooms[1] (*:*)"),
        (rooms("api:a*", "api:a*-x*"), "Put the narrower one first"),
        (rooms("api:a", "api:A"), "Join the two"),
        (rooms("api:watchdog"), "the maintainers' own"),
        (rooms("slak:C1"), "the Source slak, and there is none. Did you mean slack?"),
        (CLEAN.replace("api:zoe", "slak:U1"), "the account slak:U1 names the Source slak, and there is none"),
        (CLEAN.replace("api:zoe", "api:*"), "an account is no pattern"),
        ("watchdog.room = 'api:ops-*'", "cannot go to a pattern"),
        ("sources.webhook = {}\nrules = [{name = 'r', room = 'webhook:x'}]", "Rule r is webhook:x, but that Source"),
        ("sources.github = {}\nwatchdog.room = 'github:a/b'", "watchdog.room is github:a/b, but a repository"),
        ("sources.github = {}\nrules = [{name = 'r', room = 'github:a/b'}]", "Rule r is github:a/b, but a repository"),
        ("[sources.slak]", "sources.slak is wrong: there is no Source of the type slak. Did you mean slack?"),
        ("[sources.work]\ntype = 'Slack'\nreacton = 'x'", "setting sources.work.reacton. Did you mean reaction?"),
        ("[sources.chat]\ntype = 'matrix'", "sources.chat.homeserver is missing"),
        ("[sources.api]\ntype = 'slack'", "too like that of the built-in chat"),
        ("[sources.a-b]\ntype = 'slack'\n[sources.A_b]\ntype = 'slack'", "A_b is too like that of a-b"),
        ("[sources.'a:b']\ntype = 'slack'", "only letters"),
        ("[sources]\nslack = true", "sources.slack is wrong: it should be a table"),
        ("mode = auto", "line 1"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(tmp_path, content, words):
    with pytest.raises(Problem) as problem:
        read(tmp_path, content)
    assert words in str(problem.value) and "\n" not in str(problem.value) and "hunter2" not in str(problem.value)


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_the_docs_examples_are_valid_and_their_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    for example in re.findall(r"^```toml\n(.*?)^```", text, re.S | re.M):
        tables = tomllib.loads(example)
        parse({"repos": [{"name": "shop", "url": "."}], **tables}, tmp_path)
    targets = [target.partition("#")[0] for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text)]
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_is_in_the_docs():
    def names(section, seen):
        for name, field in section.model_fields.items():
            yield name
            for kind in (field.annotation, *getattr(field.annotation, "__args__", ())):
                if isinstance(kind, type) and issubclass(kind, BaseModel) and kind not in seen:
                    yield from names(kind, seen | {kind})

    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in DOCS)))
    assert {name for section in (Settings, *OWN_TYPES.values()) for name in names(section, set())} - words == set()
