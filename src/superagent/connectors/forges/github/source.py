from collections.abc import Sequence

from superagent.config.sources.forges import GitHubSettings
from superagent.connectors.forges.github.api import GitHubApi
from superagent.connectors.forges.github.repository import GitHubRepository
from superagent.connectors.forges.hosted import HostedSource
from superagent.util.clock import Clock


class GitHubSource(HostedSource):
    event_header = "x-github-event"
    proof_header = "x-hub-signature-256"

    def __init__(self, settings: GitHubSettings, clock: Clock, repositories: Sequence[str]) -> None:
        api = GitHubApi(settings, clock)
        super().__init__(settings, api, [GitHubRepository(api, name, settings) for name in repositories])

    def _expected_proof(self, secret: str, body: bytes) -> str:
        return f"sha256={super()._expected_proof(secret, body)}"
