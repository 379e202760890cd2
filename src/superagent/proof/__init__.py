"""The Proof: runs tests with and without a change in clean checkouts, and says what the runs show."""
