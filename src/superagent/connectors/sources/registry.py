"""The configured Sources. Each is imported only if it is configured, and one that cannot be made harms no other."""

import logging
import pkgutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from superagent.config.base import SourceSettings
from superagent.config.settings import Settings
from superagent.config.sources import BUILT_IN, OWN_TYPES, source_of
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.sources.base import Source
from superagent.connectors.sources.builtin import BuiltInChat
from superagent.util.clock import Clock
from superagent.util.credentials import describe
from superagent.util.errors import Problem

log = logging.getLogger(__name__)
_GRACE_SECONDS = 600
"""A Source that the settings have replaced stays open for this long, so that a send that is under way can end."""


@dataclass(frozen=True)
class _Recipe:
    table: SourceSettings
    repositories: list[str]


class Sources:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.working: dict[str, Source] = {BUILT_IN: BuiltInChat()}
        self.broken: dict[str, str] = {}
        self._clock = clock
        self._recipes: dict[str, _Recipe] = {}
        self._replaced: list[tuple[float, str, Source]] = []
        self.follow(settings)

    def follow(self, settings: Settings) -> None:
        """Makes anew each Source whose table or repositories have changed, and leaves the others as they are."""
        rooms = list(dict.fromkeys(filter(None, map(settings.forge_room, settings.repos))))
        recipes = {
            name: _Recipe(table, [room.partition(":")[2] for room in rooms if source_of(room) == name])
            for name, table in settings.sources.items()
        }
        for name, recipe in self._recipes.items():
            if recipe != recipes.get(name):
                self.broken.pop(name, None)
                if name in self.working:
                    self._replaced.append((self._clock.now(), name, self.working.pop(name)))
        for name, recipe in recipes.items():
            if name not in self.names:
                self._make(name, recipe, settings.server.state_dir / "secrets" / name)
        self._recipes = recipes

    @property
    def names(self) -> Collection[str]:
        return [*self.working, *self.broken]

    def __getitem__(self, name: str) -> Source:
        if name not in self.working:
            raise Problem(self.broken.get(name, f"The Source {name} is not configured. Add [sources.{name}]."))
        return self.working[name]

    async def close_replaced(self) -> None:
        while self._replaced and self._replaced[0][0] < self._clock.now() - _GRACE_SECONDS:
            _, name, source = self._replaced.pop(0)
            await _close(name, source)

    async def aclose(self) -> None:
        for _, name, source in self._replaced:
            await _close(name, source)
        for name, source in list(self.working.items()):
            await _close(name, source)

    def _make(self, name: str, recipe: _Recipe, secrets: Path) -> None:
        table = recipe.table
        extra = [recipe.repositories] if isinstance(table, ForgeSettings) else []
        try:
            self.working[name] = pkgutil.resolve_name(table.connector)(table, self._clock, *extra)
            self.working[name].keep_secrets_in(secrets)
        except ImportError as error:
            self.broken[name] = _lacking(error, table.type)
        except Exception as error:
            self.broken[name] = describe(error)


async def _close(name: str, source: Source) -> None:
    try:
        await source.aclose()
    except Exception as error:
        log.warning("Closing %s failed: %s", name, describe(error))


def _lacking(error: ImportError, type_name: str) -> str:
    package = (
        f"superagent with its extra `{type_name}`" if type_name in OWN_TYPES else f"the package of {type_name} again"
    )
    return f"{error.name} is not installed. Install {package}."
