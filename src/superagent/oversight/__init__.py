"""The Watchdog's rounds: the evidence that code gathers for it, and the faults that it looks for."""
