"""What the agent can look back on, for how long, and what of it may be quoted."""
