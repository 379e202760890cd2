from superagent.config.base import SourceSettings


class MailSettings(SourceSettings):
    pass
