"""The policy for quiet fixes: what a change must be for the agent to publish it unasked."""
