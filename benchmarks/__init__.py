"""Measurements of the real service, run as its own process and driven over HTTP. See docs/benchmarks.md."""
