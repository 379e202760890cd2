from superagent.config.base import SourceSettings


class WebhookSettings(SourceSettings):
    pass
