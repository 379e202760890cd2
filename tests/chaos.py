"""Real processes, and the faults that strike them. `traffic.py` keeps them busy meanwhile, and audits the outcome."""

import asyncio
import signal

from tests.support import free_port


class Cluster:
    """Three replicas and two daemons, each of which can be struck."""

    def __init__(self, team, postgres, chance):
        self.team, self.postgres, self.chance = team, postgres, chance
        self.ports = [free_port() for _ in range(3)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]

    async def start(self):
        self.team.configure(server={"run_commands": False})
        self.replicas = list(await asyncio.gather(*map(self.team.serve, self.ports)))  # together, on an empty database
        self.tokens = {name: await self.team.add_machine(name) for name in ("one", "two")}
        self.daemons = {name: await self._daemon(name) for name in self.tokens}

    async def _daemon(self, name):
        servers = [word for url in self.chance.sample(self.urls, 3) for word in ("--server", url)]
        return await self.team.daemon(name, self.tokens[name], *servers, wait=False)

    async def kill_replica(self):
        number = self.chance.randrange(3)
        self.replicas[number].kill()
        await self.replicas[number].wait()
        self.replicas[number] = await self.team.serve(self.ports[number])

    async def freeze_replica(self):
        await _freeze(self.chance.choice(self.replicas), self.chance.uniform(4.5, 7))

    async def cut_daemon_off(self):
        await _freeze(self.daemons[self.chance.choice(["one", "two"])], self.chance.uniform(1, 3))

    async def kill_daemon(self):
        name = self.chance.choice(["one", "two"])
        self.daemons[name].kill()
        await self.daemons[name].wait()
        self.daemons[name] = await self._daemon(name)
        await asyncio.sleep(1)

    async def restart_postgres(self):
        await asyncio.to_thread(self.postgres.stop)
        await asyncio.to_thread(self.postgres.start)
        await asyncio.sleep(2)

    async def reload(self):
        await change_the_settings(self.team, self.chance.choice(self.urls), self.chance)

    @property
    def faults(self):
        of_processes = [self.kill_replica, self.freeze_replica, self.cut_daemon_off, self.kill_daemon]
        return [*of_processes, self.restart_postgres, self.reload]


async def change_the_settings(team, url, chance):
    """Renames the repository, and has the Source and a model made anew. Only the replica at `url` gets the new file."""
    number = chance.randrange(1000, 9000)
    team.configure(
        repo={"name": f"calc{number}"},
        sources={"slack": {"reaction": f"emoji{number}"}},
        models={"worker": {"deadline_seconds": number}},
    )
    address = url.removeprefix("http://")
    team.write_settings(f"{address}.toml", server={"listen": address})
    response = await team.http.post(f"{url}/api/reload")
    assert response.json().get("changed") == ["models", "sources", "repos"], response.text


async def _freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)  # the length of the fault, not a wait for anything
    finally:
        process.send_signal(signal.SIGCONT)
