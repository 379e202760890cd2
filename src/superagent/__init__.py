"""An always-on coding agent for teams. Its public surface is the command line, the settings and the HTTP API."""
