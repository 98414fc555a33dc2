"""What all of a worker's calls share."""

import secrets
from typing import Protocol

from tokenbrake.config.policy import Policy
from tokenbrake.engine.outage import Outage
from tokenbrake.engine.rules import Rules
from tokenbrake.engine.watch import Watch
from tokenbrake.engine.waves import Waves
from tokenbrake.model import Refusal
from tokenbrake.policy.history import DigestCache
from tokenbrake.store.ledger import Ledger


class LiveCall(Protocol):
    """A call with a hold, as the keeper sees it."""

    tenant: str
    session: str
    started: float

    def renewal(self, now: float) -> tuple[str, int, int] | None: ...

    def interrupt(self, refusal: Refusal) -> None: ...


class Services:
    def __init__(self, policy: Policy, ledger: Ledger, has_vocabulary: bool, max_calls: int) -> None:
        self.rules = Rules(policy)
        self.ledger = ledger
        self.has_vocabulary = has_vocabulary
        self.max_calls = max_calls
        self.watch = Watch(ledger, lambda: self.rules.policy)
        self.outage = Outage()
        self.waves = Waves()
        self.digests = DigestCache(secrets.randbits(63))
        self.live: set[LiveCall] = set()
        self.open_calls = 0
        self.open_bytes = 0
        """Of request bodies that are waiting for a verdict."""
