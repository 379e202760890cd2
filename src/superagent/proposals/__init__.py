"""From a Workspace to a published commit: limits, Proof and publication, all checked by code."""
