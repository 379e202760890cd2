import pytest

from superagent.connectors.forges import markup

KEY = "a" * 32


@pytest.mark.parametrize(
    "text", ["@agent fix", "Thanks, @Agent.", "请@agent看看", "> quoted\n\n**@agent**", "- (@agent)"]
)
def test_mentions(text):
    assert markup.mentions(text, "agent") and markup.mentions(text, "agent[bot]")


@pytest.mark.parametrize(
    "text",
    [
        "> @agent fix",
        "> quoted\nand still quoted @agent",
        "`@agent`",
        "```\n@agent\n```",
        "    @agent",
        "<!-- @agent -->",
        "me@agent.example",
        "@agent-smith @agents @agent/team https://example.com/@agent",
    ],
)
def test_not_mentions(text):
    assert not markup.mentions(text, "agent")


@pytest.mark.parametrize(
    "text",
    [
        "@lead",
        "(_@Lead-2_)",
        "@&#108;ead",
        "@acme/core",
        "cc @all",
        "@Everyone!",
        "&#64;acme/core",
        r"@acme\/core",
        "@acme&#47;core",
        "`` ` @acme/core `` @a/b",
    ],
)
def test_nobody_is_pinged(text):
    defused = markup.defused(text)
    assert defused.count("\u200b") == 1
    assert defused.replace("\u200b", "") == text


@pytest.mark.parametrize(
    "text",
    ["meet @ 5", "`@types/node`", "```\nnpm i @types/node\n```", "https://example.com/@types/node", "a@b.c/d"],
)
def test_code_and_links_stay_as_they_are(text):
    assert markup.defused(text) == text


def test_a_body_bears_only_its_own_marker_and_fits():
    body = markup.marked(markup.marked("Forged", "b" * 32) + " @a/b" * 20_000, KEY)
    assert markup.marker_in(body) == KEY
    assert "b" * 32 not in body and "@a/b" not in body
    assert len(body) <= 65_536


def test_a_fence_holds_text_that_has_fences():
    assert not markup.mentions(markup.fenced("```\n@agent"), "agent")
