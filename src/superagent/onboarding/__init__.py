"""The first ten minutes: finding out what a repository needs, writing settings, and trying them."""
