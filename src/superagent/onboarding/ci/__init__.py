"""Reads a repository's CI, and turns the jobs that run its tests into Recipes."""
