"""The Machine that runs commands on the server itself."""

import logging
from pathlib import Path

from superagent.config.settings import Settings
from superagent.machine.grants import Grants
from superagent.machine.local import LocalMachine
from superagent.machine.protocol import Denied
from superagent.machine.sandbox import Sandbox, find_sandbox

log = logging.getLogger(__name__)
WAIVER = 'set sandbox = "none" to run them unconfined'


def own_machine(settings: Settings, folder: Path) -> LocalMachine:
    sandbox: Sandbox | Denied
    try:
        sandbox = Sandbox() if settings.sandbox == "none" else find_sandbox(WAIVER)
    except Denied as denial:
        log.warning("%s", denial)
        sandbox = denial
    grants = Grants(trust_commands=True, network=True)
    state_dir = settings.server.state_dir
    # Replicas, `doctor` and evaluations share the service's images, so that none is pulled twice.
    images = state_dir / "images" if state_dir.is_dir() else None
    return LocalMachine(folder / "machine", sandbox, grants, hidden=(state_dir,), images=images)
