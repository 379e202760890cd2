"""Router, Worker, Watchdog and the screen ahead of the Router: each a prompt and its tools."""
