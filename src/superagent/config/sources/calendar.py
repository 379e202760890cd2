from superagent.config.base import SourceSettings


class CalendarSettings(SourceSettings):
    pass
