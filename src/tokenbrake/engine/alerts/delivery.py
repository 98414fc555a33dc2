"""Sends what waits in each receiver's queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog
from msgspec.msgpack import Decoder

from tokenbrake.config.policy import Policy
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.outbox import Claim, Outbox
from tokenbrake.telemetry import metrics
from tokenbrake.telemetry.alerts import Alert, compose
from tokenbrake.telemetry.receivers import DeliveryError, Receiver, receivers_of

POLL_SECONDS = 1.0
_CLOSING_SECONDS = 3
_MOST_THREADS = 32
_read_alert = Decoder(Alert).decode
log = structlog.get_logger()


class Delivery:
    def __init__(self, outbox: Outbox, policy: Callable[[], Policy], console_url: str) -> None:
        self._outbox, self._policy, self._console_url = outbox, policy, console_url
        self._senders: dict[Receiver, asyncio.Task[None]] = {}
        self._closing = asyncio.Event()
        # Large requests are read in the loop's own threads, which receivers that hang must not use up.
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "alerts")

    async def follow_policy(self) -> None:
        """Keeps one sender running for each receiver, so that a slow one holds up no other."""
        for receiver, sender in list(self._senders.items()):
            if sender.done():
                del self._senders[receiver]
                sender.result()
        for receiver in receivers_of(self._policy().alerts.notify):
            if receiver not in self._senders:
                self._senders[receiver] = asyncio.create_task(self._serve(receiver))

    async def close(self) -> None:
        """A message on its way gets a moment to be confirmed, or another worker would send it again."""
        self._closing.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._senders.values(), return_exceptions=True), _CLOSING_SECONDS)
        self._threads.shutdown(wait=False)

    async def _serve(self, receiver: Receiver) -> None:
        # A bad URL is told of now, and not on the night of the first page.
        await self._attempt(receiver, receiver.service)
        while not self._closing.is_set() and receiver in receivers_of((rules := self._policy().alerts).notify):
            claim = None
            with suppress(StoreUnavailableError):
                claim = await self._outbox.claim(receiver.id, rules.burst, rules.digest_every)
            if claim:
                await self._finish(claim, await self._send(receiver, claim, rules.console_url or self._console_url))
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), POLL_SECONDS)

    async def _send(self, receiver: Receiver, claim: Claim, console_url: str) -> bool:
        def send() -> None:
            receiver.send(compose([_read_alert(alert) for alert in claim.alerts], claim.unlisted, console_url))
            metrics.ALERT_DELIVERIES.labels("ok").inc()

        return await self._attempt(receiver, send)

    async def _attempt(self, receiver: Receiver, work: Callable[[], object]) -> bool:
        try:
            await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except DeliveryError as error:
            metrics.ALERT_DELIVERIES.labels("failed").inc()
            log.error("cannot send alerts", receiver=receiver.key, cause=str(error))
            return False
        return True

    async def _finish(self, claim: Claim, sent: bool) -> None:
        """Until Redis has heard, or the message would be sent again."""
        while True:
            try:
                return await self._outbox.finish(claim, sent)
            except StoreUnavailableError:
                await asyncio.sleep(POLL_SECONDS)
