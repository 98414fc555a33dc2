"""Everything on one machine: the launcher behind `up` and `demo`, and what the demo simulates."""
