"""The `[models.*]` tables."""

from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from superagent.config.base import Section

LIGHT_MODEL = "deepseek:deepseek-flash"
LARGE_MODEL = "deepseek:deepseek-v4-pro"


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None


class ModelSettings(Section):
    name: str
    base_url: str = ""
    api_key_env: str = ""
    context_tokens: int = Field(128_000, ge=2000)
    max_output_tokens: PositiveInt = 16_000
    deadline_seconds: PositiveFloat = 600
    images: bool | None = None
    price: Price | None = None
    extra_body: dict[str, Any] = {}
    fallback: "ModelSettings | None" = None


class LightModel(ModelSettings):
    name: str = LIGHT_MODEL
    max_output_tokens: PositiveInt = 8000
    deadline_seconds: PositiveFloat = 180


class LargeModel(ModelSettings):
    name: str = LARGE_MODEL


class Models(Section):
    router: LightModel = LightModel()
    worker: LargeModel = LargeModel()
    watchdog: LightModel | None = None
    """The Router's model unless set."""
    screen: LightModel | None = None

    def by_role(self) -> dict[str, ModelSettings]:
        light = self.router
        return {
            "router": light,
            "worker": self.worker,
            "watchdog": self.watchdog or light,
            "screen": self.screen or light,
        }
