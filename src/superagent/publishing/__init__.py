"""From a Workspace to a published commit and its pull request."""
