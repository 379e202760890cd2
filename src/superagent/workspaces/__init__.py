"""Checkouts on Machines, and the Jobs that work in them. All of it is commands and bundles, so it runs anywhere."""
