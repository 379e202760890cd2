from superagent.config.base import SourceSettings


class TelegramSettings(SourceSettings):
    messenger = True
    reactions = True
