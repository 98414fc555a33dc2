"""Looks at each settled call for something that a person should hear of."""

import asyncio
from collections.abc import Callable

from tokenbrake.config.policy import Policy
from tokenbrake.model import Money
from tokenbrake.report import CallReport, Standing
from tokenbrake.store.ledger import Ledger


class Watch:
    def __init__(self, ledger: Ledger, policy: Callable[[], Policy]) -> None:
        self._ledger, self._policy = ledger, policy

    def call_settled(self, report: CallReport, standing: Standing) -> None:
        pass

    def outlier_cost(self, tenant: str, agent: str) -> Money | None:
        return None

    async def run(self) -> None:
        await asyncio.Event().wait()
