"""Tests the parser on GitHub's public example payloads, which @octokit/webhooks-examples collects."""

import functools
import json

import pytest

from superagent.connectors.forges.github.parser import GitHubParser
from superagent.connectors.forges.parser import Check, CiResult, Cue
from tests.support import TOOLS, missing

EXAMPLES = TOOLS / "octokit/webhook-examples.json"
KINDS = {
    ("issues", "opened"): "issue",
    ("pull_request", "opened"): "pull_request",
    ("pull_request", "synchronize"): "push",
    ("pull_request", "closed"): "closed",
    ("issue_comment", "created"): "comment",
    ("issue_comment", "edited"): "comment",
    ("pull_request_review_comment", "created"): "comment",
    ("pull_request_review_comment", "edited"): "comment",
    ("pull_request_review", "submitted"): "review",
    ("issues", "edited"): "issue",
}
CONVERSATION = sorted({name for name, _ in KINDS})
CI = ["check_run", "workflow_job", "status"]


@functools.cache
def examples():
    if not EXAMPLES.exists():
        missing("GitHub's example payloads")
    return {event["name"]: event["examples"] for event in json.loads(EXAMPLES.read_text())}


def parse(name, payload, login="agent"):
    return GitHubParser("github", "Acme/Shop", login).event(name, payload)


def kind_expected(name, payload):
    if payload["action"] == "edited" and not {"title", "body"} & set(payload["changes"]):
        return None
    if name == "pull_request_review" and payload["review"]["state"] == "commented" and not payload["review"]["body"]:
        return None
    return KINDS.get((name, payload["action"]))


@pytest.mark.parametrize("name", CONVERSATION)
def test_conversation_gives_its_trigger_or_a_drop(name):
    for payload in examples()[name]:
        trigger, kind = parse(name, payload), kind_expected(name, payload)
        item = payload.get("issue") or payload["pull_request"]
        assert (trigger.room, trigger.thread) == ("github:Acme/Shop", str(item["number"]))
        assert (None if trigger.drop else trigger.kind) == kind
        if kind in ("issue", "pull_request", "comment", "review"):
            written = payload.get("comment") or payload.get("review") or item
            assert (written["body"] or "").strip() in trigger.text
            assert written.get("title", "") in trigger.text and written.get("path", "") in trigger.text
            assert trigger.sender == f"github:{payload['sender']['login']}"
            assert bool(trigger.edits) == (payload["action"] == "edited")
        if kind == "push":
            assert trigger.commit == payload["after"]


@pytest.mark.parametrize("name", CI)
def test_a_finished_check_gives_its_verdict_and_the_rest_a_drop(name):
    for payload in examples()[name]:
        event, run = parse(name, payload), payload.get(name)
        if name == "status":
            expected = payload["sha"], payload["context"], payload["state"]
        elif payload["action"] == "completed":
            expected = run["head_sha"], run["name"], run["conclusion"]
        else:
            assert event.drop
            continue
        assert isinstance(event, Check)
        states = {CiResult.PASSED: "success", CiResult.FAILED: "failure"}
        assert (event.commit, event.name, states[event.verdict]) == expected


def test_a_workflow_run_is_never_a_failure_of_its_own():
    events = [parse("workflow_run", payload) for payload in examples()["workflow_run"]]
    assert {event.verdict for event in events if isinstance(event, Check)} == {CiResult.EXEMPT, CiResult.UNDECIDED}


def test_asking_the_agent_is_a_cue_to_read_who_asked():
    asked = [
        (name, payload, whom["login"])
        for name in ("issues", "pull_request")
        for payload in examples()[name]
        if payload["action"] in ("assigned", "review_requested")
        if (whom := payload.get("assignee") or payload.get("requested_reviewer"))
    ]
    assert asked
    assert all(isinstance(parse(*each), Cue) for each in asked)


def test_every_other_event_is_a_drop():
    others = [
        (name, each) for name in examples().keys() - {*CONVERSATION, *CI, "workflow_run"} for each in examples()[name]
    ]
    assert len(others) > 100
    assert all(parse(*each).drop for each in others)


def test_a_deleted_account_and_a_null_body_are_read():
    payload = next(each for each in examples()["issue_comment"] if each["action"] == "created")
    trigger = parse("issue_comment", payload | {"comment": payload["comment"] | {"user": None, "body": None}})
    assert (trigger.sender, trigger.text) == ("github:ghost", "")
