"""The configured Sources. Each is imported only if it is configured, and one that cannot be made harms no other."""

import logging
import pkgutil
from collections.abc import Collection

from superagent.config.settings import Settings
from superagent.config.sources import BUILT_IN, OWN_TYPES, source_of
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.sources.base import Source
from superagent.connectors.sources.builtin import BuiltInChat
from superagent.util.clock import Clock
from superagent.util.credentials import describe
from superagent.util.errors import Problem

log = logging.getLogger(__name__)


class Sources:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.working: dict[str, Source] = {BUILT_IN: BuiltInChat()}
        self.broken: dict[str, str] = {}
        rooms = list(dict.fromkeys(filter(None, map(settings.forge_room, settings.repos))))
        for name, table in settings.sources.items():
            repositories = [room.partition(":")[2] for room in rooms if source_of(room) == name]
            extra = [repositories] if isinstance(table, ForgeSettings) else []
            try:
                self.working[name] = pkgutil.resolve_name(table.connector)(table, clock, *extra)
                self.working[name].keep_secrets_in(settings.server.state_dir / "secrets" / name)
            except ImportError as error:
                self.broken[name] = _lacking(error, table.type)
            except Exception as error:
                self.broken[name] = describe(error)

    @property
    def names(self) -> Collection[str]:
        return [*self.working, *self.broken]

    def __getitem__(self, name: str) -> Source:
        if name not in self.working:
            raise Problem(self.broken.get(name, f"The Source {name} is not configured. Add [sources.{name}]."))
        return self.working[name]

    async def aclose(self) -> None:
        for name, source in self.working.items():
            try:
                await source.aclose()
            except Exception as error:
                log.warning("Closing %s failed: %s", name, describe(error))


def _lacking(error: ImportError, type_name: str) -> str:
    package = (
        f"superagent with its extra `{type_name}`" if type_name in OWN_TYPES else f"the package of {type_name} again"
    )
    return f"{error.name} is not installed. Install {package}."
