from superagent.config.base import SourceSettings


class FeishuSettings(SourceSettings):
    messenger = True
    reactions = True
