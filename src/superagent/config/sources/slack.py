from superagent.config.base import SourceSettings


class SlackSettings(SourceSettings):
    messenger = True
    reactions = True
