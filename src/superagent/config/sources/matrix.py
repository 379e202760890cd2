from superagent.config.base import SourceSettings


class MatrixSettings(SourceSettings):
    messenger = True
    reactions = True
