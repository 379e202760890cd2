"""Goes through a repository's open bug reports, and gives each a verdict that rests on a run by code."""
