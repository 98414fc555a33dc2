"""Sends what waits in each receiver's queue."""

import asyncio
from collections.abc import Callable

import structlog
from msgspec.msgpack import Decoder

from tokenbrake.config.alerts import Alerts
from tokenbrake.config.policy import Policy
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.outbox import Claim, Outbox
from tokenbrake.telemetry import metrics
from tokenbrake.telemetry.alerts import Alert, compose
from tokenbrake.telemetry.receivers import DeliveryError, Receiver, receivers_of

_POLL_SECONDS = 1.0
_read_alert = Decoder(Alert).decode
log = structlog.get_logger()


class Delivery:
    def __init__(self, outbox: Outbox, policy: Callable[[], Policy], console_url: str) -> None:
        self._outbox, self._policy, self._console_url = outbox, policy, console_url
        self._senders: dict[Receiver, asyncio.Task[None]] = {}

    async def follow_policy(self) -> None:
        """Keeps one sender running for each receiver, so that a slow one holds up no other."""
        receivers = receivers_of(self._policy().alerts.notify)
        for receiver, sender in list(self._senders.items()):
            if sender.done():
                del self._senders[receiver]
                sender.result()
        for receiver in receivers:
            if receiver not in self._senders:
                self._senders[receiver] = asyncio.create_task(self._serve(receiver))

    def close(self) -> None:
        for sender in self._senders.values():
            sender.cancel()

    async def _serve(self, receiver: Receiver) -> None:
        try:
            receiver.expanded_url()
        except DeliveryError as error:
            # Said now, and not on the night of the first page.
            _note_failure(receiver, error)
        while receiver in receivers_of((rules := self._policy().alerts).notify):
            try:
                claim = await self._outbox.claim(receiver.id, rules.burst, rules.digest_every)
            except StoreUnavailableError:
                claim = None
            if claim:
                await self._finish(claim, await self._send(receiver, claim, rules))
            else:
                await asyncio.sleep(_POLL_SECONDS)

    async def _send(self, receiver: Receiver, claim: Claim, rules: Alerts) -> bool:
        alerts = [_read_alert(alert) for alert in claim.alerts]
        message = compose(alerts, claim.unlisted, rules.console_url or self._console_url)
        try:
            await asyncio.to_thread(receiver.send, message)
        except DeliveryError as error:
            _note_failure(receiver, error)
            return False
        metrics.ALERT_DELIVERIES.labels("ok").inc()
        return True

    async def _finish(self, claim: Claim, sent: bool) -> None:
        """Until Redis has heard, or the message would be sent again."""
        while True:
            try:
                return await self._outbox.finish(claim, sent)
            except StoreUnavailableError:
                await asyncio.sleep(_POLL_SECONDS)


def _note_failure(receiver: Receiver, error: DeliveryError) -> None:
    metrics.ALERT_DELIVERIES.labels("failed").inc()
    log.error("cannot send alerts", receiver=receiver.key, cause=str(error))
