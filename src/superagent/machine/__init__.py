"""Running commands, on the server or behind a daemon. This package imports nothing else of ours."""
