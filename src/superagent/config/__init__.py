"""The settings in `superagent.toml`, and how they are read."""
