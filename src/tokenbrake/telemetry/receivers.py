"""Where alerts go: apprise URLs, which hold secrets and are never logged."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from tokenbrake.config.alerts import SEVERITIES, VARIABLE, Notify, Severity
from tokenbrake.telemetry.alerts import Message

if TYPE_CHECKING:
    from apprise import Apprise

_NOTIFY_TYPES = {"info": "info", "p3": "info", "p2": "warning", "p1": "failure"}
_SEND_SECONDS = 30


class DeliveryError(Exception):
    """The message names the cause."""


@dataclass(frozen=True)
class Receiver:
    severity: Severity
    key: str
    """Where the policy names it."""
    id: str
    """The same on every replica."""
    url: str = field(repr=False)

    def service(self) -> "Apprise":
        """Blocks. Raises DeliveryError."""
        # Slow to load, and most policies name no receiver.
        from apprise import Apprise

        try:
            url = VARIABLE.sub(lambda found: os.environ[found[1]].strip(), self.url)
        except KeyError as error:
            raise DeliveryError(f"the environment variable {error.args[0]} is not set") from None
        service = Apprise()
        if not service.add(url):
            raise DeliveryError("not an apprise URL")
        return service

    def send(self, message: Message) -> None:
        """Blocks. Raises DeliveryError."""
        kind = _NOTIFY_TYPES[message.severity]
        result = self.service().notify(message.body, message.title, kind, body_format="text", timeout=_SEND_SECONDS)
        if not result:
            raise DeliveryError(" ".join(entry.message for entry in result.logs()) or result.status.name.lower())


@lru_cache(maxsize=4)
def receivers_of(notify: Notify) -> tuple[Receiver, ...]:
    receivers = {}
    for severity in SEVERITIES:
        for position, secret in enumerate(getattr(notify, severity)):
            url = secret.get_secret_value()
            # Each severity has a queue of its own, so that a storm of P3s cannot hold up a page.
            name = hashlib.sha256(f"{severity} {url}".encode()).hexdigest()[:16]
            receivers[name] = Receiver(severity, f"alerts.notify.{severity}[{position}]", name, url)
    return tuple(receivers.values())
