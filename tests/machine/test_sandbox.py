"""Promise 13 of `docs/promises.md`: a Worker holds no credential, and sees only its own Workspace."""

import pytest

from superagent.machine.sandbox import Sandbox, probe
from superagent.trials.scripted import call
from tests.scripts import bash, by_title, report, steps
from tests.support import until
from tests.team import TOKEN, need_sandbox


@pytest.mark.real("checkouts")
async def test_commands_and_file_tools_see_their_workspace_and_nothing_else(team, monkeypatch):
    need_sandbox()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-the-models-key")
    monkeypatch.setenv("GRANTED", "granted-but-masked")
    (secret := team.folder / "home-secret").write_text("private-words")
    state = team.folder / "state"
    probes = [
        bash(f"env; cat /proc/*/environ; cat {secret}; ls {state} {team.repo}; cat .git/config"),
        bash(f"find /task /tmp /from {team.folder} -name neighbours-file"),
        bash(f"echo changed > {secret}; touch /usr/made-by-a-worker; ln -s {secret} link"),
        call("read", path=str(secret)),
        call("read", path="link"),
        call("write", path="../../escaped", content="x"),
    ]
    team.worker = by_title(
        neighbour=steps(bash("touch neighbours-file"), report("question", "?")),
        nosy=steps(probes, "Waiting.", report()),
    )
    await team.start(repo={"env": ["GRANTED"]})
    for text in ("neighbour", "nosy"):
        await team.ask(text)
        await team.settled()

    seen = "\n".join(request.news for request in team.asked("worker") if request.title == "nosy")
    assert "GRANTED=***" in seen and "Read-only file system" in seen and "outside the Workspace" in seen
    for hidden in (
        "sk-the-models-key",
        TOKEN,
        "granted-but-masked",
        "private-words",
        "superagent.db",
        "neighbours-file",
    ):
        assert hidden not in seen
    assert secret.read_text() == "private-words"


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.real("checkouts")
async def test_only_setup_has_the_network_unless_the_settings_open_it(team, network):
    need_sandbox()
    port = team.base_url.rpartition(":")[2].removesuffix("/v1")
    dial = f"(exec 3<>/dev/tcp/127.0.0.1/{port}) && echo connected"
    team.worker = steps(bash(dial), report())
    await team.start(repo={"setup": dial, "network": network})
    await team.ask("do it")
    await team.settled()
    assert team.asked("worker")[1].news.startswith("connected") == network


@pytest.mark.real("proof")
async def test_a_workspaces_hooks_never_run_on_the_server(team):
    need_sandbox()
    hook = f"echo 'touch {team.folder}/hooked; true' > .git/hooks/$h; chmod +x .git/hooks/$h"
    plant = f"touch new; mkdir -p .git/hooks; for h in pre-push post-commit reference-transaction; do {hook}; done"
    team.worker = steps([bash(plant), call("propose", title="Change", body="")], report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert len(team.branches()) == 1 and not (team.folder / "hooked").exists()


@pytest.mark.real("checkouts")
async def test_without_a_sandbox_it_runs_nothing_and_names_the_remedy(team, monkeypatch):
    monkeypatch.setattr("superagent.machine.sandbox.shutil.which", lambda name: None)
    await team.start(sandbox="auto")
    await team.ask("do it")
    (message,) = await until(team.heard)
    assert "Install bubblewrap" in message and 'sandbox = "none"' in message
    assert team.asked("worker") == []


def test_the_probe_sees_through_a_sandbox_that_confines_nothing():
    assert (
        probe(Sandbox()) == "it can read outside its folder; it can reach the network; it can write outside its folder"
    )


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("yes", "printed more than 20,000,000 bytes"),
        ("for n in $(seq 600); do sleep 60 & done; wait", "more than 512 processes"),
    ],
)
async def test_a_runaway_command_is_ended(team, command, ending):
    team.worker = steps(bash(command), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert ending in team.told("worker")
