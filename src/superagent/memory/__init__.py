"""What the agent can look back on, who may see it, and for how long."""
