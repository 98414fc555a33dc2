"""Alerts about one session or one budget.

`signs` looks at a settled call and makes notices. `posting` hands them to Redis, which drops those that any replica
has given already and queues the rest for each receiver. `delivery` empties those queues, on whichever worker is first.
"""
