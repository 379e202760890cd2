"""The server's own copy of a repository: what a refused push means, leases, reading, and retention."""

import asyncio
import json
import os
import re
import socket
import time

import pytest

from superagent.config.loading import parse
from superagent.connectors.forges.base import Remote
from superagent.execution.git import BranchMoved, GitFailed, Mirror, PushRefused
from superagent.execution.refusals import Refusal, classify
from superagent.execution.repositories import Repositories
from superagent.util.clock import Clock
from superagent.util.concurrency import in_background
from superagent.util.errors import Problem
from tests.support import program, until
from tests.team import git, make_repo, write_files

REJECTED = "! 1a2b:refs/heads/superagent/1-fix-the-lock-timeout-failure-ab12 [remote rejected]"
WORKFLOW = "to create or update workflow `.github/workflows/ci.yml` without"


@pytest.mark.parametrize(
    ("said", "meaning"),
    [
        (f"{REJECTED} (Internal Server Error)", Refusal.PASSING),
        (f"{REJECTED} (failure) remote: fatal error in commit_refs", Refusal.PASSING),
        (f"{REJECTED} (Unable to determine if workflow can be created or updated due to timeout)", Refusal.PASSING),
        (f"{REJECTED} (pre-receive hook declined) remote: GitLab: Internal API unreachable", Refusal.PASSING),
        (f"{REJECTED} (failed to update ref) cannot lock ref: is at 1a but expected 2b", Refusal.PASSING),
        ("! a:b [remote failure] (remote failed to report status)", Refusal.PASSING),
        ("fatal: unable to access: The requested URL returned error: 502", Refusal.PASSING),
        ("! a:b [rejected] (fetch first)", Refusal.BEHIND),
        ("! a:b [rejected] (stale info)", Refusal.BEHIND),
        (f"{REJECTED} (failed) cannot lock ref: 'refs/heads/superagent' exists; cannot create", Refusal.NAME_TAKEN),
        (f"{REJECTED} (directory file conflict)", Refusal.NAME_TAKEN),
        (f"{REJECTED} (refusing to allow a GitHub App {WORKFLOW} `workflows` permission)", Refusal.WORKFLOW),
        (f"{REJECTED} (refusing to allow a Personal Access Token {WORKFLOW} `workflow` scope)", Refusal.WORKFLOW),
        (f"{REJECTED} (push declined due to repository rule violations) GH013", Refusal.LASTING),
        (f"{REJECTED} (pre-receive hook declined) remote: no bots", Refusal.LASTING),
        ("fatal: unable to access: The requested URL returned error: 403", Refusal.LASTING),
        ("ERROR: Permission to acme/shop.git denied to deploy key", Refusal.LASTING),
    ],
)
def test_what_a_refused_push_means(said, meaning):
    assert classify(said) is meaning


@pytest.fixture
def origin(tmp_path):
    return make_repo(tmp_path / "origin", {"a.txt": "one\n", "docs/b.txt": "\ufefftwo\n"})


async def commit_on(mirror, parent, message):
    return await mirror.commit(f"{parent}^{{tree}}", [parent], message, 0)


async def test_a_push_replaces_only_the_commit_that_it_expects(tmp_path, origin):
    mirror, remote = Mirror(tmp_path / "mirror"), Remote(str(origin))
    base = await mirror.fetch(remote, "refs/heads/main")
    first = await commit_on(mirror, base, "First")
    second = await commit_on(mirror, first, "Second")
    await mirror.push(remote, first, "work")

    git(origin, "branch", "-f", "work", base)
    with pytest.raises(BranchMoved):  # It would be a fast-forward, and bring back what was pushed away.
        await mirror.push(remote, second, "work", expected=first)
    git(origin, "branch", "-D", "work")
    with pytest.raises(BranchMoved):
        await mirror.push(remote, second, "work", expected=first)
    git(origin, "branch", "work", first)
    await mirror.push(remote, second, "work", expected=first)
    await mirror.push(remote, first, "work", expected=base)  # An earlier attempt has arrived, and was built on.
    assert await mirror.branches(remote, "w*") == {"work": second}

    with pytest.raises(PushRefused) as refused:
        await mirror.push(remote, second, "work/more")
    assert refused.value.refusal is Refusal.NAME_TAKEN


async def test_many_files_are_read_at_once(tmp_path, origin):
    (origin / "link").symlink_to("a.txt")
    (origin / "broken").symlink_to("nowhere")
    git(origin, "add", "-A")
    git(origin, "commit", "-qm", "Links")
    mirror = Mirror(tmp_path / "mirror")
    commit = await mirror.fetch(Remote(str(origin)), "refs/heads/main")
    paths = ["no such 7", "docs", "broken", "link", "docs/b.txt"]
    assert await mirror.texts(commit, paths) == {"link": "one\n", "docs/b.txt": "two\n"}
    assert await mirror.sizes(commit, ["no such 7", "a.txt"]) == {"a.txt": 4}


async def test_tidying_drops_what_was_not_used_lately_and_keeps_the_rest(tmp_path, origin):
    mirror, remote = Mirror(tmp_path / "mirror"), Remote(str(origin))
    git(origin, "checkout", "-qb", "old")
    write_files(origin, {".env": "SECRET=1\n"})
    git(origin, "add", "-A")
    git(origin, "commit", "-qm", "Old")
    old = await mirror.fetch(remote, "refs/heads/old")
    base = await mirror.fetch(remote, "refs/heads/main")
    refused = await commit_on(mirror, base, "Refused")
    await mirror.pack(refused, [base])
    long_ago = time.time() - 1000
    for file in mirror.path.rglob("*"):
        os.utime(file, (long_ago, long_ago))
    await mirror.fetch(remote, "refs/heads/main")

    await mirror.tidy(before=long_ago + 500)
    assert [await mirror.has(commit) for commit in (base, old, refused)] == [True, False, False]
    assert len(list(mirror.path.glob("objects/pack/*.pack"))) == 1


async def test_repositories_are_looked_at_a_few_at_a_time_and_silent_ones_hold_up_no_other(
    tmp_path, origin, monkeypatch
):
    monkeypatch.setattr("superagent.execution.repositories._TURN_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"git://127.0.0.1:{silent.getsockname()[1]}"
        repos = [{"name": f"silent{number}", "url": f"{url}/{number}"} for number in range(5)]
        settings = parse({"repos": [*repos, {"name": "well", "url": str(origin)}]}, tmp_path)
        repositories = Repositories(settings, tmp_path / "mirrors", None)
        async with in_background(*(repository.watch(Clock()) for repository in repositories.all.values())):
            await asyncio.sleep(0)
            assert len(asyncio.all_tasks()) <= 1 + 6 + 4
            await until(lambda: repositories["well"].fault == "")
            assert repositories["silent0"].fault is None


async def test_a_damaged_repository_is_reported_in_the_words_of_its_server(tmp_path, origin):
    blob = git(origin, "ls-files", "--stage").split()[1]
    (origin / ".git/objects" / blob[:2] / blob[2:]).unlink()
    settings = parse({"repos": [{"name": "shop", "url": str(origin)}]}, tmp_path)
    with pytest.raises(Problem, match=f"Cannot read the repository shop: .*{blob}"):
        await Repositories(settings, tmp_path / "mirrors", None)["shop"].fetch("main")


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("fatal: no such place\nfatal: Could not read.\n\nPlease make sure", "no such place"),
        ("remote: Not found.\nfatal: repository 'a' not found\n", "remote: Not found"),
        ("remote: fatal: no blob   \nremote: aborting\nfatal: early EOF\n", "remote: fatal: no blob"),
        ("error: upload-pack died.\nfatal: aborting\nremote: fatal: no blob   \n", "remote: fatal: no blob"),
    ],
)
def test_the_cause_of_a_failure_of_git(said, cause):
    assert GitFailed(said).cause == cause


async def test_a_shallow_clone_is_refused_with_the_remedy(tmp_path, origin):
    git(origin, "commit", "-qm", "A second commit", "--allow-empty")
    git(tmp_path, "clone", "-q", "--depth", "1", origin.as_uri(), "shallow")
    settings = parse({"repos": [{"name": "shop", "url": "shallow"}]}, tmp_path)
    with pytest.raises(Problem, match=r"shop: it is a shallow clone\. Run `git fetch --unshallow`"):
        await Repositories(settings, tmp_path / "mirrors", None)["shop"].fetch("main")


async def test_an_lfs_download_gets_only_the_header_that_the_server_has_given_for_it(tmp_path, origin):
    program("git-lfs")
    git(origin, "lfs", "install", "--local")
    git(origin, "lfs", "track", "*.bin")
    write_files(origin, {"data.bin": "large\n"})
    git(origin, "add", "-A")
    git(origin, "commit", "-qm", "Data")
    mirror = Mirror(tmp_path / "mirror")
    commit = await mirror.fetch(Remote(str(origin)), "refs/heads/main")
    (object_id,) = await mirror.lfs_objects(commit)
    seen = []

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        seen.append(re.findall(r"(?im)^authorization: (.*)\r", head))
        body = "large\n"
        if head.startswith("POST"):
            await reader.readexactly(int(re.search(r"(?i)content-length: (\d+)", head)[1]))
            download = {"href": f"{url}.git/info/lfs/objects/{object_id}", "header": {"Authorization": "Bearer its"}}
            body = json.dumps({"objects": [{"oid": object_id, "size": 6, "actions": {"download": download}}]})
        kind = "Content-Type: application/vnd.git-lfs+json"
        writer.write(
            f"HTTP/1.1 200 OK\r\n{kind}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
        )
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/acme/shop"
        await mirror.fetch_lfs(Remote(url, "Basic ours"), commit)
    assert seen == [["Basic ours"], ["Bearer its"]] and mirror.lfs_file(object_id).read_text() == "large\n"
